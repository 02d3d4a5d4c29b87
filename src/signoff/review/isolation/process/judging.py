"""Judges a dossier by the reviewer's own copy of the team, with the policies that the graph uses."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial, reduce
from pathlib import Path
from typing import Any

from signoff.domain.contracts import Finding, Json, ToolCall
from signoff.domain.errors import TeamError
from signoff.policies import checks
from signoff.policies.review import answers, opinions, rules
from signoff.policies.review.judges import Matter
from signoff.review import grounding, probes, reviewer
from signoff.review.isolation.wire import Dossier, Ruling
from signoff.review.probes import installed
from signoff.team import loader
from signoff.team.schema import CelCheck, Review, SchemaCheck, Team

_SECTIONS = ("workers", "models", "rules", "thresholds", "escalate", "isolation", "without")
_OF_A_WORKER = ("does", "checks", "review", "stakes")


def own_copy(path: str | Path) -> Team:
    """Only what it judges by, so that no variable of a worker, a tool or the webhook has to be set."""
    team = loader.outline(path, only=_judged_by)
    judged = (opinions.wanted(team, worker.review, consequential=False) for worker in team.workers.values())
    sourced = team.uses("reviewer") and any(checks.judged(worker.terms) for worker in team.workers.values())
    if "reviewer" not in team.models and (any(judged) or sourced):
        raise TeamError(
            f"{path} has a rubric or a judge, and this process uses no worker's model. Add `models.reviewer`."
        )
    return team


def _judged_by(data: Json) -> Json:
    """What is malformed is left as it is, for the schema to report."""
    kept = {name: data[name] for name in _SECTIONS if name in data}
    if isinstance(workers := kept.get("workers"), dict):
        kept["workers"] = {name: _only(worker, _OF_A_WORKER) for name, worker in workers.items()}
    if isinstance(escalate := kept.get("escalate"), dict):
        kept["escalate"] = _only(escalate, escalate.keys() - {"webhook", "webhook_secret", "notify", "console"})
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
    declared = [check for worker in workers for check in worker.checks]
    named = [name for worker in workers for name in worker.listed]
    terms = checks.stricter(
        (handoff.checks.answer, handoff.checks.terms), *((one.listed, one.terms) for one in workers)
    )
    if not team.uses("reviewer"):
        terms = {name: one.model_copy(update={"judge": "never"}) for name, one in terms.items()}
    consequential = dossier.case.consequential or any(worker.stakes == "high" for worker in workers)
    case = replace(dossier.case, task=handoff, checks=[*dossier.case.checks, *named], consequential=consequential)
    case = replace(case, terms=terms)
    known = dossier.facts | {"now": datetime.now(UTC), "results": rules.results(case.results)}
    facts, reviews = known.__getitem__, [worker.review for worker in workers] or [Review()]
    review = reduce(opinions.stricter, reviews, Review(**handoff.checks.review))
    wanted = opinions.wanted(team, review, consequential=consequential)
    wanted = wanted and dossier.effect == "irreversible" if call else wanted or opinions.at_checkpoint(team, report)
    matter, edited = Matter(settled=not (wanted and dossier.opinion)), dossier.occasion == "edited"

    def on_call(call: ToolCall) -> list[Finding]:
        checked = team.uses("review") and dossier.occasion != "permitted"
        found = installed.findings(call, case.vouching_for(call) if edited else case) if checked else []
        found += rules.on_call(own_rules, call.tool, dossier.effect, facts).findings
        return [*found, opinions.undecided(opinions.EDITED)] if wanted and edited else found

    def on_answer() -> list[Finding]:
        found = installed.findings(report, case) if team.uses("review") else []
        for name in filter(None, (handoff.worker, dossier.adopter)) if report.status != "progress" else ():
            ruled = rules.on_answer(own_rules, (known | {"worker": name}).__getitem__)
            found += [one for one in ruled if one not in found]
        return found

    def own_checks() -> list[Finding]:
        pure = probes.freeze([one for one in declared if isinstance(one, CelCheck | SchemaCheck)], Path())
        own = handoff.checks.model_copy(update={"answer": pure if team.uses("review") and not call else ()})
        return probes.findings(answers.own_checks(own, report), facts, Path())[0]

    def sources() -> list[Finding]:
        return grounding.judge(channel, team, case, report).findings if team.uses("review") and not call else []

    def opinion() -> list[Finding]:
        matter.by = "reviewer"
        asking = review.model_copy(update={"questions": dossier.questions})
        return reviewer.consult(channel, team, asking, case, report, call)

    matter.put_to(
        code=partial(on_call, call) if call else on_answer, own_checks=own_checks, sources=sources, model=opinion
    )
    return Ruling(findings=tuple(matter.findings), by=matter.by, policy=rules.version(own_rules))
