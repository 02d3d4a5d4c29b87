"""Measures the `grounded` check and the other code checks, with no model call.

Data: RAGTruth (Niu et al. 2024, labelled by its annotators), tau-bench's airline runs (Yao et al. 2024) and XQuAD
(Artetxe et al. 2020). The weights and thresholds are cross-validated. The signs, word lists and patterns were written
with RAGTruth and the airline runs in view.
"""

import argparse
import json
import random
import re
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import passages as xquad
from doubt_fit import Labelled, held_out, is_sent_back, ragtruth

from signoff.domain.contracts import Message, Report, Source, Task, ToolCall
from signoff.policies import checks
from signoff.policies.grounding.assessment import assess
from signoff.policies.grounding.facts import facts
from signoff.policies.language.citing import claims
from signoff.policies.language.figures import figures
from signoff.policies.language.index import indexed

WRITES = ("book_", "cancel_", "update_", "send_certificate", "transfer_")

Step = tuple[Report | ToolCall, checks.Case]


class Case(NamedTuple):
    answer: str
    sources: Sequence[Source]


def ungrounded(answer: str, sources: Sequence[Source]) -> list[str]:
    return [fault for sentence in assess(answer, sources).sentences for fault in sentence.faults]


def airline(data: Path, *, earlier_replies: bool = False) -> Iterator[Case]:
    """Every reply of the passing runs, with the policy and the user's turns and tool results before it.

    In a thread, an answer that was released is a source for later ones. `earlier_replies` plays that too.
    """
    for run in json.loads((data / "tau-airline/gpt-4o-airline.json").read_text(encoding="utf-8")):
        sources: list[Source] = []
        for message in run["traj"] if run["reward"] == 1 else ():
            role, text = message["role"], message["content"]
            if text and role == "assistant":
                yield Case(text, tuple(sources))
                if earlier_replies and not message.get("tool_calls") and not ungrounded(text, sources):
                    sources.append(Source(ref="an earlier answer", text=text, kind="report"))
            elif text:
                sources.append(Source(ref=role, text=text, kind="instructions" if role == "system" else role))


def airline_steps(data: Path) -> Iterator[Step]:
    """Every reply and write of the passing runs. Each turn is a handoff whose goal is the user's message."""
    runs = json.loads((data / "tau-airline/gpt-4o-airline.json").read_text(encoding="utf-8"))
    tools = {message["name"] for run in runs for message in run["traj"] if message["role"] == "tool"}
    effects = {tool: "irreversible" if tool.startswith(WRITES) else "read" for tool in tools}
    for run in (run for run in runs if run["reward"] == 1):
        case, calls = checks.Case(Task(worker="agent", goal=""), "", effects=effects), {}
        for message in run["traj"]:
            role, text = message["role"], message["content"] or ""
            if role == "assistant":
                if text:
                    yield Report(status="done", answer=text), case
                for made in message.get("tool_calls") or ():
                    call = ToolCall(tool=made["function"]["name"], args=json.loads(made["function"]["arguments"]))
                    calls[made["id"]] = call
                    if case.acts(call):
                        yield call, case
                continue
            source = Source(ref=message.get("name", role), text=text, kind="instructions" if role == "system" else role)
            case = replace(case, sources=(*case.sources, source))
            if role == "user":
                case = replace(case, task=Task(worker="agent", goal=text), request=text, own=())
            elif role == "tool":
                call = calls[message["tool_call_id"]]
                told = Message(role="tool", answers=call, text=text, ran=not text.startswith("Error"))
                case = replace(case, results=(*case.results, told), own=(*case.own, told))


def ragtruth_steps(cases: Sequence[Labelled]) -> Iterator[Step]:
    """The clean answers, each with the earlier clean answers to its question as those of other workers."""
    search, earlier = ToolCall(tool="search_documents", args={}), {}
    for answer, sources, *_ in (case for case in cases if not case.unsupported):
        question, passages = (source.text for source in sources)
        told, others = [Message(role="tool", answers=search, text=passages, ran=True)], earlier.get(passages, ())
        case = checks.Case(Task(worker="agent", goal=question), question, sources=sources, results=told, own=told)
        yield Report(status="done", answer=answer), replace(case, others=others)
        earlier[passages] = (*others, ("other", answer))


def false_alarms(steps: Sequence[Step]) -> dict[str, object]:
    """What the checks that are always on find in work that is taken to be right, and how long they take."""
    flagged, times = Counter(), []
    for step, case in steps:
        start = time.perf_counter()
        found = checks.on_call(step, case) if isinstance(step, ToolCall) else checks.on_answer(step, case)
        times.append(1000 * (time.perf_counter() - start))
        flagged.update({finding.rule for finding in found})
    calls = sum(isinstance(step, ToolCall) for step, _ in steps)
    speed = {"median_ms": statistics.median(times), "p95_ms": statistics.quantiles(times, n=20)[-1]}
    return {"answers": len(steps) - calls, "calls": calls, "flagged": dict(flagged), **speed}


def erased_writes(steps: Sequence[Step]) -> dict[str, float]:
    """Takes the writes out of the record behind each reply that follows one: is the reply then caught?"""
    caught = []
    for step, case in steps:
        if isinstance(step, Report) and any(told.ran and case.acts(told.answers) for told in case.own):
            reads = [told for told in case.results if not case.acts(told.answers)]
            sources = [source for source in case.sources if not source.ref.startswith(WRITES)]
            found = checks.on_answer(step, replace(case, results=reads, own=(), sources=sources))
            caught.append(any(finding.rule == "claimed" for finding in found))
    return {"replies": len(caught), "caught": statistics.mean(caught)}


def score(outcomes: Sequence[tuple[bool, bool]]) -> dict[str, float]:
    """Each outcome is whether something was flagged, and whether it is unsupported."""
    count = Counter(outcomes)
    caught, wrongly = count[True, True], count[True, False]
    return {
        "caught": caught,
        "unsupported": caught + count[False, True],
        "wrongly_flagged": wrongly,
        "clean": wrongly + count[False, False],
        "precision": caught / max(1, caught + wrongly),
        "recall": caught / (caught + count[False, True]),
        "clean_flagged": wrongly / (wrongly + count[False, False]),
    }


def calibration(chances: Sequence[tuple[float, bool]]) -> dict[str, str]:
    """For each fifth of the scale: the mean doubt, the share that is unsupported, and of how many."""
    fifths = [[one for one in chances if int(5 * one[0]) == fifth] for fifth in range(5)]
    return {
        f"from {fifth / 5}": "{:.2f} {:.2f} {}".format(*map(statistics.mean, zip(*its, strict=True)), len(its))
        for fifth, its in enumerate(fifths)
        if its
    }


def cross_validate(cases: Sequence[Labelled], kind: str) -> dict[str, dict]:
    judged = list(zip(held_out(cases, kind), cases, strict=True))
    sentences = [pair for found, case in judged for pair in zip(found.sentences, case.marked, strict=True)]
    report = {
        "sent_back": score([(is_sent_back(found), case.unsupported) for found, case in judged]),
        "sure_sentences": score([(sentence.sure, marked) for sentence, marked in sentences]),
        "sent_up": score([(found.doubtful, case.unsupported) for found, case in judged]),
        "sentence_doubt": calibration([(sentence.doubt, marked) for sentence, marked in sentences]),
        "answer_doubt": calibration([(found.doubt, case.unsupported) for found, case in judged]),
    }
    for model in sorted({case.model for case in cases}):
        its = [(found.doubtful, case.unsupported) for found, case in judged if case.model == model]
        report[f"sent_up_{model}"] = score(its)
    return {f"{kind}_five_fold_{name}": result for name, result in report.items()}


def passing_replies(cases: Sequence[Case]) -> dict[str, int]:
    found = [assess(case.answer, case.sources) for case in cases]
    return {
        "replies": len(found),
        "held_back": sum(map(is_sent_back, found)),
        "sure": sum(any(sentence.sure for sentence in one.sentences) for one in found),
        "sent_up": sum(one.doubtful for one in found),
    }


def altered_amounts(cases: Sequence[Case]) -> dict[str, float]:
    """Changes a dollar amount in each accepted reply to one that no source has: does arithmetic excuse it?"""
    rng, caught = random.Random(0), []
    for case in cases:
        amounts = list(re.finditer(r"(?<=\$)[1-9]\d+(?![\d,]|\.\d)", case.answer))
        for match in rng.choices(amounts, k=10) if amounts and not ungrounded(case.answer, case.sources) else ():
            wrong = str(round(int(match[0]) * rng.uniform(0.5, 1.5)))
            if not any(indexed(source.text).states(next(figures(f"${wrong}"))) for source in case.sources):
                answer = case.answer[: match.start()] + wrong + case.answer[match.end() :]
                caught.append(any(f" {wrong} " in message for message in ungrounded(answer, case.sources)))
    return {"alterations": len(caught), "caught": statistics.mean(caught)}


def short_answers(data: Path) -> dict[str, float]:
    """XQuAD's own answers against their passage and two neighbours, and then answers that belong to other articles."""
    articles = xquad.articles(data)
    rng, held, cited, caught = random.Random(0), [], [], []
    for article in articles:
        passages = [Source(ref=str(i), text=each["context"]) for i, each in enumerate(article["paragraphs"])]
        others = [each for other in articles if other is not article for each in other["paragraphs"]]
        for index, paragraph in enumerate(article["paragraphs"]):
            for qa in paragraph["qas"]:
                retrieved = rng.sample([passages[index - back] for back in range(3)], 3)
                sources = [Source(ref="user", text=qa["question"], kind="user"), *retrieved]
                right, wrong = (each["answers"][0]["text"] for each in (qa, rng.choice(rng.choice(others)["qas"])))
                held.append(bool(ungrounded(right, sources)))
                cited.append({ref for claim in claims(right, sources) for ref in claim.sources} == {str(index)})
                caught.append(bool(ungrounded(wrong, sources)))
    rates = {"right_held_back": held, "cites_only_its_passage": cited, "foreign_answer_caught": caught}
    return {"questions": len(held)} | {name: statistics.mean(values) for name, values in rates.items()}


def milliseconds(cases: Sequence[Case | Labelled]) -> dict[str, float]:
    cold, warm = [], []
    for case in cases:
        indexed.cache_clear()
        facts.cache_clear()
        for times in (cold, warm):
            start = time.perf_counter()
            ungrounded(case.answer, case.sources)
            times.append(1000 * (time.perf_counter() - start))
    return {"median": statistics.median(warm), "median_with_no_source_cached": statistics.median(cold)}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the grounded check and the other code checks.")
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    answers, replies = list(ragtruth(data, "prose")), list(airline(data))
    steps = list(airline_steps(data))
    report = {
        **cross_validate(answers, "prose"),
        **cross_validate(list(ragtruth(data, "records")), "records"),
        "airline_passing_runs": passing_replies(replies),
        "airline_passing_runs_with_earlier_replies": passing_replies(list(airline(data, earlier_replies=True))),
        "airline_altered_amounts": altered_amounts(replies),
        "xquad_short_answers": short_answers(data),
        "ragtruth_ms": milliseconds(answers),
        "airline_ms": milliseconds(replies),
        "code_checks_airline": false_alarms(steps),
        "code_checks_ragtruth_clean": false_alarms(list(ragtruth_steps(answers))),
        "claimed_with_writes_erased": erased_writes(steps),
    }
    for name, result in report.items():
        print(name, {key: round(value, 4) if isinstance(value, float) else value for key, value in result.items()})


if __name__ == "__main__":
    main()
