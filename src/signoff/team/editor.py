"""The team file's JSON Schema, widened to take what the loader takes, so that an editor flags no valid file."""

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from signoff.domain.contracts import Json
from signoff.team.schema import Team

_VARIABLE = r"\$\{"
_NUMBER = r"^\s*[-+]?[0-9_.]+([eE][-+]?[0-9]+)?\s*$"
_WORDS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_BOOLEAN = "^({})$".format("|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in _WORDS))


class WithShorthands(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> Json:
        """Pydantic cannot see that a validator lets one word stand for a whole section, so this tries one."""
        described = super().model_schema(schema)
        try:
            schema["cls"].model_validate("word")
        except ValidationError as error:
            if error.errors()[0]["type"] == "model_type":
                return described
        return described | {"type": ["object", "string"]}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema() -> Json:
    schema = _widened(Team.model_json_schema(schema_generator=WithShorthands))
    for key, section in schema["properties"].items():
        if key not in schema["required"]:  # Its entries may all be commented out.
            about = {word: section.pop(word) for word in ("description", "default") if word in section}
            schema["properties"][key] = {**about, "anyOf": [section, {"type": "null"}]}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema, "title": "A Signoff team"}


def _widened(given: Json) -> Json:
    # Widened branches overlap, and `path` is a format that only Pydantic knows.
    schema = {"anyOf" if key == "oneOf" else key: value for key, value in given.items() if key != "format"}
    for key, value in schema.items():
        if key in ("properties", "patternProperties", "$defs"):
            schema[key] = {name: _widened(part) for name, part in value.items()}
        elif key == "anyOf":
            schema[key] = [_widened(part) for part in value]
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            schema[key] = _widened(value)
    if "enum" in schema or "const" in schema:
        choices = {key: schema.pop(key) for key in ("enum", "const", "type") if key in schema}
        return schema | {"anyOf": [choices, {"type": "string", "pattern": _VARIABLE}]}
    match schema.get("type"):
        case "string":
            pattern = {"pattern": f"{schema['pattern']}|{_VARIABLE}"} if "pattern" in schema else {}
            return schema | {"type": ["string", "number"], **pattern}
        case "integer" | "number" as kind:
            return schema | {"type": [kind, "string"], "pattern": f"{_NUMBER}|{_VARIABLE}"}
        case "boolean":
            spelled = {"type": "string", "pattern": f"{_BOOLEAN}|{_VARIABLE}"}
            either = [{"enum": [True, False, 0, 1]}, spelled]
            return schema | {"type": ["boolean", "string", "integer"], "anyOf": either}
    return schema
