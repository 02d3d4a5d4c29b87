"""Answers with a label: from a file, or from what approvers released and withheld."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from signoff.domain.contracts import Message, Report, Source, Task, Terms
from signoff.domain.errors import SignoffError
from signoff.evaluation.recordings import Name, cause
from signoff.ledger import performance
from signoff.policies.checks import Case, built_in
from signoff.policies.language.text import clean
from signoff.review.evidence import Evidence
from signoff.runs.services import Services
from signoff.team import jsonl
from signoff.team.problems import suggest
from signoff.team.schema import Team

CHECK = next((name for name, check in built_in().items() if check.judged), "")


@dataclass(frozen=True)
class Labelled:
    id: Any
    report: Report
    case: Case
    wrong: bool


def _text(value: Any) -> str:
    """Pandas writes null or NaN for a cell that is empty."""
    if value is None or value != value:
        return ""
    return clean(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).strip()


class _Line(BaseModel):
    id: Name = None
    request: Annotated[str, BeforeValidator(_text)]
    answer: Annotated[str, BeforeValidator(_text), Field(min_length=1)]
    sources: Annotated[list[Any], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]
    label: Annotated[Literal["supported", "unsupported"], BeforeValidator(lambda label: _text(label).lower())]


def read(path: Path, team: Team, worker: str | None) -> list[Labelled]:
    """Each is judged as that worker's. An answer with no `id` is called by the number of its line."""
    found, (author, allow) = [], _whose(team, worker)
    for number, value in jsonl.read(path):
        try:
            line = _Line.model_validate(value)
            given = [_source(one, place) for place, one in enumerate(line.sources, 1) if _text(one)]
        except ValidationError as error:
            fix = "Give each line a `request`, an `answer`, its `sources` and a `label`."
            raise SignoffError(f"Line {number} of {path} is not a labelled answer: {cause(error)}. {fix}") from None
        sources = [Source(ref="the user", text=line.request, kind="user"), *given]
        case = _case(line.request, sources, any(one.kind == "tool" for one in given), allow)
        report = Report(status="done", answer=line.answer, model=author)
        found.append(Labelled(number if line.id is None else line.id, report, case, line.label == "unsupported"))
    if not found:
        raise SignoffError(f"{path} holds no answer. Write one a line: `request`, `answer`, `sources` and `label`.")
    return found


def _source(given: Any, place: int) -> Source:
    """A passage with its `ref` may have more, such as a search's score. Any other object is a tool's record."""
    if not (isinstance(given, dict) and "text" in given and ("ref" in given or given.keys() <= {"text", "kind"})):
        given = {"text": given}
    ref = _text(given.get("ref")) or f"source {place}"
    return Source(ref=ref, text=_text(given["text"]), kind=given.get("kind") or "tool")


def decided(services: Services, worker: str | None, since: float) -> list[Labelled]:
    """Each has the sources that it had when it was held. Later ones would include the answer itself."""
    team, ledger, found = services.team, services.ledger, []
    _named(team, worker)
    for action, entry in performance.decided_answers(ledger.db, performance.Period(since, team=str(team.path))):
        part, run = ledger.handoffs.part(action.handoff), ledger.runs.get(action.run)
        if part.report and part.report.answer and worker in (None, action.worker):
            evidence = Evidence(services, run, part.handoff, before=entry)
            allow = _allow(team, action.worker) if action.worker in team.workers else ()
            case = _case(run.request, evidence.sources, any(told.sources for told in evidence.own), allow)
            found.append(Labelled(action.id, part.report, case, action.status == "denied"))
    if not found:
        raise SignoffError(f"No approver has released or withheld such an answer of {team.path}. Give a FILE.")
    return found


def _case(request: str, sources: list[Source], fetched: bool, allow: tuple[str, ...]) -> Case:
    own = [Message(role="tool", sources=tuple(sources))] if fetched else []
    task, terms = Task(worker="", goal=request), {CHECK: Terms(allow=allow)}
    return Case(task, request, checks=[CHECK], sources=sources, own=own, terms=terms)


def _named(team: Team, worker: str | None) -> list[str]:
    if worker is not None and worker not in team.workers:
        raise SignoffError(f"There is no worker `{worker}`. {suggest(worker, list(team.workers))}")
    return [worker] if worker else [name for name, one in team.workers.items() if CHECK in one.listed]


def _allow(team: Team, worker: str) -> tuple[str, ...]:
    return team.workers[worker].terms.get(CHECK, Terms()).allow


def _whose(team: Team, worker: str | None) -> tuple[str, tuple[str, ...]]:
    """The model that may not judge, and the texts that count as sourced."""
    names = _named(team, worker) or list(team.workers)
    each = {(team.model(team.workers[name].model or "cheap").model, _allow(team, name)) for name in names}
    if len(each) > 1:
        raise SignoffError(f"Say whose answers these are, with --worker: {', '.join(names)}.")
    return each.pop()
