"""Writes an Office equation on one line. Its brackets and large operators are settings in the file, not text."""

import re
from collections.abc import Callable
from xml.etree.ElementTree import Element

from signoff.tools.documents.office import local, value

_ONE_TERM = re.compile(r"\d+(\.\d+)?|.|\([^()]*\)")
_SCRIPTED = ("sSup", "sSub", "sSubSup", "limLow", "limUpp")


def joined(parent: Element, text: Callable[[Element], str]) -> str:
    """The text of an element's children. `text` reads one, and comes back to `structure` for those of an equation."""
    pieces: list[str] = []
    before = ""
    for child in parent:
        if piece := text(child):
            # Or the y of x squared times y would join the exponent.
            apart = before in (*_SCRIPTED, "func", "nary", "oMath") and pieces[-1][-1].isalnum() and piece[0].isalnum()
            pieces.append(" " * apart + piece)
            before = local(child.tag)
    return "".join(pieces)


def structure(element: Element, text: Callable[[Element], str]) -> str | None:
    """None if the element is no structure of an equation, such as a fraction or a pair of brackets."""
    name = local(element.tag)

    def each(part: str) -> list[str]:
        return [text(child) for child in element if local(child.tag) == part]

    def one(part: str) -> str:
        return "".join(each(part))

    def script(mark: str, part: str) -> str:
        return mark + _grouped(found) if (found := one(part)) else ""

    def setting(key: str, default: str) -> str:
        found = element.find(f"{{*}}{name}Pr/{{*}}{key}")
        return default if found is None else value(found)

    if name != "oMathPara" and not any(local(child.tag) in ("e", "num", "mr") for child in element):
        return None
    if element.find(f"{{*}}{name}Pr/{{*}}ctrlPr/{{*}}del") is not None:  # A tracked deletion.
        return None
    match name:
        case "d":
            line = setting("begChr", "(") + setting("sepChr", "|").join(each("e")) + setting("endChr", ")")
        case "f":
            line = f"({one('num')}){' choose ' if setting('type', '') == 'noBar' else '/'}({one('den')})"
        case _ if name in _SCRIPTED:
            stacked = any(local(child.tag) in ("f", "sSup") for child in element.iterfind("{*}e/*"))
            limit = script("_" if name == "limLow" else "^", "lim")
            line = (f"({one('e')})" if stacked else one("e")) + script("_", "sub") + script("^", "sup") + limit
        case "sPre":
            line = f"{script('_', 'sub')}{script('^', 'sup')} {one('e')}"
        case "nary":
            line = f"{setting('chr', '∫')}{script('_', 'sub')}{script('^', 'sup')} {_grouped(one('e'))}"
        case "rad":
            line = f"({one('e')})^(1/{_grouped(degree)})" if (degree := one("deg")) else f"√({one('e')})"
        case "func":
            line = f"{one('fName')} {_grouped(one('e'))}"
        case "acc":
            line = _grouped(one("e")) + setting("chr", "\u0302")
        case "bar":
            line = _grouped(one("e")) + ("\u0305" if setting("pos", "bot") == "top" else "\u0332")
        case "m":
            line = "; ".join(each("mr"))
        case "mr":
            line = ", ".join(each("e"))
        case "eqArr" | "oMathPara":
            line = "; ".join(each("e") + each("oMath"))
        case _:
            line = "" if setting("show", "on") in ("0", "off", "false") else one("e")
    return line


def _grouped(term: str) -> str:
    return term if not term or _ONE_TERM.fullmatch(term) else f"({term})"
