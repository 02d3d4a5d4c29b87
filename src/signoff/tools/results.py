"""What a tool returned, as the text that a worker reads, within the limit on its size."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from types import SimpleNamespace
from typing import Any

from pydantic_core import from_json, to_json

from signoff.domain.contracts import Rank, Source, ToolResult
from signoff.policies.language.text import DEEPEST

MAX_BYTES = 4_000_000
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class TooLarge(Exception):
    """The tool has run to its end, and its result is not kept."""

    def __init__(self) -> None:
        super().__init__(f"over the limit of {MAX_BYTES // 1_000_000} MB for a tool's result")


def require_small(text: str | bytes) -> None:
    if len(text) > MAX_BYTES or (isinstance(text, str) and len(text.encode(errors="replace")) > MAX_BYTES):
        raise TooLarge


def as_result(name: str, value: object, rank: Rank) -> ToolResult:
    """Takes any value that is not too large: the effect has happened by now, whatever the function returned."""
    data: Any
    if isinstance(value, str | bytes):
        require_small(value)
    if isinstance(value, str):
        text = value.encode(errors="replace").decode()
    else:
        require_small(written := encoded(value))
        data = json.loads(written)
        text = data if isinstance(value, bytes) and data == repr(value) else json.dumps(data, ensure_ascii=False)
    try:
        data = from_json(text, allow_inf_nan=False)
    except ValueError:
        data = text
    return ToolResult(text=text, data=data, sources=(Source(ref=name, text=text, rank=rank),))


def encoded(value: object, around: tuple[int, ...] = ()) -> bytes:
    """As JSON. A part that has no such form spoils only itself."""
    if id(value) in around or len(around) > DEEPEST:
        return b'"[...]"'
    try:
        return to_json(value, fallback=_values, inf_nan_mode="null")
    except Exception:
        around = (*around, id(value))
    with suppress(Exception):
        parts = value if isinstance(value, str | bytes | bytearray) else _values(value)
        if isinstance(parts, dict):
            pairs = (encoded(_words(key)) + b":" + encoded(item, around) for key, item in parts.items())
            return b"{" + b",".join(pairs) + b"}"
        if isinstance(parts, list):
            return b"[" + b",".join(encoded(item, around) for item in parts) + b"]"
    return to_json(_words(value))


def _values(value: Any) -> object:
    """By what an object can do, so that none of the libraries that make such objects has to be imported."""
    kind: Any = type(value)
    if hasattr(kind, "notna") and hasattr(kind, "to_dict"):
        return _pandas(value)
    for method in ("to_dicts", "to_pylist", "tolist", "_asdict", "to_dict", "as_dict"):
        if callable(getattr(kind, method, None)):
            with suppress(Exception):
                return getattr(value, method)()
    if isinstance(value, Mapping) or (hasattr(kind, "keys") and hasattr(kind, "__getitem__")):
        return {key: value[key] for key in list(value.keys())}
    if hasattr(value, "status_code") and isinstance(getattr(value, "text", None), str):
        return {"status_code": value.status_code, "text": value.text}
    worded = kind.__str__ is not object.__str__
    if isinstance(value, Iterable) and not hasattr(value, "model_fields_set") and (not worded or _cut(value)):
        return list(islice(value, MAX_BYTES // 2 + 1))  # Any more would be too large, whatever they are.
    # A class that says how it reads may be keeping a secret out of sight.
    silent = (not worded and kind.__repr__ is object.__repr__) or isinstance(value, SimpleNamespace)
    if silent or hasattr(value, "model_fields_set") or hasattr(kind, "__dataclass_fields__"):
        slots = (name for base in kind.__mro__ for name in getattr(base, "__slots__", ()))
        names = [name for name in (*getattr(value, "__dict__", ()), *slots) if not name.startswith("_")]
        if fields := {name: getattr(value, name) for name in names if hasattr(value, name) and _shown(kind, name)}:
            return fields
    return _words(value)


def _shown(kind: type, name: str) -> bool:
    return not getattr(getattr(kind, "__pydantic_fields__", {}).get(name), "exclude", False)


def _cut(value: object) -> bool:
    return any(mark in _words(value) for mark in ("...", "…"))


def _pandas(table: Any) -> object:
    """An index is data, unless it only numbers the rows."""
    numbered = not any(table.index.names) and table.index.dtype.kind in "iu"
    if not hasattr(table, "columns"):
        items = table.astype(object).where(table.notna(), None)
        return items.tolist() if numbered else items.to_dict() if table.index.is_unique else list(items.items())
    table = table if numbered else table.reset_index(allow_duplicates=True)
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in table.columns]
    if len(set(names)) < len(names):
        return {"columns": names, "rows": rows}
    return [dict(zip(names, row, strict=True)) for row in rows]


def _words(value: object) -> str:
    try:
        text = value if isinstance(value, str) else _ADDRESS.sub("", str(value))
    except Exception:
        text = f"<{type(value).__name__}>"
    return text.encode(errors="replace").decode()
