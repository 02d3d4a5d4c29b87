"""Every prompt, as a Jinja text file. Values are only ever inserted, never read as templates."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2


@cache
def _jinja() -> "jinja2.Environment":
    import jinja2  # slow to import, for a command that calls no model

    return jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: files(__name__).joinpath(f"{name}.txt").read_text(encoding="utf-8")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(name: str, /, **values: Any) -> str:
    return _jinja().get_template(name).render(values).strip()
