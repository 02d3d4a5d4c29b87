"""Validation by a JSON Schema that was written for JavaScript's patterns, many of which Python's `re` cannot read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry

from signoff.domain.contracts import Json

_MATCH_SECONDS = 1


def validator(schema: Json) -> Validator:
    """Raises SchemaError if the schema is not valid."""
    kind: Any = validator_for(schema, Draft202012Validator)
    kind.check_schema(schema, format_checker=None)
    # `$schema` would bring the stock validator back at a `$ref` to the root. The default registry would fetch a `$ref`.
    made: Validator = _extended(kind)({key: schema[key] for key in schema if key != "$schema"}, registry=Registry())
    return made


def _matches(pattern: str, text: str) -> bool | None:
    """None if it cannot be told here. The tool's own server then judges."""
    try:
        return bool(regex.search(pattern, text, timeout=_MATCH_SECONDS))
    except (regex.error, TimeoutError):
        return None


@cache
def _extended(kind: Any) -> Any:
    def pattern(_: Any, wanted: str, value: object, schema: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and _matches(wanted, value) is False:
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def by_pattern(judge: Any, parts: Json, value: object, schema: Json) -> Iterator[ValidationError]:
        for wanted, part in parts.items():
            for key, item in value.items() if isinstance(value, dict) else ():
                if _matches(wanted, key):
                    yield from judge.descend(item, part, path=key, schema_path=wanted)

    def others(keyword: str) -> Any:
        def check(judge: Any, part: object, value: object, schema: Json) -> Iterator[ValidationError]:
            patterns, keys = schema.get("patternProperties", ()), value if isinstance(value, dict) else ()
            named = {key: True for key in keys if any(_matches(one, key) is not False for one in patterns)}
            plain = {key: schema[key] for key in schema if key != "patternProperties"}
            plain["properties"] = named | schema.get("properties", {})
            with suppress(re.error):  # of a pattern in a subschema
                yield from kind.VALIDATORS[keyword](judge, part, value, plain)

        return check

    rest = {name: others(name) for name in ("additionalProperties", "unevaluatedProperties") if name in kind.VALIDATORS}
    return extend(kind, {"pattern": pattern, "patternProperties": by_pattern, **rest})  # type: ignore[no-untyped-call]
