"""The parameters that are annotated `signoff.Deps[...]`, which code fills in and no model sees."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from signoff.domain import calling
from signoff.domain.errors import ToolError

Takers = Mapping[str, bool]
"""Each such parameter, and whether it has no default."""


class Mark:
    """Stands in the annotation."""


def marked(annotation: Any) -> bool:
    return isinstance(annotation, Mark) or any(map(marked, get_args(annotation)))


def takers(parameters: Iterable[inspect.Parameter]) -> Takers:
    return {one.name: one.default is one.empty for one in parameters if marked(one.annotation)}


def filled(wanting: Takers) -> dict[str, object]:
    if (given := calling.deps()) is None and any(wanting.values()):
        raise ToolError("It takes `deps`, and the program that made this call gave none.")
    return {} if given is None else dict.fromkeys(wanting, given)
