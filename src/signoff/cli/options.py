"""Options that several commands take."""

import re
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from signoff.cli.screen import Screen
from signoff.domain.errors import SignoffError

TeamFile = Annotated[
    Path | None,
    typer.Option(
        "--team",
        metavar="FILE",
        help="The team file, its folder or MODULE:OBJECT. The default is ./team.yaml, else the example team.",
    ),
]
MovedTeam = Annotated[
    Path | None,
    typer.Option("--team", metavar="FILE", help="The run's team file if it has moved, or its MODULE:OBJECT."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value on stdout, and nothing else.")]
Context = Annotated[
    list[str] | None,
    typer.Option("--context", metavar="K=V", help="Text that you vouch for, such as user=ann. Repeatable."),
]
Port = Annotated[
    int, typer.Option("--port", min=0, max=65535, metavar="N", help="The port to listen on. 0 is any free one.")
]
Since = Annotated[str | None, typer.Option("--since", metavar="WHEN", help="An age (30m, 24h, 7d, 2w) or an ISO date.")]
SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _page(path: Path | None) -> Path | None:
    if path and (path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir()):
        raise typer.BadParameter("give a name that ends in .html, in a folder that exists.", param_hint="--html")
    return path


Html = Annotated[
    Path | None,
    typer.Option(metavar="FILE", dir_okay=False, callback=_page, help="Also write the report as a page with plots."),
]


def write_page(screen: Screen, path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise SignoffError(f"{path} cannot be written ({error.strerror}). The results are kept: try another.") from None
    screen.note(f"The page is {path}.")


def pairs(given: list[str] | None, option: str) -> dict[str, str]:
    found = {}
    for pair in given or ():
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise typer.BadParameter(f"write {pair!r} as KEY=VALUE.", param_hint=option)
        if key in found:
            raise typer.BadParameter(f"{key!r} is given twice. Keep one.", param_hint=option)
        found[key] = value
    return found


def moment(text: str) -> float:
    """A date or time with no zone is local."""
    if age := re.fullmatch(r"(\d+(?:\.\d+)?)([mhdw])", text):
        return time.time() - float(age[1]) * SECONDS[age[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        fix = "give an age such as 24h or 7d, or a date such as 2026-03-01."
        raise typer.BadParameter(fix, param_hint="--since") from None
