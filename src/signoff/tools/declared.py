"""Arguments that come with a JSON Schema and no Python signature, as those of MCP tools do."""

import json
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic_core import from_json
from referencing.exceptions import Unresolvable

from signoff.domain.contracts import Json
from signoff.domain.errors import ToolError
from signoff.tools.base import KEY, closed
from signoff.tools.json_schema import validator


class Declared:
    def __init__(self, schema: Json, bound: Collection[str] = ()) -> None:
        validator(schema)  # before anything is read from it
        self._keyed = KEY in schema.get("properties", {})
        schema = _without(schema, [KEY])
        self._properties: Json = schema["properties"]
        self._required = schema["required"]
        self._validator = validator(schema)
        self._closed = closed(schema)
        self.names = list(self._properties)
        self.schema = _without(schema, bound)

    def validate(self, args: Json) -> Json:
        """Defaults are filled in, so that rules see what will be used."""
        if unknown := [name for name in args if name == KEY or (self._closed and name not in self._properties)]:
            shown = ", ".join(self.schema["properties"]) or "none"
            raise ToolError(f"There is no argument `{unknown[0]}`. The arguments are: {shown}.")
        values = dict(args)
        try:
            for name, part in self._properties.items():
                fits = self._validator.evolve(schema=part).is_valid
                if values.get(name, "") is None and name not in self._required and not fits(None):
                    del values[name]  # Models write null for an argument that they mean to leave out.
                if name in values:
                    values[name] = self.coerced(name, args[name])
                elif isinstance(part, dict) and "default" in part and fits(part["default"]):
                    values[name] = part["default"]
            errors = list(islice(self._validator.iter_errors(values), 5))
            json.dumps(values, allow_nan=False, ensure_ascii=False).encode()
        except Unresolvable as error:
            raise ToolError(f"The tool's schema refers to `{error.ref}`, which is not in it.") from None
        except ValueError:
            raise ToolError("Numbers must be finite, and text must be valid Unicode.") from None
        if errors:
            found = (f"{'.'.join(map(str, e.absolute_path)) or 'The value'}: {e.message[-200:]}." for e in errors)
            raise ToolError(f"The arguments are not valid. {' '.join(found)}")
        return values

    def coerced(self, name: str, value: Any) -> Any:
        fits = self._validator.evolve(schema=self._properties.get(name, True)).is_valid
        return next(filter(fits, _readings(value)), value)

    def keyed(self, args: Json, key: str) -> Json:
        return args | {KEY: key} if self._keyed else args


def _readings(value: Any) -> list[Any]:
    """Models write 1042 for "1042" and the other way round, and the context holds only text."""
    if isinstance(value, str):
        with suppress(ValueError):
            return [value, from_json(value, allow_inf_nan=False)]
    if isinstance(value, list):
        return [value, [str(item) if type(item) in (int, float) else item for item in value]]
    return [value, str(value)] if type(value) in (int, float) else [value]


def _without(schema: Json, names: Collection[str]) -> Json:
    return {key: value for key, value in schema.items() if key != "title"} | {
        "type": "object",
        "properties": {name: part for name, part in schema.get("properties", {}).items() if name not in names},
        "required": [name for name in schema.get("required", ()) if name not in names],
    }
