"""A validated value as the JSON that is approved and a shape, and the way back from those two.

A shape holds what JSON cannot say: which class each part has, and which fields nobody set. So neither direction needs
a validator or a serializer of the user's, and whatever those do cannot come between the card and the call.
"""

import base64
import inspect
import json
import math
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import BaseModel, PydanticUserError, RootModel, Secret, SecretBytes, SecretStr, TypeAdapter

from signoff.domain.contracts import Shape, digest
from signoff.policies.language.text import DEEPEST, clean
from signoff.tools.python import classes
from signoff.tools.python.classes import Classes

_SEQUENCES = (list, tuple, set, frozenset, deque)
_MAPPINGS = (dict, OrderedDict, defaultdict, Counter)
_FACTORIES = {kind.__name__: kind for kind in (int, float, str, bool, list, dict, set, tuple)}
PLAIN = Shape()


class Misfit(ValueError):
    """A value that has no form as JSON, or JSON that does not fit its shape."""


class Shaped(NamedTuple):
    json: Any
    shape: Shape = PLAIN

    def part(self, key: str | int) -> "Shaped":
        return Shaped(self.json[key], self.shape.parts.get(str(key), PLAIN))


def joined(parts: dict[str, Shaped] | list[Shaped], shape: Shape = PLAIN) -> Shaped:
    keyed = parts if isinstance(parts, dict) else {str(place): part for place, part in enumerate(parts)}
    values = {key: part.json for key, part in keyed.items()}
    shapes = {key: part.shape for key, part in keyed.items() if part.shape is not PLAIN and part.shape != PLAIN}
    whole = shape.model_copy(update={"parts": shapes})
    return Shaped(values if isinstance(parts, dict) else list(values.values()), whole)


class Shapes:
    def __init__(self, known: Classes) -> None:
        self._known = known

    def read(self, value: Any, depth: int = 0) -> Shaped:
        kind = type(value)
        if depth > DEEPEST:
            raise Misfit("it is nested too deeply")
        if isinstance(value, float | Decimal) and not math.isfinite(value):
            raise Misfit("numbers must be finite: NaN and infinity are not allowed")
        if isinstance(value, str) and clean(value) != value:
            raise Misfit("text must be valid Unicode")
        if value is None or kind in (bool, int, float, str):
            return Shaped(value)
        if kind not in (list, dict) and kind not in self._known.names:
            raise Misfit(f"it holds a {kind.__name__}, which none of the tool's annotations names")
        shape = Shape(kind="" if kind in (list, dict) else self._known.names[kind])
        if isinstance(value, Enum | RootModel | Secret | SecretStr | SecretBytes):
            inner = self.read(_inner(value), depth + 1)
            shape = shape.model_copy(update={"inner": None if inner.shape == PLAIN else inner.shape})
            return self._with_state(value, Shaped(inner.json, shape))
        if classes.is_record(kind):
            return self._with_state(value, self._read_record(value, shape, depth + 1))
        if kind in _MAPPINGS:
            return self._read_mapping(value, shape, depth + 1)
        if kind in _SEQUENCES or _is_named_tuple(kind):
            items = [self.read(item, depth + 1) for item in value]
            if kind in (set, frozenset):  # The digest of an action must not depend on hashing.
                items.sort(key=lambda item: json.dumps(item.json))
            return joined(items, shape)
        return _read_leaf(value, shape)

    def _read_record(self, record: Any, shape: Shape, depth: int) -> Shaped:
        parts, unset, empty = {}, [], []
        for key, slot in classes.slots(type(record)).items():
            if not hasattr(record, slot.attribute):  # a dataclass's `init=False` field that nothing has filled in
                continue
            value = getattr(record, slot.attribute)
            given = not isinstance(record, BaseModel) or slot.attribute in record.model_fields_set
            if not given and value is None:  # On a card, it would read as an order to erase.
                empty.append(key)
                continue
            try:
                parts[key] = self.read(value, depth)
                unset += [] if given else [key]
            except Misfit:
                if not slot.default or (given and (isinstance(record, BaseModel) or not _is_default(value, slot))):
                    raise
        for key, value in classes.extras(record).items():
            if key in parts or key in empty:
                raise Misfit(f"it has `{key}` twice")
            parts[key] = self.read(value, depth)
        return joined(parts, shape.model_copy(update={"unset": tuple(unset), "empty": tuple(empty)}))

    def _read_mapping(self, value: Any, shape: Shape, depth: int) -> Shaped:
        parts, keys = {}, {}
        for key, item in value.items():
            read = self.read(key, depth)
            text = read.json if isinstance(read.json, str) else json.dumps(read.json)
            if text in parts:
                raise Misfit(f"it has the key `{text}` twice")
            parts[text] = self.read(item, depth)
            if type(key) is not str:
                keys[text] = read.shape.model_copy(update={"quoted": not isinstance(read.json, str)})
        detail = getattr(getattr(value, "default_factory", None), "__name__", "")
        return joined(parts, shape.model_copy(update={"keys": keys, "detail": detail}))

    def _with_state(self, record: Any, read: Shaped) -> Shaped:
        """Private state is on no card and may be a secret, so it is not stored. This finds what makes it again."""
        if isinstance(record, Enum) or not classes.is_record(type(record)) or not (state := classes.hidden(record)):
            return read
        for way in ("post_init", "", "validation"):
            shape = read.shape.model_copy(update={"detail": way})
            with suppress(Exception):
                one, other = (classes.hidden(self.build(read.json, shape)) for _ in range(2))
                # What differs each time, such as a lock or a client, cannot be expected to be equal.
                if all(one[name] == value or one[name] != other[name] for name, value in state.items()):
                    return Shaped(read.json, shape)
        names = ", ".join(state)
        raise Misfit(f"{type(record).__name__} keeps {names}, which its fields do not determine. Make that a field")

    def build(self, value: Any, shape: Shape) -> Any:
        kind: Any = self._known.named.get(shape.kind) if shape.kind else type(value)
        whole = Shaped(value, shape)
        if kind is None:
            raise Misfit(f"the tool no longer has the class {shape.kind}")
        if issubclass(kind, Enum | Secret | SecretStr | SecretBytes):
            return kind(self.build(value, shape.inner or PLAIN))
        if classes.is_record(kind):
            return self._restored(self._build_record(kind, whole), whole)
        if kind in _MAPPINGS:
            items = {self._build_key(key, shape): self.build(*whole.part(key)) for key in value}
            return defaultdict(_FACTORIES.get(shape.detail), items) if kind is defaultdict else kind(items)
        if kind in _SEQUENCES or _is_named_tuple(kind):
            parts = [self.build(*whole.part(place)) for place in range(len(value))]
            return kind._make(parts) if _is_named_tuple(kind) else kind(parts)
        return _build_leaf(kind, value, shape.detail) if shape.kind else value

    def _build_key(self, key: str, mapping: Shape) -> Any:
        shape = mapping.keys.get(key, PLAIN)
        return self.build(json.loads(key) if shape.quoted else key, shape)

    def _build_record(self, kind: Any, whole: Shaped) -> Any:
        value, shape = whole
        if issubclass(kind, RootModel):
            return classes.assembled(kind, {"root": self.build(value, shape.inner or PLAIN)}, {}, {"root"})
        slots, fields = classes.slots(kind), dict[str, Any]()
        for key, slot in slots.items():
            if key in value or key in shape.empty:
                fields[slot.attribute] = self.build(*whole.part(key)) if key in value else None
            elif slot.default:
                fields[slot.attribute] = slot.default()
            elif issubclass(kind, BaseModel) or slot.attribute in inspect.signature(kind).parameters:
                raise Misfit(f"{kind.__name__} needs `{key}`")
        extra = {key: self.build(*whole.part(key)) for key in value if key not in slots}
        if extra and not classes.takes_extras(kind):
            raise Misfit(f"{kind.__name__} has no field `{next(iter(extra))}`")
        given = {slots[key].attribute if key in slots else key for key in value if key not in shape.unset}
        return classes.assembled(kind, fields, extra, given)

    def _restored(self, record: Any, whole: Shaped) -> Any:
        """The class's own code runs on a spare, which gives up its private state only if its fields are unchanged."""
        if not whole.shape.detail:
            return record
        kind: Any = type(record)
        if whole.shape.detail == "validation":
            spare = _adapter(kind).validate_json(json.dumps(whole.json), by_name=True)
        else:
            spare = self._build_record(kind, whole)
            spare.model_post_init(None) if isinstance(spare, BaseModel) else spare.__post_init__()
        if digest(self._read_record(spare, PLAIN, 0).json) != digest(self._read_record(record, PLAIN, 0).json):
            raise Misfit(f"{kind.__name__} cannot make its private state without changing its fields")
        classes.adopt(record, classes.hidden(spare))
        return record


def _inner(value: Any) -> object:
    if isinstance(value, Enum):
        return value.value
    return value.root if isinstance(value, RootModel) else value.get_secret_value()


def _is_default(value: object, slot: classes.Slot) -> bool:
    """Of a value that JSON cannot carry. One such as a lock is another each time."""
    one, other = (slot.default() if slot.default else None for _ in range(2))
    return bool(one == value or (one != other and type(one) is type(value)))


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_make")


def _read_leaf(value: Any, shape: Shape) -> Shaped:
    kind: Any = type(value)
    form: Any
    detail = ""
    if kind is Decimal:  # A number where that is exact, for rules to compare.
        form, detail = float(value) if Decimal(str(float(value))) == value else str(value), str(value)
    elif kind in (bytes, bytearray):
        form = value.decode(errors="replace")
        if clean(form).encode() != value:
            form, detail = base64.b64encode(value).decode(), "base64"
    elif base := _base(kind):
        form = str.__str__(value) if base is str else base(value)
        detail = "text" if getattr(value, "__dict__", None) else ""  # Only its own `__init__` makes its attributes.
    else:
        try:
            form = _adapter(kind).dump_python(value, mode="json")
        except (PydanticUserError, ValueError):
            form, detail = str(value), "text"
        if isinstance(value, datetime) and isinstance(value.tzinfo, ZoneInfo):
            detail = value.tzinfo.key
    with suppress(Exception):
        if type(again := _build_leaf(kind, form, detail)) is kind and again == value and _state(again) == _state(value):
            return Shaped(form, shape.model_copy(update={"detail": detail}))
    raise Misfit(f"it holds a {kind.__name__}, which cannot be written as JSON and read back the same")


def _build_leaf(kind: Any, value: Any, detail: str) -> Any:
    if kind is Decimal:
        number = _adapter(Decimal).validate_python(value)
        return Decimal(detail) if detail and Decimal(detail) == number else number  # with its trailing zeros
    if kind in (bytes, bytearray):
        return kind(base64.b64decode(value, validate=True) if detail else value.encode())
    if detail == "text":
        return kind(value)
    if base := _base(kind):
        return base.__new__(kind, value)
    built = _adapter(kind).validate_json(json.dumps(value))
    zoned = built.astimezone(ZoneInfo(detail)) if detail and built.tzinfo else built
    return zoned if detail and zoned.utcoffset() == built.utcoffset() else built


def _state(value: Any) -> object:
    return getattr(value, "__dict__", None) if _base(type(value)) else None


def _base(kind: type) -> Any:
    return next((base for base in (str, int, float) if issubclass(kind, base)), None)


@lru_cache(maxsize=256)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def same(one: object, other: object) -> bool:
    """Unlike `==`, it tells `true` from 1."""
    return digest(one) == digest(other)
