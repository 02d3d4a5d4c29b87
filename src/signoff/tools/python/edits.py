"""An edit is in the card's terms: its values are kept as they are written, and validation only says their types."""

from contextlib import suppress
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from signoff.tools.python.shapes import Misfit, Shaped, joined, same

_COERCE: dict[type, TypeAdapter[Any]] = {
    kind: TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True)) for kind in (bool, int, float, str)
}


def overlaid(written: Any, like: Shaped, was: Shaped | None, at: str = "") -> Shaped:
    """The `written` values with the types of `like`. What is as it `was` keeps its own, and stays unset if it was."""
    if was and same(written, was.json):
        return was
    if isinstance(written, dict) and isinstance(like.json, dict):
        return _fields(written, like, was, at)
    if isinstance(written, list) and isinstance(like.json, list) and (like.json or not written):
        return _items(written, like, was, at)
    if written is None:
        if like.json is None or like == was:
            return Shaped(None)
    elif like.shape.kind and not isinstance(like.json, dict | list) and not like.shape.inner:
        with suppress(ValidationError, KeyError):  # so that "2" is the member 2 of an enum
            return Shaped(_COERCE[type(like.json)].validate_python(written), like.shape)
        return Shaped(written, like.shape)  # Its class will refuse what it cannot read.
    elif type(like.json) in _COERCE:
        with suppress(ValidationError):
            return Shaped(_COERCE[type(like.json)].validate_python(written), like.shape)
    raise Misfit(f"`{at}` is not written in the form in which the approval shows it")


def _fields(written: dict[str, Any], like: Shaped, was: Shaped | None, at: str) -> Shaped:
    before = was if was and isinstance(was.json, dict) and was.shape.kind == like.shape.kind else Shaped({})
    parts = {key: like.part(key) for key in like.json if key in like.shape.unset}
    keys = dict(like.shape.keys)
    for key, value in written.items():
        inner = f"{at}.{key}".lstrip(".")
        if key in like.json:
            model = like.part(key)
        elif value is None and key in like.shape.empty:
            model = Shaped(None)
        elif like == was and like.json and (keys or not like.shape.kind):  # A mapping's new entry is like its others.
            other = next(iter(like.json))
            model, keys = like.part(other), keys | ({key: keys[other]} if other in keys else {})
        else:
            raise Misfit(f"the tool does not take `{inner}` under that name")
        parts[key] = overlaid(value, model, before.part(key) if key in before.json else None, inner)
    kept = [key for key in before.shape.unset if key in parts and parts[key] == before.part(key)]
    unset = tuple(key for key in parts if key in kept or key not in written)
    empty = tuple(key for key in like.shape.empty if key not in parts)
    return joined(parts, like.shape.model_copy(update={"unset": unset, "empty": empty, "keys": keys}))


def _items(written: list[Any], like: Shaped, was: Shaped | None, at: str) -> Shaped:
    before = [was.part(place) for place in range(len(was.json))] if was and isinstance(was.json, list) else []
    items = []
    for place, item in enumerate(written):
        here = before[place : place + 1]
        earlier = next((one for one in (*here, *before) if same(one.json, item)), here[0] if here else None)
        # A set's items come sorted, so not in the places in which they were written.
        places = (place, *range(len(like.json))) if place < len(like.json) else ()
        twin = next((one for one in places if same(like.json[one], item)), min(place, len(like.json) - 1))
        items.append(overlaid(item, like.part(twin), earlier, f"{at}.{place}"))
    return joined(items, like.shape)
