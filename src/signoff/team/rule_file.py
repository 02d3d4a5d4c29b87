"""Reads a file of rules to publish, and checks it as the rules of a team file are checked."""

from collections.abc import Collection
from pathlib import Path

from signoff.team.loader import parts
from signoff.team.problems import Problems
from signoff.team.reading import read_yaml
from signoff.team.schema import Rule
from signoff.team.schema.base import Section
from signoff.team.validation import checks
from signoff.team.validation.explain import validated


class RuleFile(Section):
    rules: list[Rule]


def read(path: Path, tools: Collection[str] | None) -> list[Rule]:
    """Raises TeamError with one line for each problem. `tools` is None if their names are not known."""
    problems = Problems(path)
    data = read_yaml(problems)
    if not isinstance(data, dict):
        problems.add(1, "A file of rules is a mapping with the key `rules`. To publish none, write `rules: []`.")
        raise problems.error()
    validated(RuleFile, data, path.parent, problems)
    rules = dict(parts(data, "rules", Rule, path.parent))
    checks.check_rule_names(rules.items(), problems)
    for position, rule in rules.items():
        checks.check_rule(rule, tools, ("rules", position), problems)
        if "${" in rule.model_dump_json():
            problems.add(("rules", position), "Variables are not filled in when rules are published. Write the value.")
    if problems:
        raise problems.error()
    return list(rules.values())
