"""The form in which a person edits a call, made from the tool's schema, and how what they type is read."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from signoff.domain.contracts import Json
from signoff.policies.language import amounts

Kind = Literal["text", "number", "integer", "boolean", "json"]
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_MINOR_UNITS = re.compile(r"(?i)(?<![a-z])(cents?|pence|pennies|minor|smallest)\b")


class Unreadable(ValueError):
    """Its message names the field and what to write."""


class Field(NamedTuple):
    name: str
    """With dots, if it is inside another argument."""
    kind: Kind
    text: str
    """Its value. As text, because a browser would round a long number."""
    about: str
    choices: list[str]
    optional: bool
    """Left empty, it is null."""
    textual: bool
    """The tool takes text here too, as it does for a decimal."""


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def fields(schema: Json, args: Json) -> list[Field]:
    """What code binds is not in a tool's schema, and so not in its form."""
    named = schema.get("properties", {})
    return [one for name, part in named.items() for one in _fields(name, part, args.get(name), schema)]


def _fields(name: str, part: Any, value: Any, root: Json) -> Iterator[Field]:
    options = list(_options(part, root))
    inner = _inner(options)
    if isinstance(value, dict) and value and value.keys() <= inner.keys() and "." not in "".join(value):
        for key, item in value.items():
            yield from _fields(f"{name}.{key}", inner[key], item, root)
    else:
        yield _field(name, options, value)


def _field(name: str, options: list[Json], value: Any) -> Field:
    listed = [one for option in options for one in option.get("enum", [option["const"]] if "const" in option else ())]
    types = {kind for option in options for kind in _as_list(option.get("type", []))}
    types = types or {_TYPES.get(type(one), "null") for one in listed or [value]}
    real = types - {"null"}
    kind: Kind = "json"
    if isinstance(value, dict | list):
        pass
    elif real in ({"number"}, {"number", "integer"}) or (real == {"number", "string"} and _numeric(value)):
        kind = "number"
    elif real in ({"integer"}, {"boolean"}):
        kind = "integer" if "integer" in real else "boolean"
    elif "string" in real or isinstance(value, str):
        kind = "text"
    closed = all("enum" in one or "const" in one or one.get("type") in (None, "null") for one in options)
    choices = ["true", "false"] if kind == "boolean" else [shown(one) for one in listed if closed and one is not None]
    about = next((str(option["description"]) for option in options if "description" in option), "")
    text = "" if value is None else shown(value)
    return Field(name, kind, text, about, choices, "null" in types or value is None, "string" in types)


def _options(part: Any, root: Json, depth: int = 0) -> Iterator[Json]:
    """A part of a schema, with all that it refers to or chooses among."""
    if not isinstance(part, dict) or depth > 8:
        return
    yield part
    others = [other for keyword in ("anyOf", "oneOf", "allOf") for other in part.get(keyword, ())]
    if isinstance(ref := part.get("$ref"), str) and ref.startswith("#"):
        target: Any = root
        for step in ref.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        others.append(target)
    for other in others:
        yield from _options(other, root, depth + 1)


def _inner(options: list[Json]) -> Json:
    return {key: part for option in options for key, part in option.get("properties", {}).items()}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _numeric(value: Any) -> bool:
    return not isinstance(value, str) or bool(re.fullmatch(r"-?\d+(\.\d+)?", value))


def read(changes: Json, schema: Json, args: Json, language: str) -> Json:
    """The changed arguments, each whole. Text is read by its field, and anything else is left for the tool to judge."""
    form, named = {field.name: field for field in fields(schema, args)}, schema.get("properties", {})
    currencies = [changes.get(name, field.text) for name, field in form.items() if "currency" in name.casefold()]
    currency = next((str(one).upper() for one in currencies if amounts.is_currency(one)), "")
    found: Json = {}
    for name, given in changes.items():
        whole = _field(name, list(_options(named[name], schema)), args.get(name)) if name in named else None
        field, path = whole or form.get(name), [name] if whole or name not in form else name.split(".")
        if field and isinstance(given, str) and given == field.text and (given or path[0] in args):
            if whole and name in args:  # A client may send every argument back, as text.
                found[name] = args[name]
        else:
            value = _value(field, given, language, currency) if field and isinstance(given, str) else given
            found[path[0]] = _put((args | found).get(path[0]), path[1:], value)
    return found


def _put(within: Any, path: list[str], value: Any) -> Any:
    inner = within if isinstance(within, dict) else {}
    return inner | {path[0]: _put(inner.get(path[0]), path[1:], value)} if path else value


def _value(field: Field, text: str, language: str, currency: str) -> Any:
    if field.kind == "text" and (text or not field.choices):
        return text
    if field.optional and text.strip() in ("", "null"):
        return None
    if field.kind in ("number", "integer"):
        return _number(field, text, language, currency)
    if field.kind == "boolean":
        return _TRUTHS.get(text.strip().casefold(), text)
    with suppress(ValueError, RecursionError):
        json.dumps(value := json.loads(text), allow_nan=False)
        return value
    if text.lstrip().startswith(("[", "{")):
        raise Unreadable(f"{field.name} is not valid JSON. Check its quotes, commas and brackets")
    return text


def _number(field: Field, text: str, language: str, currency: str) -> Any:
    try:
        value, currencies = amounts.read(text, language)
    except amounts.Ambiguous as error:
        raise Unreadable(f"{field.name}: {error}") from None
    except ValueError:
        raise Unreadable(f"Write {field.name} as a number, like 25{' or 25.50' * (field.kind == 'number')}") from None
    if currencies and currency and currency not in currencies:
        raise Unreadable(f"{field.name} is in {currency}, and {text.strip()} is not. Write it in {currency}")
    if currencies and _MINOR_UNITS.search(f"{field.name} {field.about}".replace("Cents", " cents")):
        raise Unreadable(f"{field.name} seems to count cents. Write it without a currency, as the card shows it")
    if field.textual:
        return f"{value:f}"
    if value == value.to_integral_value() and (field.kind == "integer" or "." not in f"{value:f}"):
        return int(value)
    if field.kind == "integer":
        raise Unreadable(f"Write {field.name} as a whole number")
    return float(value)
