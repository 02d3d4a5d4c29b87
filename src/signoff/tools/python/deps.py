"""The parameters that are annotated `signoff.Deps[...]`, which code fills in and no model sees."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, get_args

from signoff.domain import calling
from signoff.domain.errors import ToolError

Takers = Mapping[str, bool]
"""Each such parameter, and whether it has no default."""


class Mark:
    """Stands in the annotation."""


class _Absent(type):
    """Stands for a name that only a type checker has, as with `if TYPE_CHECKING`."""

    def __getattr__(cls, name: str) -> "_Absent":
        if name.startswith("_"):
            raise AttributeError(name)
        return cls

    def __getitem__(cls, _: object) -> "_Absent":
        return cls


def signature(function: Callable[..., object], *, lenient: bool = False) -> inspect.Signature:
    """With its annotations evaluated. The type of its deps need not exist at run time, nor any if it is `lenient`."""
    absent: dict[str, type] = {}
    while True:
        try:
            found = inspect.signature(function, eval_str=True, locals=absent or None)
            break
        except NameError as error:
            if not error.name or error.name in absent:
                raise
            absent[error.name] = _Absent(error.name, (), {})
    for one in () if lenient or not absent else inspect.signature(function).parameters.values():
        lacking = absent.keys() & re.findall(r"\w+", one.annotation) if isinstance(one.annotation, str) else ()
        if lacking and not marked(found.parameters[one.name].annotation):
            raise NameError(f"name {min(lacking)!r} is not defined")
    return found


def marked(annotation: Any) -> bool:
    return isinstance(annotation, Mark) or any(map(marked, get_args(annotation)))


def takers(parameters: Iterable[inspect.Parameter]) -> Takers:
    return {one.name: one.default is one.empty for one in parameters if marked(one.annotation)}


def filled(wanting: Takers) -> dict[str, object]:
    if (given := calling.deps()) is None and any(wanting.values()):
        raise ToolError("It takes `deps`, and the program that made this call gave none.")
    return {} if given is None else dict.fromkeys(wanting, given)
