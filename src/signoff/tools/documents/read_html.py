"""Reads the text of a web page. Nothing that it links to is fetched, and no script is run."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser

from signoff.tools.documents.read_text import decode
from signoff.tools.documents.sections import Note, Passage, outline, repeated, span

_CHARSET = re.compile(rb"""<(?:meta|\?xml)[^<>]*?(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_BLOCK = re.compile(
    "address|article|aside|blockquote|body|br|button|caption|d[dlt]|details|div|fieldset|figcaption|figure|footer|form"
    "|h[1-6r]|header|li|main|nav|[ou]l|option|p|pre|section|summary|table|title|tr"
)
_HEADING = re.compile("h([1-6])")
_UNSHOWN = ("script", "style", "template", "svg", "del", "s", "strike")
_BELOW_ALL_HEADINGS = 7


def read(content: bytes) -> Iterator[Passage | Note]:
    declared = _CHARSET.search(content[:4096])
    encoding = declared[1].decode().lower() if declared else None
    page = _Page()
    # Browsers read Latin-1 as Windows-1252, and pages rely on it.
    page.feed((yield from decode(content, "cp1252" if encoding in ("iso-8859-1", "latin1") else encoding)))
    # In place of close(), which takes quadratic time over tags that never end.
    page.feed("\n<hr>")
    page.end_line()
    if page.rawdata or page.unshown:
        yield Note("its end, after a tag or comment that is never closed")
    # The title often repeats the first heading, so it is used only where there is no other.
    headed = any(0 < level < _BELOW_ALL_HEADINGS for level, _ in page.lines)
    yield from outline(line for line in page.lines if not headed or line[0] != _BELOW_ALL_HEADINGS)


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[int, str]] = []
        self.unshown: list[str] = []
        self._pieces: list[str] = []
        self._level = 0
        self._in_cell = self._in_pre = False
        self._row = self._column = 0
        self._cell: list[str] = []
        self._padding = ""
        self._merged: dict[int, tuple[int, list[str]]] = {}
        """By column, the last row and the text of a cell that spans rows."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSHOWN:
            self.unshown.append(tag)
        elif tag in ("td", "th"):
            self._start_cell(dict(attrs))
        elif tag == "sup":  # Or ten squared would read as 102.
            self.handle_data("^")
        elif not self.unshown:
            self._break(tag)
            if heading := _HEADING.fullmatch(tag):
                self._level = int(heading[1])
            elif tag == "title":
                self._level = _BELOW_ALL_HEADINGS
            self._in_pre |= tag == "pre"
            if tag == "tr":
                self._row, self._column, self._padding = self._row + 1, 0, ""
            elif tag == "table":
                self._merged = {}

    def _start_cell(self, attributes: dict[str, str | None]) -> None:
        """A cell that is merged down is repeated, and one that is merged across keeps the columns in line."""
        self._pieces.append(self._padding)
        self._repeat_merged()
        self._pieces.append(" | ")
        self._in_cell, self._cell = True, []
        last, across = self._row + span(attributes.get("rowspan")) - 1, span(attributes.get("colspan"))
        self._merged |= {self._column + at: (last, [] if at else self._cell) for at in range(across)}
        self._column, self._padding = self._column + across, " |" * (across - 1)

    def _repeat_merged(self) -> None:
        while (above := self._merged.get(self._column)) and above[0] >= self._row:
            self._pieces += [" | ", repeated("".join(above[1]))]
            self._column += 1

    def handle_endtag(self, tag: str) -> None:
        if self.unshown[-1:] == [tag]:
            self.unshown.pop()
        elif not self.unshown:
            self._break(tag)
            self._in_pre &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self.unshown:
            self._pieces.append(data)
            if self._in_cell:
                self._cell.append(data)

    def _break(self, tag: str) -> None:
        if not _BLOCK.fullmatch(tag):
            return
        if self._in_cell and tag in ("tr", "table"):
            self._repeat_merged()
            self._in_cell = False
        # A row stays on one line, so that a value stays beside its label.
        if (self._in_cell and tag in ("p", "div", "br")) or (self._level and tag in ("div", "br")):
            self._pieces.append("\n")
        else:
            self.end_line()

    def end_line(self) -> None:
        text = "".join(self._pieces)
        if line := text.strip("\n") if self._in_pre else " ".join(text.split()).removeprefix("|").strip():
            self.lines.append((self._level, line))
        self._pieces, self._level = [], 0
