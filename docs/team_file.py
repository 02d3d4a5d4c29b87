"""Writes the keys in team-file.md from the schema's docstrings. `make docs` runs it."""

import json
from pathlib import Path

from signoff.team.editor import WithShorthands
from signoff.team.schema import Team
from signoff.team.schema.review import OwnCheck
from signoff.team.schema.tools import ToolSection

PAGE = Path(__file__).with_name("team-file.md")
MARK = "<!-- `make docs` writes the rest from src/signoff/team/schema/. -->"
TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "mapping"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
SHARED = {"Every tool": ToolSection, "Every own check": OwnCheck}
"""Keys that several sections have stand once."""


def page():
    schema = Team.model_json_schema(schema_generator=WithShorthands)
    shared = {name: base.model_json_schema(schema_generator=WithShorthands) for name, base in SHARED.items()}
    sections, names, parts = {"Team": schema, **schema["$defs"], **shared}, ["Team"], []
    bases = {kind: name for name, base in SHARED.items() for kind in _kinds_of(base)}
    for name in names:  # It grows as sections are linked to, so they come in the order of their first mention.
        section, base = sections[name], bases.get(name)
        rows = ["| key | value | default | meaning |", "|---|---|---|---|"]
        for key, field in section["properties"].items():
            if base and field == shared[base]["properties"].get(key):
                continue
            default = "required" if key in section.get("required", ()) else _default(field)
            cells = (f"`{key}`", _kind(field, sections, names), default, _about(field))
            rows.append(f"| {' | '.join(cells)} |")
        also = base and f"Also the keys of [{base.lower()}](#{base.lower().replace(' ', '-')})."
        names += [base] if base and base not in names else []
        parts += filter(None, (f"## {name}", _about(section), "\n".join(rows), also))
    return "\n\n".join([PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK, *parts]) + "\n"


def _kinds_of(base):
    return [name for kind in base.__subclasses__() for name in (kind.__name__, *_kinds_of(kind))]


def _kind(field, sections, names):
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        if "properties" not in sections[name]:
            return _kind(sections[name], sections, names)
        names += [] if name in names else [name]
        return f"{'text or ' if 'string' in sections[name]['type'] else ''}[{name}](#{name.lower()})"
    if branches := field.get("anyOf") or field.get("oneOf"):
        kinds = list(dict.fromkeys(_kind(one, sections, names) for one in branches if one.get("type") != "null"))
        return f"{kinds[0]}, or a list" if kinds[1:] == [f"list of {kinds[0]}"] else " or ".join(kinds)
    if "enum" in field or "const" in field:
        return ", ".join(f"`{choice}`" for choice in field.get("enum") or [field["const"]])
    if field.get("items"):
        return f"list of {_kind(field['items'], sections, names)}"
    if isinstance(entry := field.get("additionalProperties"), dict):
        return f"names, each with {_kind(entry, sections, names)}"
    kind = "path" if field.get("format") == "path" else field.get("type", "anything")
    bounds = ", ".join(f"{sign} {field[key]}" for key, sign in BOUNDS.items() if key in field)
    return f"{'list' if kind == 'array' else TYPES.get(kind, kind)} {bounds}".strip()


def _default(field):
    value = field.get("default")
    if value in (None, "", []) or isinstance(value, dict):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _about(field):
    return " ".join(field.get("description", "").split()).replace("|", r"\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
