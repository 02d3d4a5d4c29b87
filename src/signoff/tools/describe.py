"""A tool's `describe`: a template, one for each language, or a function that may look names up."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from signoff.domain.contracts import Json
from signoff.domain.errors import TeamError
from signoff.policies.language.describing import CURRENCY, FIELD
from signoff.prompts.phrases import primary
from signoff.team.schema.tools import Describe, DescribeFunction
from signoff.tools.hooks import Hook
from signoff.tools.python.deps import Takers


@dataclass(frozen=True)
class Describer:
    templates: Mapping[str, str] = field(default_factory=dict)
    """By language. The first stands in for one that is missing."""
    function: Callable[[Json, Json, str], object] | None = None
    """Takes the arguments, the context and the language."""
    takes: Collection[str] = ()
    """The arguments that the function is given, and so answers for."""
    deps: Takers = field(default_factory=dict)

    def template(self, language: str) -> str:
        return self.templates.get(language) or next(iter(self.templates.values()), "")


def build(spec: Describe | None, names: Sequence[str], base: Path, typed: Callable[[Json], Json] = dict) -> Describer:
    """`names` are the tool's arguments, and `typed` gives them as the tool itself would get them."""
    if isinstance(spec, DescribeFunction):
        hook = Hook(spec.python, base, list(dict.fromkeys([*names, "context", "language"])))

        def function(args: Json, context: Json, language: str) -> object:
            return hook({"context": context, "language": language} | typed(args))

        return Describer(function=function, takes=hook.wanted, deps=hook.deps)
    templates = {"": spec} if isinstance(spec, str) else {primary(tag): text for tag, text in (spec or {}).items()}
    for template in templates.values():
        _check(template, names)
    return Describer(templates)


def _check(template: str, names: Sequence[str]) -> None:
    for found in FIELD.finditer(template):
        if found["name"] not in names:
            close = get_close_matches(found["name"], names, 1)
            fix = f"Did you mean `{close[0]}`?" if close else f"It has: {', '.join(names) or 'none'}."
            raise TeamError(f"`describe` names `{found['name']}`, which is no argument of this tool. {fix}")
        if found["form"] and not CURRENCY.fullmatch(found["form"]):
            try:
                format(1.0, found["form"])
            except ValueError:
                fix = "After the colon, write a currency such as `USD`, or a number's form such as `.2f`."
                raise TeamError(f"`describe` cannot fill in `{found[0]}`. {fix}") from None
    if not {"{", "}"}.isdisjoint(FIELD.sub("", template)):
        raise TeamError("`describe` has a brace that holds no argument. Write each like `{amount}`.")
