"""The classes that a tool's arguments may have, by names that hold in any process, and how their fields are reached."""

import dataclasses
import datetime
import decimal
import fractions
import inspect
import ipaddress
import pathlib
import re
import sys
import uuid
import zoneinfo
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import pydantic
from pydantic import AliasChoices, AliasPath, BaseModel
from pydantic.fields import FieldInfo

_COMMON: tuple[type, ...] = (
    *(tuple, set, frozenset, deque, OrderedDict, defaultdict, Counter, bytes, bytearray, complex),
    *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, zoneinfo.ZoneInfo),
    *(decimal.Decimal, fractions.Fraction, uuid.UUID, re.Pattern, type(pathlib.Path()), type(pathlib.PurePath())),
    *(ipaddress.IPv4Address, ipaddress.IPv4Network, ipaddress.IPv4Interface),
    *(ipaddress.IPv6Address, ipaddress.IPv6Network, ipaddress.IPv6Interface),
    *(pydantic.SecretStr, pydantic.SecretBytes, pydantic.AnyUrl),
)


class Classes:
    """A closed list, so that a name in the ledger can never have anything imported or called that the tool has not."""

    def __init__(self, model: type[BaseModel], module: str) -> None:
        found: dict[type, None] = dict.fromkeys(_COMMON)
        _gather([model, *_in_schema(model.__pydantic_core_schema__)], found)
        # A validator may give another class than the annotation names, such as a subclass or an enum.
        for name in dict.fromkeys([module, *(kind.__module__ for kind in found if is_record(kind))]):
            near = [kind for kind in getattr(sys.modules.get(name), "__dict__", {}).values() if inspect.isclass(kind)]
            _gather([kind for kind in near if is_record(kind) or issubclass(kind, Enum)], found)
        self.named: dict[str, type] = {}
        for kind in found:
            name = kind.__qualname__
            while name in self.named:
                name += "'"
            self.named[name] = kind
        self.names = {kind: name for name, kind in self.named.items()}


def _in_schema(schema: object) -> Iterator[object]:
    """Pydantic has resolved the forward references that `get_type_hints` cannot."""
    if isinstance(schema, dict):
        yield schema.get("cls")
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list | tuple) else ():
        yield from _in_schema(part)


def _gather(annotations: Iterable[Any], found: dict[type, None], aliases: tuple[object, ...] = ()) -> None:
    for one in annotations:
        if get_origin(one):
            _gather([get_origin(one), *get_args(one)], found, aliases)
        elif isinstance(one, Enum):
            found[type(one)] = None
        elif not inspect.isclass(one):
            if one not in aliases and (meant := getattr(one, "__value__", getattr(one, "__supertype__", None))):
                _gather([meant], found, (*aliases, one))
        elif one not in found:
            found[one] = None
            if issubclass(one, BaseModel):
                _gather([field.annotation for field in _infos(one).values()], found)
            elif dataclasses.is_dataclass(one) or issubclass(one, dict | tuple):
                with suppress(Exception):
                    _gather(get_type_hints(one).values(), found)


class Slot(NamedTuple):
    attribute: str
    default: Callable[[], object] | None


def is_record(kind: type) -> bool:
    return issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)


def slots(kind: Any) -> dict[str, Slot]:
    """The fields of a model or a dataclass, each under the key by which it is given."""
    infos, config = _infos(kind), getattr(kind, "model_config", getattr(kind, "__pydantic_config__", {}))
    if not issubclass(kind, BaseModel):
        infos = {field.name: infos.get(field.name) or _info(field) for field in dataclasses.fields(kind)}
    return {
        key_of(name, info, config): Slot(name, None if info.is_required() else partial(default_of, info))
        for name, info in infos.items()
    }


def default_of(info: FieldInfo, earlier: dict[str, Any] | None = None) -> Any:
    """As in a validated model, only what is unhashable is copied: a sentinel or a connection must stay itself."""
    if not info.default_factory and isinstance(info.default, Hashable):
        return info.default
    return info.get_default(call_default_factory=True, validated_data=earlier)


def _infos(kind: type) -> dict[str, FieldInfo]:
    return dict(getattr(kind, "__pydantic_fields__", {}))


def _info(field: "dataclasses.Field[Any]") -> FieldInfo:
    return FieldInfo.from_annotated_attribute(object, field)


def key_of(name: str, info: FieldInfo, config: Any) -> str:
    """The key under which it is dumped if it is also read there, and otherwise the one that its schema shows."""
    alias = info.validation_alias if config.get("validate_by_alias", True) else None
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    paths = [one.path if isinstance(one, AliasPath) else [one] for one in choices if one]
    keys = [str(path[0]) for path in paths if len(path) == 1]
    if not keys or config.get("validate_by_name") or config.get("populate_by_name"):
        keys.append(name)
    return dumped if (dumped := info.serialization_alias or name) in keys else keys[0]


def extras(record: object) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        return record.model_extra or {}
    return _undeclared(record) if takes_extras(type(record)) else {}


def takes_extras(kind: type) -> bool:
    config = getattr(kind, "model_config", getattr(kind, "__pydantic_config__", {}))
    return bool(config.get("extra") == "allow")


def hidden(record: object) -> dict[str, Any]:
    """What it holds besides its fields, such as private attributes."""
    private = getattr(record, "__pydantic_private__", None) or {}
    return {name: value for name, value in (_undeclared(record) | private).items() if name not in extras(record)}


def _undeclared(record: object) -> dict[str, Any]:
    declared = {slot.attribute for slot in slots(type(record)).values()}
    return {
        name: value
        for name, value in getattr(record, "__dict__", {}).items()
        if name not in declared and not isinstance(getattr(type(record), name, None), cached_property)
    }


def assembled(kind: Any, fields: dict[str, Any], extra: dict[str, Any], given: set[str]) -> Any:
    """An instance made without any of its class's code. `model_construct` would call `model_post_init`."""
    record, state = object.__new__(kind), fields | extra
    if issubclass(kind, BaseModel):
        declared = kind.__private_attributes__
        private = {name: _default(one) for name, one in declared.items() if _has_default(one)}
        state = {
            "__dict__": fields,
            "__pydantic_fields_set__": given,
            "__pydantic_extra__": extra if takes_extras(kind) else None,
            "__pydantic_private__": private if declared else None,
        }
    for name, value in state.items():
        object.__setattr__(record, name, value)
    return record


def _has_default(private: Any) -> bool:
    return private.default_factory is not None or private.default is not FieldInfo().default


def _default(private: Any) -> object:
    return private.default_factory() if private.default_factory else private.get_default()


def adopt(record: object, state: dict[str, Any]) -> None:
    """Gives a record what `hidden` found in another."""
    for name, value in state.items():
        if isinstance(record, BaseModel) and name in record.__private_attributes__:
            setattr(record, name, value)
        else:
            object.__setattr__(record, name, value)
