"""What a trial found, as the JSON that the terminal and the page both show."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import mean

from signoff.domain.contracts import Json
from signoff.evaluation.trials.spec import Trial
from signoff.policies.measures import keeping
from signoff.policies.measures.keeping import Score
from signoff.team.schema import Part

_UNTESTED: dict[Part, str] = {
    "review": "Review objected to nothing, so it was never tested.",
    "reviewer": "The reviewer model was never asked, so it was never tested.",
    "retries": "No first try failed, so retries were never tested.",
    "cascade": "No work moved to the strong model, so the cascade was never tested.",
    "summarizer": "Nothing was summarized, so summaries were never tested. Each task is a thread of one turn.",
    "classifier": "The classifier settled no request, so it was never tested.",
    "async": "No answer was released before its review, so async review was never tested.",
    "shadow": "No answer was reviewed in shadow, so shadow review was never tested.",
    "published_rules": "No published rule matched anything, so they were never tested.",
    "probing": "The reviewer model asked no question, so probing was never tested.",
    "isolation": "No isolated reviewer was asked, so isolation was never tested.",
    "branches": "No step was split into branches, so they were never tested.",
    "planner": "No request needed a plan of several steps, so the planner was never tested.",
}


def report(trial: Trial, scores: Sequence[Score]) -> Json:
    """Only tasks that have run on both arms count, and only a finished trial gets `keep` or `remove`."""
    by_arm = [{score.task: score for score in scores if score.arm == arm} for arm in trial.arms]
    pairs = [(score, by_arm[1][task]) for task, score in sorted(by_arm[0].items()) if task in by_arm[1]]
    rule, finished = trial.spec.keep_if, len(pairs) == len(trial.tasks)
    judged = keeping.judge(pairs, rule.metric, rule.improves_by)
    return {
        "trial": trial.id,
        **asdict(judged),
        "verdict": judged.verdict if finished else "inconclusive",
        "keep_if": rule.model_dump(),
        "without": trial.spec.without,
        "teams": [str(arm.team.path) for arm in trial.arms.values()],
        "tasks": len(trial.tasks),
        "tasks_run": len(pairs),
        "arms": [_arm(name, [pair[side] for pair in pairs]) for side, name in enumerate(trial.arms)],
        "limits": _limits(trial, pairs),
        "runs": [{"id": trial.tasks[one.task].id, **one.model_dump(mode="json")} for pair in pairs for one in pair],
    }


def _arm(name: str, scores: Sequence[Score]) -> Json:
    def share(field: str) -> float | None:
        return mean(float(getattr(score, field)) for score in scores) if scores else None

    usd = None if any(score.usd is None for score in scores) else sum(score.usd or 0 for score in scores)
    successes = sum(score.success for score in scores)
    return {
        "name": name,
        "tasks": len(scores),
        "success": share("success"),
        "wrong_released": share("wrong_released"),
        "right_held_back": share("right_held_back"),
        "escalations": share("escalated"),
        "latency": share("seconds"),
        "cost_per_success": usd / successes if usd is not None and successes else None,
        "usd": usd,
        "tokens": sum(score.tokens for score in scores),
    }


def _limits(trial: Trial, pairs: Sequence[tuple[Score, Score]]) -> list[str]:
    every, used = [score for pair in pairs for score in pair], {part for first, _ in pairs for part in first.used}
    requests, broken = [task.request for task in trial.tasks], sum(one.outcome == "failed" for one in every)
    left = len(trial.tasks) - len(pairs)
    tools = (tool for arm in trial.arms.values() for own in arm.tools.values() for tool in own.values())
    acting = any(tool.effect != "read" for tool in tools)
    cases = {
        f"{left} of the tasks have not run. To judge now would be to stop at a lucky moment.": left,
        f"Fewer than {keeping.FEWEST} tasks are no evidence either way.": len(pairs) < keeping.FEWEST,
        "Every run succeeded. These tasks are too easy to show a gain.": every and all(one.success for one in every),
        "No run succeeded. Check each task's `expect`.": every and not any(one.success for one in every),
        f"{broken} of the runs failed with an error, and count as failures.": broken,
        "Some requests are repeated, and the interval takes them as independent.": len(set(requests)) < len(requests),
        "Effects were simulated. Actions that waited were approved, and answers that waited were not.": acting,
        "The models cost nothing, so compare tokens or latency.": every and all(one.usd == 0 for one in every),
        "An arm had no success, so it has no cost per success.": (
            trial.spec.keep_if.metric == "cost_per_success"
            and any(not any(one.success for one in arm) for arm in zip(*pairs, strict=True))
        ),
    }
    return (_untested(trial, used) if pairs else []) + [text for text, holds in cases.items() if holds]


def _untested(trial: Trial, used: set[str]) -> list[str]:
    team = next(iter(trial.arms.values())).team
    used = used | ({"isolation"} if team.isolated else set())
    unused = [part for part in _UNTESTED if team.uses(part) and part not in used]
    if "supervision" not in trial.spec.without:
        return [_UNTESTED[part] for part in unused if part in trial.spec.without]
    workers = team.workers.values()
    opted_in = {
        "async": any(one.review.mode == "async" for one in workers),
        "shadow": any(one.review.mode == "shadow" for one in workers),
        "probing": any(one.review.questions for one in workers),
        "branches": any(one.branches for one in workers),
        "isolation": bool(team.isolation),
        "published_rules": bool(team.published_rules),
    }
    unused = [part for part in unused if opted_in.get(part, True)]
    main = [part for part in unused if part in ("review", "retries")]
    rest = ", ".join(part for part in unused if part not in main)
    return [_UNTESTED[part] for part in main] + ([f"Never used, and so never tested: {rest}."] if rest else [])
