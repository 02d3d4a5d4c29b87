"""The judge: the reviewer model, asked whether the sources support each sentence of an answer."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from signoff.domain.contracts import Claim, Finding, Level, Report, Source
from signoff.domain.errors import Halted, ModelError
from signoff.policies import checks
from signoff.policies.checks import Case
from signoff.policies.checks.protocol import Unseen
from signoff.policies.grounding import judging
from signoff.policies.grounding.assessment import Assessment, Sentence, assess
from signoff.policies.grounding.judging import Ruled
from signoff.policies.grounding.passages import Passages
from signoff.policies.grounding.statements import statements
from signoff.policies.language.citing import claims
from signoff.policies.language.text import clip
from signoff.policies.measures.attempts import NO_VERDICT
from signoff.policies.review import opinions, rules
from signoff.prompts import render
from signoff.review.reviewer import Channel, exchange, quoting
from signoff.team.schema import Team

MOST_FINDINGS = 4
_FAULTY = ("contradicted", "unsupported")


class Judged(NamedTuple):
    findings: list[Finding] = []
    ruled: list[Ruled] = []
    """Empty if the judge was not asked, or gave no verdict."""

    def tied(self, guessed: Sequence[Claim]) -> tuple[Claim, ...]:
        """Code's guess at each sentence's sources gives way to what the judge quoted in its favour."""
        # A quotation from another worker's answer does not tell which tool is behind it.
        settled = (one for one in self.ruled if any(its.source.kind != "report" for its in one.quoted))
        quoted = {one.sentence.text: one for one in settled}
        refs = {
            text: [its.source.ref for its in one.quoted if its.source.kind == "tool"] for text, one in quoted.items()
        }
        refs |= {one.sentence.text: [] for one in self.ruled if one.says in (*_FAULTY, "no_claim")}
        return tuple(
            Claim(text=one.text, sources=tuple(dict.fromkeys(refs.get(one.text, one.sources)))) for one in guessed
        )


def cited(answer: str, sources: Sequence[Source]) -> tuple[Claim, ...]:
    """Code's guess, for the same sentences as the judge is given. In JSON these are its values."""
    return claims("\n".join(one.text for one in statements(answer)), sources)


def judge(channel: Channel, team: Team, case: Case, report: Report) -> Judged:
    """Whatever keeps the judge from a verdict on every sentence leaves the answer to a person."""
    if report.status == "progress" or not (name := checks.judged(case.terms)):
        return Judged()
    assessment, level = assessed(report.answer, case, name), checks.level(name, case.terms)
    if not assessment.sentences or (case.terms[name].judge == "doubtful" and not assessment.doubtful):
        return Judged()
    held: Level = "pause" if rules.outranks(level, "alert") else level
    passages = Passages(case.allowing(name).sources, case.request, [one.text for one in assessment.sentences])
    try:
        ruled = _ask(channel, team, case, report.model, assessment.sentences, passages)
    except (ModelError, Halted) as error:
        doubted = max(assessment.sentences, key=lambda sentence: (bool(sentence.faults), sentence.doubt))
        mark = judging.mark(doubted.text, passages)
        return Judged([Finding(rule=name, level=held, message=f"{NO_VERDICT}{error}", mark=mark)])
    faulty = [one for one in ruled if one.says in _FAULTY]
    unsure = [one for one in ruled if one.says == "unsure"]
    found = [
        _unseen(name, held, one, passages)
        if case.pictures and not (one.says == "contradicted" and one.quoted)
        else _finding(name, held if one.says == "unsure" else level, one, passages)
        for one in [*faulty, *unsure][:MOST_FINDINGS]
    ]
    return Judged(found, ruled)


def assessed(answer: str, case: Case, name: str) -> Assessment:
    return assess(answer, case.sources, allow=case.terms[name].allow, empty_handed=case.empty_handed)


def _ask(
    channel: Channel, team: Team, case: Case, author: str, sentences: Sequence[Sentence], passages: Passages
) -> list[Ruled]:
    parts, ruled = list(islice(judging.parts(sentences), opinions.MOST_PARTS + 1)), list[Ruled]()
    if not (role := opinions.role(team, author)):
        raise ModelError("the team has no model but the one that did the work")
    if len(parts) > opinions.MOST_PARTS or any(judging.size(part) > judging.PART_TOKENS for part in parts):
        raise ModelError("the answer is too long for it")
    finder = judging.Finder(passages)
    for part in parts:
        prompt = quoting(render("judge"), judging.shown(case.request, part, passages), judging.schema(len(part)))
        reply = exchange(channel, role, author, prompt)
        try:
            ruled += judging.read(reply, part, finder)
        except ValueError:
            raise ModelError("its reply could not be read") from None
    return ruled


def _unseen(name: str, level: Level, ruled: Ruled, passages: Passages) -> Finding:
    """The judge is shown no picture."""
    message = str(Unseen(f'Some of "{clip(ruled.sentence.text, 60)}"'))
    return Finding(rule=name, level=level, message=message, mark=judging.mark(ruled.sentence.text, passages))


def _finding(name: str, level: Level, ruled: Ruled, passages: Passages) -> Finding:
    mark, sentence = judging.mark(ruled.sentence.text, passages, ruled.quoted), clip(ruled.sentence.text, 60)
    if ruled.says == "unsure":
        message = f'The judge is unsure of "{sentence}", or quoted what is in no source.'
    elif ruled.says == "contradicted" and ruled.quoted:
        message = judging.told(f'The sources contradict "{sentence}".', mark, lead="The passage")
    else:
        message = judging.told(f'No source supports "{sentence}".', mark)
    return Finding(rule=name, level=level, message=message, mark=mark)
