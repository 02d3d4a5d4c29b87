"""A team's function that takes what it wants by name, as an undo and a check do."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from signoff.domain.errors import TeamError
from signoff.tools.imports import resolve
from signoff.tools.python import deps
from signoff.tools.python.signature import is_named


def require_callable(found: object, reference: str) -> Callable[..., object]:
    if not callable(found):
        raise TeamError(f"`{reference}` is a {type(found).__name__}, which cannot be called. Name a function.")
    return found


class Hook:
    def __init__(self, reference: str, base: Path, offered: Sequence[str]) -> None:
        self.function = require_callable(resolve(reference, base), reference)
        try:
            self._signature = inspect.signature(self.function)
        except (TypeError, ValueError):
            raise TeamError(f"The parameters of `{reference}` cannot be read. Wrap it in a function.") from None
        with suppress(Exception):  # An annotation need not be importable at run time.
            self._signature = deps.signature(self.function, lenient=True)
        self.deps = deps.takers(self._signature.parameters.values())
        parameters = [one for one in self._signature.parameters.values() if one.name not in self.deps]
        self._named = [parameter.name for parameter in parameters if is_named(parameter)]
        for one in parameters:
            if is_named(one) and one.default is one.empty and one.name not in offered:
                fix = f"It may take: {', '.join(offered)}."
                raise TeamError(f"`{reference}` needs `{one.name}`, which it cannot get. {fix}")
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        self.wanted = [name for name in offered if (takes_all or name in self._named) and name not in self.deps]

    def __call__(self, values: Mapping[str, object]) -> object:
        given = {name: values[name] for name in self.wanted if name in values}
        bound = self._signature.bind_partial()  # It knows which parameters can only be given by position.
        bound.arguments.update({name: given.pop(name) for name in self._named if name in given})
        bound.arguments.update(deps.filled(self.deps))
        return self.function(*bound.args, **bound.kwargs, **given)
