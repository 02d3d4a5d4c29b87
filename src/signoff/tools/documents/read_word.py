"""Reads a Word file as it would be with its tracked changes accepted.

It walks the XML itself, because python-docx leaves out tracked insertions, content controls, text boxes and footnotes,
and mammoth leaves out equations, headers and footers.
"""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from signoff.tools.documents import equations, office
from signoff.tools.documents.office import local, value
from signoff.tools.documents.sections import Note, Passage, Unreadable, outline, repeated, span

_PART = re.compile(r"word/(document|styles|footnotes|endnotes|header|footer)\d*\.xml")
_UNSHOWN = ("del", "moveFrom", "Fallback", "pPr", "rPr")
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_UNSHOWN_RUNS = ("strike", "dstrike", "vanish")


def read(content: bytes) -> Iterator[Passage | Note]:
    if content.startswith(office.OLE):
        raise Unreadable("needs a password or is an old .doc; save it as plain .docx")
    parts = _parts(content)
    levels = _levels([style for root in parts.pop("styles", []) for style in root.iterfind("{*}style")])
    [document] = parts.pop("document")
    lines = list(_lines(document, levels))
    if not any(text.strip() for _, text in lines) and document.find(".//{*}drawing") is not None:
        yield Note("scanned, or only pictures; run OCR on it")
    if document.find(".//{*}altChunk") is not None:
        yield Note("a file embedded in it; open it in Word and save it again")
    yield from outline(lines)
    for kind, roots in parts.items():
        texts = dict.fromkeys(text for root in roots for _, text in _lines(root, {}))
        yield Passage((kind.capitalize(),), "\n".join(texts))


def _parts(content: bytes) -> dict[str, list[Element]]:
    """The parts that hold text, by kind."""
    parts: dict[str, list[Element]] = {}
    for name, xml in office.unpack(content, _PART).items():
        if found := _PART.fullmatch(name):
            parts.setdefault(found[1], []).append(office.parse(xml))
    return parts


def _levels(styles: list[Element]) -> dict[str, int]:
    """Each style's level as a heading. Ids are translated with Word, but the built-in names are not."""
    levels: dict[str, int] = {}
    for style in styles:
        named = re.fullmatch(r"heading ([1-9])", value(style.find("{*}name")).lower())
        inherited = levels.get(value(style.find("{*}basedOn")), 0)
        levels[value(style, "styleId")] = int(named[1]) if named else _level(style, inherited)
    return levels


def _level(element: Element, default: int) -> int:
    stated = value(element.find("{*}pPr/{*}outlineLvl"))
    return (int(stated) + 1) % 10 if stated.isdecimal() else default  # Word counts from 0, and 9 is body text.


def _lines(parent: Element, levels: dict[str, int]) -> Iterator[tuple[int, str]]:
    row: list[str] = []
    for child in parent:
        if (name := local(child.tag)) == "p":
            yield _level(child, levels.get(value(child.find("{*}pPr/{*}pStyle")), 0)), _text(child).rstrip()
        elif name == "tr":
            row = _cells(child, row)
            yield 0, " | ".join(row)
        elif name not in _UNSHOWN:
            yield from _lines(child, levels)


def _cells(row: Element, above: list[str]) -> list[str]:
    """A cell that is merged down is repeated, and one that is merged across keeps the columns in line."""
    cells: list[str] = []
    for cell in (cell for cell in row if local(cell.tag) in ("tc", "sdt")):
        merged = cell.find("{*}tcPr/{*}vMerge")
        continues = merged is not None and value(merged) != "restart" and len(cells) < len(above)
        cells.append(repeated(above[len(cells)]) if continues else " ".join(_text(cell).split()))
        cells += [""] * (span(value(cell.find("{*}tcPr/{*}gridSpan"))) - 1)
    return cells


def _text(element: Element) -> str:
    if (name := local(element.tag)) in _UNSHOWN:
        return ""
    if name == "t":
        return element.text or ""
    if (line := equations.structure(element, _text)) is not None:
        return line
    inner = _CHARACTERS.get(name) or equations.joined(element, _text)
    for mark in element.iterfind("{*}rPr/*") if name == "r" and inner else ():
        if local(mark.tag) in _UNSHOWN_RUNS and value(mark) not in ("0", "false", "off"):
            return ""
        if local(mark.tag) == "vertAlign" and value(mark) == "superscript":
            inner = f"^{inner}"  # Or ten squared would read as 102.
    return f"{inner}\n" if name == "p" else inner
