"""Finds where a text points: web addresses, email addresses, and account or telephone numbers."""

import re
from collections.abc import Iterator
from html import unescape
from typing import Literal, NamedTuple
from urllib.parse import unquote

_LABEL = r"[^\W_](?:[\w-]{0,61}[^\W_])?"
_TAIL = r"[^\s<>\"'`)\]|,\u3000-\u303f]{0,2000}"
_ADDRESS = re.compile(
    rf"""(?P<web>(?:\b[a-z][a-z0-9+]{{1,15}}://|(?<=[(\"'=<])//)(?:[^\s/?\#]{{0,200}}@)?{_TAIL})
    | (?<![\w.+%-])(?P<email>[\w.+%-]{{1,64}}@(?:{_LABEL}\.){{1,8}}{_LABEL})
    | (?<![\w@-])(?<!\w\.)(?P<bare>(?:(?:{_LABEL}\.){{1,12}}(?P<ending>xn--[\w-]{{1,59}}|[^\W\d_]{{2,24}})
        |\d{{1,3}}(?:\.\d{{1,3}}){{3}}|localhost(?=[:/]))(?![\w@-])(?::\d{{1,5}})?(?:[/?\#]{_TAIL})?)
    | (?<![\w.,:/-])(?P<account>[a-z]{{2}}\d\d(?:\ ?[a-z]{{4}})?(?:\ ?\d){{8,30}}(?!\d)
        |\+?\d(?:[\ -]?\d){{8,30}}(?![\d:]))""",
    re.VERBOSE | re.IGNORECASE,
)
# No top-level domain has these names. Any other ending may be one, and so is taken for a host's.
_FILES = {"txt", "pdf", "doc", "docx", "xls", "xlsx", "ppt", "pptx", "csv", "json", "yaml", "html", "png", "jpg", "log"}
_LINKED = re.compile(r"(?:\]\(|\]:|\b(?:src|href) ?=)\s{0,9}[<\"']?\Z", re.IGNORECASE)
_BETWEEN_SCRIPTS = re.compile(r"(?<=[\u0e00-\u0e7f\u3040-\ud7af])(?=[!-~])|(?<=[!-~])(?=[\u0e00-\u0e7f\u3040-\ud7af])")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[!-/:-@\[-`{-~])")
_MOST_STEPS = 8


class Address(NamedTuple):
    kind: Literal["web", "email", "account"]
    text: str
    link: bool = False
    """It is written so that a chat frontend shows it as a link or an image."""

    @property
    def key(self) -> str:
        """The same for each way of writing it, and never for two places."""
        if self.kind == "account":
            return re.sub(r"\W", "", self.text.casefold())
        return re.sub(r"^(?:(?:https?:)?//)?(?:www\.)?", "", unquote(self.text).casefold()).rstrip("/")

    def above(self) -> list[str]:
        """The shorter web addresses that it begins with or lies under, nearest first. Data rides in what is added."""
        host, tail = re.split(r"(?=[/?#]|\Z)", self.key.rpartition("://")[2], maxsplit=1)
        host = host.rpartition("@")[2]
        cuts = [cut.start() for cut in re.finditer(r"[/?#=&]", tail) if cut.start()][:_MOST_STEPS]
        labels = host.partition(":")[0].split(".")
        hosts = [".".join(labels[at:]) for at in range(1 if labels[-1].isdecimal() else max(len(labels) - 1, 1))]
        return list(dict.fromkeys([*(host + tail[:cut] for cut in reversed(cuts)), host, *hosts]))


def addresses(text: str) -> Iterator[Address]:
    """As a browser would read them, in a text that may be Markdown or HTML."""
    text = _MARKDOWN_ESCAPE.sub("", re.sub(r"&#?\w{1,30};", lambda entity: unescape(entity[0]), text))
    text = text if text.isascii() else _BETWEEN_SCRIPTS.sub(" ", text)
    for found in _ADDRESS.finditer(text):
        written = found[0].rstrip(".;:!?*_")
        if found["email"] or found["account"]:
            yield Address("email" if found["email"] else "account", written)
        elif found["web"] or found["ending"] is None or found["ending"].lower() not in _FILES:
            marked = _LINKED.search(text[max(found.start() - 20, 0) : found.start()])
            yield Address(
                "web", written, bool(found["web"] or marked or "/" in written or written[:4].lower() == "www.")
            )
