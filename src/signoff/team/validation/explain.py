"""Pydantic's errors in a person's words. All that it knows of the keys comes from the model's JSON Schema."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from signoff.domain.contracts import Json
from signoff.team.problems import Place, Problems, closest, suggest

Kind = TypeVar("Kind", bound=BaseModel)
_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping of keys to values",
}
_TYPE_FIXES = {
    "text": "Give one value, in quotes.",
    "a whole number": "Write digits only.",
    "a number": "Write it like 0.5, with no unit.",
    "true or false": "Write one of the two.",
    "a list": "Start each entry with `- `.",
    "a mapping of keys to values": "Write each entry as `key: value`, with no `- `.",
}
_PATTERNS = {
    "^https?://": "Start it with http:// or https://.",
    r"^context\.": "Write it as `context.KEY`.",
    "^[A-Za-z]{2,3}": "Write a language's code, such as `de`.",
    "^[^:]+:": "Write it as `module:name`.",
}


def validated(kind: type[Kind], data: Json, base: Path, problems: Problems, under: Place = ()) -> Kind | None:
    """The data as a `kind` whose paths start at `base`, or None with the reasons among the problems."""
    try:
        return kind.model_validate(data, context={"base": base})
    except ValidationError as error:
        for place, message in _explain(error, data, _Shape(kind.model_json_schema(), data, typed=problems.typed)):
            problems.add((*under, *place), message)
        return None


def _explain(error: ValidationError, data: Json, shape: "_Shape") -> Iterator[tuple[Place, str]]:
    errors: dict[Place, list[ErrorDetails]] = defaultdict(list)
    for details in error.errors():
        errors[_place(details, data)].append(details)
    # Each branch of a union complains. The one that got furthest into the value is the one that was meant.
    parents = {place[:end] for place in errors for end in range(len(place))}
    meant = {
        (*place[:-1], closest(str(place[-1]), shape.keys(place[:-1])))
        for place, found in errors.items()
        if found[0]["type"] == "extra_forbidden"
    }
    for place, found in errors.items():
        if place not in parents and not (found[0]["type"] == "missing" and place in meant):
            yield place, _sentence(found[0], place, shape)


def _place(details: ErrorDetails, data: Any) -> Place:
    """The error's location without the labels that Pydantic adds for the branches of unions."""
    place: list[str | int] = []
    path = details["loc"][:-1] if details["type"] == "missing" else details["loc"]
    for part in path:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            place.append(part)
            data = data[part]  # type: ignore[index]
    return (*place, *details["loc"][len(path) :])


def _sentence(details: ErrorDetails, place: Place, shape: "_Shape") -> str:
    kind, value = details["type"], details["input"]
    key = next((part for part in reversed(place) if isinstance(part, str)), "the team")
    name = f"An entry of `{key}`" if place and isinstance(place[-1], int) else f"`{key}`"
    about = shape.description(place)
    if kind == "extra_forbidden":
        known = shape.keys(place[:-1])
        if place[:-1] and key not in known and any(key in shape.keys(place[:end]) for end in range(len(place) - 1)):
            return f"`{key}` does not belong at this level. {'Indent it less' if shape.typed else 'Move it out'}."
        return f"`{key}` is not a known key here. {suggest(key, known)}"
    if kind == "missing":
        return f"`{key}` is missing. Add it. {about}".strip()
    if kind == "union_tag_not_found":
        kinds = [option["required"][0] for option in shape.at(place) if option.get("required")]
        given = [word for word in value if closest(word, kinds)] if isinstance(value, dict) else []
        fix = suggest(given[0], kinds) if given else f"Write it as `KIND: VALUE`, with one of: {', '.join(kinds)}."
        return f"{name} is of no known kind. {fix}"
    if kind in ("literal_error", "enum") and isinstance(value, str):
        return f"{name} cannot be `{value}`. {suggest(value, shape.choices(place))}"
    if kind == "string_pattern_mismatch":  # The value is not shown: this is where keys get pasted.
        pattern = details["ctx"]["pattern"]
        fix = next((fix for start, fix in _PATTERNS.items() if pattern.startswith(start)), about)
        return f"{name} is not in the right form. {fix or f'Make it match {pattern}.'}"
    if value is None or (kind.endswith("too_short") and not value):
        return f"{name} is empty. Give it a value. {about}".strip()
    if kind.endswith(("_type", "_parsing")) and (types := shape.types(place)):
        keys = shape.keys(place)
        fix = f"Its keys are: {', '.join(keys)}." if keys else _TYPE_FIXES[types[0]] if shape.typed else about
        return f"{name} must be {' or '.join(types)}. {fix}".strip()
    message = details["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    about = "" if kind == "value_error" else about  # A validator of our own names its fix.
    return f"{name} is not valid: {message}. {about}".strip() if place else f"{message}."


class _Shape:
    """What the schema allows at a place in the data."""

    def __init__(self, schema: Json, data: Json, *, typed: bool) -> None:
        self._schema, self._data, self.typed = schema, data, typed

    def at(self, place: Place) -> list[Json]:
        options, value = [self._schema], self._data
        for part in place:
            children = (
                option.get("items")
                if isinstance(part, int)
                else option.get("properties", {}).get(part, option.get("additionalProperties"))
                for option in options
            )
            options = [option for child in children if isinstance(child, dict) for option in self._options(child)]
            try:
                value = value[part]  # type: ignore[index]
            except (LookupError, TypeError):
                value = {}
            if isinstance(value, dict):
                options = [option for option in options if value.keys() & option.get("required", ())] or options
        return options

    def _options(self, schema: Json) -> Iterator[Json]:
        yield schema
        if "$ref" in schema:
            yield from self._options(self._schema["$defs"][schema["$ref"].rpartition("/")[2]])
        for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
            yield from self._options(branch)

    def keys(self, place: Place) -> list[str]:
        return list(dict.fromkeys(key for option in self.at(place) for key in option.get("properties", ())))

    def types(self, place: Place) -> list[str]:
        return list(dict.fromkeys(_TYPES[option["type"]] for option in self.at(place) if option.get("type") in _TYPES))

    def choices(self, place: Place) -> list[str]:
        options = [*self.at(place), *self.at((*place, 0))]  # One word may stand for a list of one.
        values = (value for option in options for value in option.get("enum", [option.get("const")]))
        return list(dict.fromkeys(str(value) for value in values if value is not None))

    def description(self, place: Place) -> str:
        return next((str(option["description"]) for option in self.at(place) if "description" in option), "")
