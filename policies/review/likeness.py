"""When two calls ask for the same thing, though a model has worded them differently."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from signoff.domain.contracts import ToolCall, digest

_NUMBER = re.compile(r"-?\d{1,30}(?:\.\d{1,30})?")
_IDENTIFIER = re.compile(r"(?=\S*[\d@])\S+")


def of(call: ToolCall) -> str:
    """Equal for calls that agree in every figure and identifier, whatever their `reason` says.

    What the model left to a default, such as a fresh id, does not count. A lone figure identifies nothing.
    """
    given = {name: value for name, value in call.args.items() if call.sent is None or name in call.sent}
    values = {at: _plain(value) for at, value in _leaves(given, "")}
    telling = {at: text for at, text in values.items() if _IDENTIFIER.fullmatch(text)}
    enough = len(telling) > 1 or any(isinstance(value, str) for at, value in _leaves(given, "") if at in telling)
    return digest([call.tool, telling if enough else values])


def _leaves(value: Any, at: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{at}.{key}")
    elif value is not None:
        yield at, value


def _plain(value: Any) -> str:
    text = str(value).strip().casefold()
    return f"{Decimal(text):f}".rstrip("0").rstrip(".") if "." in text and _NUMBER.fullmatch(text) else text
