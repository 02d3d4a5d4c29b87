"""The one place that prints. Results go to stdout, all else to stderr, and text stays text."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from signoff.domain.errors import SignoffError

# Controls other than tab and newline, the marks that reorder a line, and surrogates, which cannot be encoded.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Spells out what a terminal would obey."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def _console(file: TextIO) -> Console:
    return Console(file=file, markup=False, emoji=False, highlight=False, width=None if file.isatty() else 10_000)


class Screen:
    def __init__(self, stdout: TextIO, as_json: bool) -> None:
        self.as_json = as_json
        self.out = _console(stdout)
        self.err = _console(sys.stderr)

    def aside(self) -> "Screen":
        """A screen that says everything on stderr."""
        return Screen(sys.stderr, self.as_json)

    def say(self, text: str = "", style: str = "") -> None:
        if style:
            self.out.print(Text(inert(text), style), soft_wrap=True)
        else:  # Rich would expand the tabs.
            print(inert(text), file=self.out.file, flush=True)

    def note(self, text: str, style: str = "dim", end: str = "\n") -> None:
        self.err.print(Text(inert(text), style), soft_wrap=True, end=end)

    def json(self, value: object) -> None:
        print(json.dumps(value), file=self.out.file, flush=True)

    def answer(self, value: object, text: str) -> None:
        """`value` for a program, or `text` for a person."""
        if self.as_json:
            self.json(value)
        else:
            self.say(text)

    def table(self, columns: Sequence[str], rows: Sequence[Sequence[str]], total: Sequence[str], words: int) -> None:
        """The first `words` columns hold text, and the others figures."""
        table = Table(box=None, pad_edge=False, show_footer=True, header_style="dim")
        for place, (name, footer) in enumerate(zip(columns, total, strict=True)):
            table.add_column(name, footer, justify="left" if place < words else "right", overflow="fold")
        for row in rows:
            table.add_row(*(Text(inert(cell)) for cell in row))
        self.out.print(table)


@contextmanager
def opened(as_json: bool = False) -> Iterator[Screen]:
    """Keeps stdout from the team's own code. A process opens one screen only: a second would get stderr."""
    screen = Screen(_take_stdout(), as_json)
    with plain_errors(), redirect_stdout(sys.stderr):
        yield screen


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns a SignoffError into its sentence and exit code 1."""
    try:
        yield
    except SignoffError as error:
        _console(sys.stderr).print(Text(inert(str(error)), "red"), soft_wrap=True)
        raise typer.Exit(1) from None


def _take_stdout() -> TextIO:
    """For good, and by descriptor: a tool may start a program, or go on printing after its time is up."""
    if sys.__stdout__ is None or sys.stdout is not sys.__stdout__:
        return sys.stdout
    sys.stdout.flush()
    own = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    return own
