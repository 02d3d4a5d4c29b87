"""The public surface, against the list that releases promise. Run as a script, this rewrites the list."""

import inspect
import runpy
from pathlib import Path

from pydantic import TypeAdapter

from signoff.cli.results import EXIT_CODES
from signoff.domain.records import Approval, Cost, Result
from signoff.evaluation.replay import Placed
from signoff.evaluation.trials.spec import Spec, Task
from signoff.ledger.history import Listed
from signoff.ledger.keys import AccessKey
from signoff.ledger.rule_sets import RuleSet
from signoff.ledger.verify import Verification
from signoff.observe.audit_trail import Event
from signoff.policies.measures.keeping import Judgement, Score
from signoff.policies.measures.scorecard import Scorecard
from signoff.routing.classifier.evaluation import Evaluation
from signoff.team.loader import RuleFile
from signoff.team.schema import Check, Team

LIST = Path(__file__).parents[1].joinpath("fixtures") / "surface.txt"
REWRITE = "python tests/project/test_surface.py"
HEAD = f"# What users may rely on. A release may add lines, and never removes or changes one. Written by `{REWRITE}`."
REFERENCE = runpy.run_path(str(Path(__file__).parents[2] / "docs/reference.py"))

FILES = {"team:": Team, "rules:": RuleFile, "trial:": Spec, "task:": Task, "task:expect[]": Check}
OUTPUTS = {
    "run:": Result,
    "approvals list:[]": Approval,
    "audit:[]": Listed,
    "audit RUN:events[]": Event,
    "audit --verify:": Verification,
    "costs:costs[]": Cost,
    "keys list:[]": AccessKey,
    "replay:findings[]": Placed,
    "router eval:": Evaluation,
    "rules list:[]": RuleSet,
    "scorecard:": Scorecard,
    "trial:": Judgement,
    "trial:runs[]": Score,
}


def keys(schema, place, definitions, inside=()):
    """Each key and enumerated value by its path, which a class that is renamed leaves as it is."""
    if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in inside:
        yield from keys(definitions[name], place, definitions, (*inside, name))
    for value in schema.get("enum", [schema["const"]] if "const" in schema else ()):
        yield f"{place} = {value}"
    for key, part in schema.get("properties", {}).items():
        here = f"{place}{'' if place.endswith(':') else '.'}{key}"
        yield here + " (required)" * (place.startswith("file") and key in schema.get("required", ()))
        yield from keys(part, here, definitions, inside)
    branches = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
    below = [(part, place + _kind(part, definitions) * place.endswith("[]")) for part in branches]
    below += [(part, f"{place}.*") for part in schema.get("patternProperties", {}).values()]
    below += [(schema.get("additionalProperties"), f"{place}.*"), (schema.get("items"), f"{place}[]")]
    below += [(schema.get("propertyNames"), f"{place}.*")]
    for part, here in below:
        if isinstance(part, dict):
            yield from keys(part, here, definitions, inside)


def _kind(branch, definitions):
    """Tools and checks of several kinds share keys, such as `timeout`. The key that each requires tells them apart."""
    section = definitions.get(branch.get("$ref", "").rpartition("/")[2], branch)
    return "".join(f"({key})" for key in section.get("required", ())[:1])


def declared():
    for label, kinds in (("file", FILES), ("json", OUTPUTS)):
        for place, kind in kinds.items():
            schema = TypeAdapter(kind).json_schema(mode="validation" if label == "file" else "serialization")
            yield from keys(schema, f"{label} {place}", schema.get("$defs", {}))


def python(name, value):
    yield f"python {name}{' (async)' * inspect.iscoroutinefunction(value)}"
    for place, one in enumerate(REFERENCE["parameters"](value) or (), 1):
        kind = one.kind.description + f" {place}" * (one.kind <= one.POSITIONAL_OR_KEYWORD)
        optional = one.default is not one.empty or one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
        yield f"python {name}({one.name}): {kind}, {'optional' if optional else 'required'}"
    if inspect.isclass(value):
        yield from (f"python {name}.{attribute}" for attribute, _ in REFERENCE["attributes"](value))
        for method, function in REFERENCE["methods"](value).items():
            yield from python(f"{name}.{method}", function)


def command_line():
    yield "command signoff --version"
    for words, command in REFERENCE["commands"]():
        yield f"command {words}"
        for place, one in enumerate(command.params, 1):
            if one.param_type_name == "argument":
                yield f"command {words} argument {place}{' (required)' * one.required}"
                continue
            marks = " VALUE" * (not one.is_flag) + " (repeatable)" * one.multiple + " (required)" * one.required
            yield from (f"command {words} {flag}{marks}" for flag in one.opts)
            yield from (f"command {words} {one.opts[0]} = {choice}" for choice in REFERENCE["choices"](one))
    outcomes = {code: f" {outcome}" for outcome, code in EXIT_CODES.items()}
    yield from (f"exit {code}{outcomes.get(code, '')}" for code in REFERENCE["CODES"])
    yield from (f"variable {name}" for name in REFERENCE["variables"]())


def surface():
    exported = (line for name, value in REFERENCE["exports"]() for line in python(name, value))
    return {
        *(f"python signoff.{name}" for name in ("Approval", "Deps", "Event", "Result")),
        *exported,
        *command_line(),
        *declared(),
    }


def listed():
    return set(LIST.read_text(encoding="utf-8").splitlines()) - {HEAD}


def test_nothing_that_was_promised_is_gone():
    gone = "\n".join(sorted(listed() - surface()))
    assert not gone, (
        "Users' teams, scripts and programs rely on these, and every release promises to keep them. Put them back: a "
        f"better name goes beside the old one. Only if one was made optional or was never released, run `{REWRITE}`."
        f"\n{gone}"
    )


def test_nothing_is_public_that_was_not_promised():
    new = "\n".join(sorted(surface() - listed()))
    assert not new, (
        "These are new, and once released they can never be renamed or removed. A new key, flag or parameter must be "
        f"optional. If they are to stay, run `{REWRITE}` and commit the list.\n{new}"
    )


if __name__ == "__main__":
    before, now = listed(), surface()
    LIST.write_text("\n".join([HEAD, *sorted(now)]) + "\n", encoding="utf-8")
    print(*(f"removed: {line}" for line in sorted(before - now)), f"Lines added: {len(now - before)}.", sep="\n")
