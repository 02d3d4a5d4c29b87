"""Takes the files that a frontend has pasted into a message out of it, so that they never pass for the user's words.

Neither frontend escapes a file's text, so a file may hold any marker. The files therefore end at the last closing
marker: a mistake then takes some of the user's words for a file, and never the reverse.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from signoff.domain.contracts import Json

File = tuple[str, str]
"""A name, and some of its text."""
_CHUNK = re.compile(r'<source id="\d+"(?: name="([^"\n]{0,500})")?(?:[^<>]{0,2000}+>)?')
_FIRST_CHUNK = re.compile(r'(?<![^\n>])<source id="\d+">|<source id="\d+" ')
"""Not a bare tag within a sentence: that is how a template, such as the stock one, gives an example."""
_CONTEXT = re.compile(r"### Task:\s*+Respond to the user query.*?<context>", re.DOTALL | re.IGNORECASE)
_OPEN_TAG = re.compile(r"<(\w+)>\Z")
_EMPTY_TAG = re.compile(r"\A<(\w+)>\s*</\1>")
_LISTED = re.compile(r"<attached_files>\n(?:<file [^\n]*\n){1,100}+</attached_files>")
_DOCUMENTS = re.compile(r'^Attached document\(s\):\n```md\n?(?=# ")', re.MULTILINE)
_DOCUMENT = re.compile(r'(?:\A|\n\n---\n\n)# "([^\n]{0,500})"\n')
_LABEL = re.compile(r"\b(?:query|question)[*\s]*:[*\s\"']*\Z", re.IGNORECASE)
_QUOTED_LINES = 100
"""A longer message is not looked for in its template."""


class Unwrapped(NamedTuple):
    words: str
    files: Sequence[File] = ()
    fresh: bool = False
    """The user attached a file to this very message."""


def unwrap(text: str) -> Unwrapped:
    chunk = _FIRST_CHUNK.search(text) or _CONTEXT.match(text) or _CHUNK.search(text)
    documents = _DOCUMENTS.search(text)
    if documents and not (chunk and chunk.start() < documents.start()):
        return _librechat(text[: documents.start()], text[documents.end() :])
    if chunk and (found := _open_webui(text, chunk.end() if chunk.re is _CONTEXT else chunk.start())):
        return found
    return Unwrapped(_LISTED.sub("", text), fresh=bool(_LISTED.search(text)))


def blocks(files: Iterable[File], most: int) -> list[Json]:
    """One for each name. A search may have drawn on more files than a message can hold, so the last takes the rest."""
    named: dict[str, list[str]] = {}
    for name, text in dict.fromkeys(files):
        if text.strip():
            named.setdefault(name, []).append(text.strip())
    whole, kept = [(name, "\n\n".join(texts)) for name, texts in named.items()], max(most, 1) - 1
    if whole[kept + 1 :]:
        whole[kept:] = [("other files", "\n\n".join(f"# {name}\n{text}" for name, text in whole[kept:]))]
    return [{"type": "file", "filename": name, "mime_type": "text/plain", "text": text} for name, text in whole]


def _open_webui(text: str, start: int) -> Unwrapped | None:
    """Its template, which an admin may rewrite, holds the chunks. The user's words follow on a line of their own."""
    head, rest = text[:start], text[start:]
    tag = _OPEN_TAG.search(head.rstrip()[-100:])
    closing = f"</{tag[1]}>" if tag else "</source>"
    ends = [rest.rfind(mark) + len(mark) for mark in (closing, "</source>") if mark in rest]
    if not (end := max(ends, default=0)):
        return None
    unnamed, *pieces = _CHUNK.split(rest[:end].removesuffix(closing))
    chunks = [("", unnamed), *zip(pieces[::2], pieces[1::2], strict=True)]
    files = [(name or "", body.rstrip().removesuffix("</source>")) for name, body in chunks]
    tail = _LISTED.sub("", rest[end:])
    words = _said_once(_LISTED.sub("", head), tail) if rest[end:].strip() else head
    return Unwrapped(words, files, fresh=bool(_LISTED.search(rest, end)))


def _said_once(head: str, tail: str) -> str:
    """A template may quote the user's words in a tag or after a label, which tells them from the template's own."""
    tail = _EMPTY_TAG.sub("", tail.strip()).strip()  # what is left of a quoted list of files
    lines = tail.split("\n") if tail else []
    for first in range(max(len(lines) - _QUOTED_LINES, 0), len(lines)):
        words = "\n".join(lines[first:]).strip()
        around = "\n".join([head, *lines[:first]]).split(words, 20)
        if any(_quotes(before, after) for before, after in pairwise(around)):
            return words
    return tail


def _quotes(before: str, after: str) -> bool:
    """Not any label will do: a pasted mail has "From: Ann" and ends with "Ann"."""
    if tag := _OPEN_TAG.search(before.rstrip()[-100:]):
        return after.lstrip().startswith(f"</{tag[1]}>")
    return bool(_LABEL.search(before[-100:])) and after.lstrip(" \"'")[:1] in ("", "\n")


def _librechat(head: str, rest: str) -> Unwrapped:
    ends = (f"{rest}\n".rfind(fence) for fence in ("\n\n```\n", "\n```\n"))
    end = next((at for at in ends if at >= 0), len(rest))
    unnamed, *pieces = _DOCUMENT.split(rest[:end])
    files = [("", unnamed), *zip(pieces[::2], pieces[1::2], strict=True)]
    return Unwrapped(head + rest[end:].lstrip("\n").removeprefix("```"), files, fresh=True)


def before_files(text: str) -> str:
    return text[: min((found.start() for mark in (_CHUNK, _DOCUMENTS) if (found := mark.search(text))), default=None)]
