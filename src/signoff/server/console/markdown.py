"""Markdown as a flat list for static/markdown.js: a string is text, a dict opens an element, and None closes one.

No HTML is made or passed on. Nothing is loaded either: a picture is its description.
"""

import re
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from signoff.domain.contracts import Json

Piece = str | Json | None
LONGEST = 50_000
"""Characters. A longer text stays plain, so that none keeps the parser busy."""
_LINK = re.compile(r"https?://[^/]|mailto:", re.IGNORECASE)
# A definition of a reference would take a line that was signed off out of sight.
_whole = MarkdownIt("js-default").disable("reference")
_code = MarkdownIt("zero").enable("backticks")


def blocks(text: str) -> list[Piece]:
    return list(_pieces(_whole.parse(text))) if len(text) <= LONGEST else verbatim(text)


def verbatim(text: str) -> list[Piece]:
    return [{"tag": "pre"}, text, None]


def line(text: str) -> list[Piece]:
    return list(_pieces(_whole.parseInline(text)))


def code_spans(text: str) -> list[Piece]:
    """For an action in words, whose values are only ever fenced."""
    return list(_pieces(_code.parseInline(text)))


def _pieces(tokens: Iterable[Token]) -> Iterator[Piece]:
    for token in tokens:
        if token.hidden:
            continue
        if token.nesting:
            yield _opened(token) if token.nesting > 0 else None
        elif token.children is not None:
            yield from _pieces(token.children)
        elif token.type in ("fence", "code_block"):
            yield from verbatim(token.content.removesuffix("\n"))
        elif token.tag:
            yield from ({"tag": token.tag}, *filter(None, [token.content]), None)
        elif token.content:
            yield token.content


def _opened(token: Token) -> Json:
    if token.tag == "a":
        return {"tag": "a", "href": href} if _LINK.match(href := str(token.attrs["href"])) else {"tag": "span"}
    if "start" in token.attrs:
        return {"tag": token.tag, "start": token.attrs["start"]}
    if "style" in token.attrs:
        return {"tag": token.tag, "align": str(token.attrs["style"]).removeprefix("text-align:")}
    return {"tag": token.tag}
