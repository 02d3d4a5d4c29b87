"""When the reviewer model is asked, which model that is, what it is shown, and what its reply amounts to."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from signoff.domain.contracts import Finding, Json, Level, Report, Verdict
from signoff.policies.language.text import clip, find_json, head
from signoff.policies.review import rules
from signoff.team.schema import Review, Team

PART_TOKENS, MOST_PARTS, EVIDENCE_TOKENS = 2000, 8, 2500
QUESTION_TOKENS, ANSWER_TOKENS = 100, 300
EDITED = "it was edited after the reviewer model saw it"
Severity = Literal["minor", "major", "critical"]
_COUNTS: dict[str, tuple[Severity, ...]] = {
    "lenient": ("critical",),
    "normal": ("major", "critical"),
    "strict": ("minor", "major", "critical"),
}
_FAMILIES = {
    "gpt": r"gpt|^o\d",
    "claude": "claude|sonnet|haiku|opus",
    "gemini": "gemini|gemma",
    "mistral": "m[iax]+stral|ministral",
    **{name: name for name in ("deepseek", "qwen", "llama", "grok")},
}


class _Fault(BaseModel):
    severity: Severity = "major"
    message: str


class _Opinion(BaseModel):
    findings: list[_Fault] = []
    verdict: Literal["pass", "fail", "stop"]
    confidence: float = Field(ge=0, le=1)


SCHEMA: Json = {
    "type": "object",
    "properties": {
        "findings": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"severity": {"enum": list(_COUNTS["strict"])}, "message": {"type": "string"}},
                "required": ["severity", "message"],
            },
        },
        "verdict": {"type": "string", "enum": ["pass", "fail", "stop"]},
        "confidence": {"type": "number"},
    },
    "required": ["findings", "verdict", "confidence"],
}


def schema(questions: int, *, answered: bool) -> Json:
    """For a reviewer that may still ask so many questions, and that has or has not had an answer."""
    more: Json = {"justification": {"type": "string", "enum": ["sound", "weak"]}} if answered else {}
    if questions:
        more |= {"question": {"type": "string"}, "verdict": {"type": "string", "enum": ["pass", "fail", "stop", "ask"]}}
    required = [*SCHEMA["required"], *(["justification"] if answered else [])]
    return SCHEMA | {"properties": SCHEMA["properties"] | more, "required": required}


def wanted(team: Team, review: Review, *, consequential: bool) -> bool:
    """A rubric always asks for judgement. Consequential work gets it where the team has named a reviewer."""
    asked = bool(review.rubric) or (consequential and "reviewer" in team.models)
    return asked and team.uses("reviewer") and team.uses("review")


def at_checkpoint(team: Team, report: Report) -> bool:
    """Progress needs no rubric to be judged, where a model can judge it."""
    return bool(report.status == "progress" and team.uses("reviewer") and role(team, report.model))


def role(team: Team, author: str) -> str | None:
    """A model other than the one that did the work. A small one judges only where the team says so."""
    for name in ("reviewer", "strong", "cheap"):
        if (model := team.models.get(name)) and model.model != author and (name == "reviewer" or not model.small):
            return name
    return None


def family(model: str) -> str:
    name = model.lower().rpartition("/")[2]
    return next((family for family, sign in _FAMILIES.items() if re.search(sign, name)), name)


def parts(draft: str) -> list[str]:
    """The whole draft, in pieces that end at a line or a word where they can."""
    pieces: list[str] = []
    while draft and len(pieces) <= MOST_PARTS:
        piece = head(draft, PART_TOKENS)
        cut = max(piece.rfind("\n"), piece.rfind(". ")) + 1
        pieces.append(piece[:cut] if len(piece) < len(draft) and cut > len(piece) // 2 else piece)
        draft = draft[len(pieces[-1]) :]
    return pieces


def read(reply: str, review: Review) -> list[Finding]:
    """Raises ValueError for anything but a whole verdict."""
    opinion = _Opinion.model_validate(find_json(reply))
    if reply.count('"verdict"') > 1:
        raise ValueError("it holds more than one verdict")
    gravest = sorted(opinion.findings, key=lambda fault: -_COUNTS["strict"].index(fault.severity))
    unexplained = [] if opinion.verdict == "pass" else [_Fault(severity="critical", message="It does not pass.")]
    faults = gravest[:5] or unexplained
    if opinion.confidence < review.confidence:
        said = clip(" ".join(fault.message for fault in faults), 150)
        return [undecided(f"it would {opinion.verdict} this, but is only {opinion.confidence:.0%} sure. {said}")]

    def level(fault: _Fault) -> Level:
        counts: Level = "deny" if fault.severity in _COUNTS[review.strictness] else "log"
        return "terminate" if opinion.verdict == "stop" else counts

    return [Finding(rule="reviewer", level=level(fault), message=clip(fault.message, 100)) for fault in faults]


def question(reply: str) -> str:
    """What the reviewer asks the worker in place of a verdict, if it does."""
    try:
        said = find_json(reply)
    except ValueError:
        return ""
    asked = said.get("question") if isinstance(said, dict) and said.get("verdict") == "ask" else None
    return clip(asked.strip(), QUESTION_TOKENS) if isinstance(asked, str) else ""


def justified(reply: str, findings: Sequence[Finding]) -> list[Finding]:
    """Unless the reviewer calls the worker's answers sound, or stops it, a person decides."""
    if find_json(reply).get("justification") == "sound":
        return list(findings)
    # The answers are not quoted: nobody has reviewed them, and the requester may read this.
    weak = Finding(rule="probing", level="pause", message="the worker's justification is weak. `signoff audit` has it")
    return [*(one.model_copy(update={"level": "pause"}) if one.level == "deny" else one for one in findings), weak]


def rubric(*rubrics: str) -> str:
    return "\n".join(dict.fromkeys(filter(None, rubrics)))


def stricter(frozen: Review, own: Review) -> Review:
    """An isolated reviewer holds work to its own rubric, and also to the one that the work was handed out with."""
    return own.model_copy(
        update={
            "rubric": rubric(own.rubric, frozen.rubric),
            "strictness": max(own.strictness, frozen.strictness, key=lambda one: len(_COUNTS[one])),
            "confidence": max(own.confidence, frozen.confidence),
        }
    )


def together(own: Sequence[Finding], signed: Sequence[Finding]) -> list[Finding]:
    """Beside an isolated reviewer's findings, the graph's own may deny or ask a person, and stop nobody."""
    more = (one for one in own if one not in signed)
    capped = (one.model_copy(update={"level": "deny"}) if rules.outranks(one.level, "deny") else one for one in more)
    return [*signed, *capped]


def joined(own: Verdict, signed: Sequence[Finding]) -> Verdict:
    """The same for the verdict on a call."""
    return rules.stricter(own.model_copy(update={"findings": ()}), together(own.findings, signed))


def undecided(why: str) -> Finding:
    return Finding(rule="reviewer", level="pause", message=why.strip())
