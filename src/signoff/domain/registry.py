"""The parts that installed packages offer through entry points. Signoff's own are listed in its `pyproject.toml`."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from signoff.domain.errors import TeamError

Group = Literal["checks", "tiers", "tools"]


@cache
def _offered() -> dict[str, list[EntryPoint]]:
    found = entry_points()
    return {group: list(found.select(group=group)) for group in found.groups if group.startswith("signoff.")}


def names(group: Group, *, built_in: bool = False) -> list[str]:
    points = _offered().get(f"signoff.{group}", ())
    return list(dict.fromkeys(one.name for one in points if not built_in or one.module.startswith("signoff.")))


@cache
def load(group: Group, name: str) -> Any:
    """A part is imported only for a team that names it, so that installing a package changes no other team."""
    points = {one.value: one for one in _offered().get(f"signoff.{group}", ()) if one.name == name}
    own = [one for one in points.values() if one.module.startswith("signoff.")]
    if not points:
        raise TeamError(f"No installed package offers `{name}`. Install it, or use one of: {', '.join(names(group))}.")
    if len(points) > 1 and not own:
        raise TeamError(f"Several packages offer `{name}`: {', '.join(points)}. Uninstall all but one.")
    point = (own or list(points.values()))[0]
    try:
        return point.load()
    except Exception as error:
        raise TeamError(f"`{name}` cannot be loaded from {point.value}: {error!r}. Mend or reinstall it.") from error
