"""Warns of keys that are valid and yet do nothing, or not what they seem to, in the company that they are in."""

import re
from collections.abc import Mapping

from signoff.policies.routing import terrain
from signoff.team.problems import Place, Problems
from signoff.team.schema import EMBEDDED, Rule, Team
from signoff.team.validation.checks import ROLES, arguments, unquoted
from signoff.tools.base import Tool


def check_unused_keys(team: Team, tools: Mapping[str, Mapping[str, Tool]], problems: Problems) -> None:
    _models(team, problems)
    _reviews(team, tools, problems)
    for name, worker in team.workers.items():
        small = team.model(worker.model or "cheap").small and not worker.agent
        if small and any(one.hands_over for one in tools[name].values()):
            fix = "Give it a larger model, or write a rule with `then: handover`."
            problems.warn(("workers", name, "tools"), f"`{name}` is not offered `handover` on a small model. {fix}")
    for position, rule in enumerate(team.rules):
        _rule(rule, ("rules", position), problems)
    for position, threshold in enumerate(team.thresholds):
        if threshold.then == "allow":
            fault = "A threshold only tightens, so `allow` decides nothing."
            problems.warn(("thresholds", position, "then"), f"{fault} Write `log`, or a stricter level.")
    known = arguments([tool for own in tools.values() for tool in own.values()])
    if team.escalate.amount is not None and known is not None and "amount" not in known:
        fix = "Write a rule on the argument that you mean, with `then: pause`."
        problems.warn(("escalate", "amount"), f"No tool has an argument `amount`, so this holds nothing. {fix}")


def _models(team: Team, problems: Problems) -> None:
    first_choices = {*ROLES, *(worker.model for worker in team.workers.values())}
    for name, model in team.models.items():
        if model.fallback and name not in first_choices:
            fault = f"`{name}` is only a fallback, so its own `fallback` is never tried."
            problems.warn(("models", name, "fallback"), f"{fault} List them all under the first model.")
        for key in ("api_key_env", "headers", "deployment") if model.model == EMBEDDED and not model.base_url else ():
            if getattr(model, key):
                problems.warn(("models", name, key), f"The embedded model has no use for `{key}`. Remove it.")


def _reviews(team: Team, tools: Mapping[str, Mapping[str, Tool]], problems: Problems) -> None:
    # A branch may be held to the rubric of the worker whose step it tries.
    branches = {other for worker in team.workers.values() if worker.branches for other in worker.branches.workers}
    for name, worker in team.workers.items():
        review, effects = worker.review, {key: tool.effect for key, tool in tools[name].items()}
        consequential = terrain.survey(worker, effects, unsure=False).consequential
        asked = review.rubric or review.checkpoint_every or (consequential and "reviewer" in team.models)
        if asked or name in branches:
            continue
        for key in sorted(review.model_fields_set & {"strictness", "confidence", "questions"}):
            fault = f"`{key}` is for the reviewer model, which is never asked about `{name}`."
            problems.warn(("workers", name, "review", key), f"{fault} Add a `rubric`.")


def _rule(rule: Rule, place: Place, problems: Problems) -> None:
    # A rule that is stricter than `pause` calls on its owner when its condition cannot be evaluated.
    if rule.owner and rule.then in ("log", "alert", "allow", "confirm"):
        fault = f"`owner` decides what a rule pauses, and `{rule.name}` says `{rule.then}`."
        problems.warn((*place, "owner"), f"{fault} Write `then: pause`, or remove `owner`.")
    if rule.at == "answer" and rule.then == "allow":
        fault = f"`{rule.name}` allows answers, which overrules no check and no other rule."
        problems.warn((*place, "then"), f"{fault} Remove it, or narrow the rule that holds them.")
    absent, other = {"call": ("answer", "answer"), "answer": ("args|tool", "call")}.get(rule.at, ("", ""))
    if absent and (read := re.search(rf"(?<![\w.])({absent})\b", unquoted(rule.when))):
        fault = f"`{rule.name}` reads `{read[1]}`, which is empty for the {rule.at}s that it judges."
        problems.warn((*place, "when"), f"{fault} Write `at: {other}`.")
