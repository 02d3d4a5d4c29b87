"""Conditions in CEL, which can compare and count but cannot run code."""

import difflib
import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

from signoff.compat.cel_engine import engine

_MACRO_VARIABLE = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)")
_TYPES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
_BUILT_IN = {"size", "contains", "startsWith", "endsWith", "matches", "timestamp", "duration", "dyn"}
_BUILT_IN |= {f"get{part}" for part in ("FullYear", "Month", "Date", "DayOfMonth", "DayOfWeek", "DayOfYear")}
_BUILT_IN |= {"getHours", "getMinutes", "getSeconds", *_TYPES}
_STRING = r"""[rR](?:"[^"]*"|'[^']*')|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
# Strings and indexes come first, so that the digits in them are passed over.
_WHOLE_NUMBER = re.compile(rf"{_STRING}|\[\s*\d+\s*\]|(?<![\w.])(?<!\d[eE][+-])(\d{{1,15}})(?![\w.])")
_FAULT = re.compile(r"<input>:\d+:(\d+): (.*?)(?: expecting .*)?$", re.MULTILINE)
_MIXED = "Where a count meets a decimal, convert it: `double(size(args.items)) * 1.5`."


def _latest(results: list[Any], field: str, value: Any) -> list[Any]:
    """The newest result in which `field` is `value`, as a list of one or none, so that `exists` can name it."""
    records = (told["result"] for told in results)
    fitting = [record for record in records if isinstance(record, dict) and field in record and record[field] == value]
    return fitting[-1:]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sum": sum,
    "min": min,
    "max": max,
    "lowerAscii": str.lower,
    "latest": _latest,
}


class Undecided(Exception):
    """The condition is neither true nor false, for example because a field is missing."""


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> tuple[Any, frozenset[str], frozenset[str]]:
    program = engine().compile(expression)
    names = {name for name in program.variables() if name.isidentifier()} - _TYPES
    functions = {name for name in program.functions() if re.fullmatch(r"[A-Za-z]\w*", name)}
    return program, frozenset(names), frozenset(functions)


def problem(expression: str, variables: Collection[str]) -> str | None:
    """Why the expression cannot be used, with the likely fix."""
    try:
        _, names, functions = _compiled(expression)
    except ValueError as error:
        if fault := _FAULT.search(str(error)):
            return f"this is not valid CEL: {fault[2][:200]}, at column {fault[1]}."
        return f"this is not valid CEL: {' '.join(str(error).split())[:300]}"
    for kind, used, known in (
        ("variable", names - set(_MACRO_VARIABLE.findall(expression)), set(variables)),
        ("function", functions, _BUILT_IN | set(FUNCTIONS)),
    ):
        for name in sorted(used - known):
            near = difflib.get_close_matches(name, known, 1)
            fix = f"Did you mean `{near[0]}`?" if near else f"Use one of: {', '.join(sorted(known))}."
            return f"CEL has no {kind} `{name}` here. {fix}"
    return None


def holds(expression: str, fact: Callable[[str], Any], variables: Collection[str]) -> bool:
    """Evaluates a condition. Only the facts that it names are fetched."""
    try:
        program, names, functions = _compiled(expression)
        given = {name: fact(name) for name in names if name in variables}
        given |= {name: FUNCTIONS[name] for name in functions if name in FUNCTIONS}
        try:
            value = program.execute(given)
        except TypeError:
            # CEL will not add 1 to 2.5, and JSON does not say which of the two kinds a number will be.
            widened = _WHOLE_NUMBER.sub(lambda found: f"{found[1]}.0" if found[1] else found[0], expression)
            value = _compiled(widened)[0].execute(_doubles(given))
    except TypeError as error:
        cause = re.split(r"\.\s", str(error))[0][:200]
        raise Undecided(f"its values are of types that do not go together ({cause}). {_MIXED}") from error
    except KeyError as error:
        raise Undecided(f"there is no field {error}") from error
    except Exception as error:
        raise Undecided(str(error)[:300]) from error
    if not isinstance(value, bool):
        raise Undecided("it gives a value that is neither true nor false")
    return value


def constant(expression: str) -> bool:
    """Whether the condition holds whatever the facts are."""
    try:
        return holds(expression, lambda _: None, ())
    except Undecided:
        return False


def _doubles(value: Any) -> Any:
    """With each whole number as a double, where that is exact."""
    if isinstance(value, dict):
        return {key: _doubles(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_doubles(item) for item in value]
    return float(value) if type(value) is int and abs(value) <= 2**53 else value
