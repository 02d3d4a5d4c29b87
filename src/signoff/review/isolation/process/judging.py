"""Judges a dossier by the reviewer's own copy of the team, with the policies that the graph uses."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path
from typing import Any

from signoff.domain.contracts import Finding, Json, Source
from signoff.domain.errors import TeamError
from signoff.policies import checks
from signoff.policies.review import answers, opinions, rules
from signoff.review import probes, reviewer
from signoff.review.isolation.wire import Dossier, Ruling
from signoff.team import loader
from signoff.team.schema import CelCheck, Review, SchemaCheck, Team

_SECTIONS = ("workers", "models", "rules", "thresholds", "escalate", "isolation", "without")
_OF_A_WORKER = ("does", "checks", "review", "stakes")


def own_copy(path: str | Path) -> Team:
    """Only what it judges by, so that no variable of a worker, a tool or the webhook has to be set."""
    team = loader.outline(path, only=_judged_by)
    if "reviewer" not in team.models and any(
        opinions.wanted(team, worker.review, consequential=False) for worker in team.workers.values()
    ):
        raise TeamError(f"{path} has a rubric, and this process uses no worker's model. Add `models.reviewer`.")
    return team


def _judged_by(data: Json) -> Json:
    """What is malformed is left as it is, for the schema to report."""
    kept = {name: data[name] for name in _SECTIONS if name in data}
    if isinstance(workers := kept.get("workers"), dict):
        kept["workers"] = {name: _only(worker, _OF_A_WORKER) for name, worker in workers.items()}
    if isinstance(escalate := kept.get("escalate"), dict):
        kept["escalate"] = _only(escalate, escalate.keys() - {"webhook"})
    if isinstance(models := kept.get("models"), dict):
        spares = models["reviewer"].get("fallback") if isinstance(models.get("reviewer"), dict) else None
        kept["models"] = _only(models, ["reviewer", *(spares if isinstance(spares, list) else [spares])])
    return kept


def _only(section: Any, keys: Any) -> Any:
    return {key: value for key, value in section.items() if key in keys} if isinstance(section, dict) else section


def judge(team: Team, dossier: Dossier, channel: reviewer.Channel) -> Ruling:
    team = team.model_copy(update={"without": [*team.without, *dossier.without]})
    handoff, report, call, own_rules = dossier.handoff, dossier.report, dossier.call, rules.of_team(team)
    workers = [team.workers[name] for name in dict.fromkeys((handoff.worker, dossier.adopter)) if name in team.workers]
    declared, progress = [check for worker in workers for check in worker.checks], report.status == "progress"
    named = [check for check in declared if isinstance(check, str)]
    consequential = dossier.case.consequential or any(worker.stakes == "high" for worker in workers)
    case = replace(dossier.case, task=handoff, checks=[*dossier.case.checks, *named], consequential=consequential)
    known = dossier.facts | {"now": datetime.now(UTC), "results": rules.results(case.results)}
    facts, reviews = known.__getitem__, [worker.review for worker in workers] or [Review()]
    review = reduce(opinions.stricter, reviews, Review(**handoff.checks.review))
    wanted = opinions.wanted(team, review, consequential=consequential)
    findings: list[Finding] = []
    if call:
        if dossier.occasion == "edited":  # the editor vouches for the identifiers
            case = replace(case, sources=[*case.sources, Source(ref="an edit", text=str(call), kind="context")])
        findings += checks.on_call(call, case) if team.uses("review") and dossier.occasion != "permitted" else []
        findings += rules.on_call(own_rules, call.tool, dossier.effect, facts).findings
        subject, work, wanted = reviewer.ACTION, str(call), wanted and dossier.effect == "irreversible"
        if wanted and dossier.occasion == "edited":
            findings.append(opinions.undecided("it was edited after the reviewer model saw it"))
    else:
        if team.uses("review"):
            findings += checks.on_answer(report, replace(case, checks=(), others=()) if progress else case)
        findings += [] if progress else rules.on_answer(own_rules, facts)
        if dossier.adopter and not progress:
            found = rules.on_answer(own_rules, (known | {"worker": dossier.adopter}).__getitem__)
            findings += [finding for finding in found if finding not in findings]
        if workers and team.uses("review") and not answers.refused(findings):
            pure = probes.freeze([one for one in declared if isinstance(one, CelCheck | SchemaCheck)], Path())
            own = handoff.model_copy(update={"checks": handoff.checks.model_copy(update={"answer": pure})})
            findings += probes.findings(answers.own_checks(own, report), facts, Path())[0]
        subject, work = reviewer.PROGRESS if progress else reviewer.ANSWER, report.answer
        wanted |= bool(progress and team.uses("reviewer") and opinions.role(team, report.model))
    if asked := wanted and dossier.opinion and not answers.refused(findings):
        review = review.model_copy(update={"questions": dossier.questions})
        findings += reviewer.consult(channel, team, review, case, subject, work, report.model)
    return Ruling(findings=tuple(findings), by="reviewer" if asked else "code", policy=rules.version(own_rules))
