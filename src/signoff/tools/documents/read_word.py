"""Reads a Word file as it would be with its tracked changes accepted.

It walks the XML itself, because python-docx leaves out tracked insertions, content controls, text boxes and footnotes.
"""

import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from signoff.tools.documents.sections import MAX_MEGABYTES, Note, Passage, Unreadable, outline, repeated, span

_PART = re.compile(r"word/(document|styles|footnotes|endnotes|header|footer)\d*\.xml")
_OLE = b"\xd0\xcf\x11\xe0"
_UNSHOWN = ("del", "moveFrom", "Fallback", "pPr", "rPr")
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_EQUATIONS = {"num": "({})", "den": "/({})", "sup": "^{}", "rad": "\u221a({})"}
_UNSHOWN_RUNS = ("strike", "dstrike", "vanish")


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise Unreadable("declares XML entities, which Word never does")


def read(content: bytes) -> Iterator[Passage | Note]:
    if content.startswith(_OLE):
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
    """The parts that hold text, by kind. Pictures are never unpacked."""
    parts: dict[str, list[Element]] = {}
    with zipfile.ZipFile(BytesIO(content)) as archive:
        wanted = [(found[1], entry) for entry in archive.infolist() if (found := _PART.fullmatch(entry.filename))]
        if sum(entry.file_size for _, entry in wanted) > MAX_MEGABYTES * 2**20:
            raise Unreadable(f"over {MAX_MEGABYTES} MB when unpacked; split it")
        for kind, entry in wanted:
            # An entry may lie about its size, and only these two methods stop unpacking where they are told to.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Unreadable("not packed as Word packs files; save it again")
            with archive.open(entry) as part:
                xml = part.read(entry.file_size)
            parts.setdefault(kind, []).append(ElementTree.fromstring(xml, ElementTree.XMLParser(target=_NoDoctype())))
    return parts


def _levels(styles: list[Element]) -> dict[str, int]:
    """Each style's level as a heading. Ids are translated with Word, but the built-in names are not."""
    levels: dict[str, int] = {}
    for style in styles:
        named = re.fullmatch(r"heading ([1-9])", _value(style.find("{*}name")).lower())
        inherited = levels.get(_value(style.find("{*}basedOn")), 0)
        levels[_value(style, "styleId")] = int(named[1]) if named else _level(style, inherited)
    return levels


def _level(element: Element, default: int) -> int:
    stated = _value(element.find("{*}pPr/{*}outlineLvl"))
    return (int(stated) + 1) % 10 if stated.isdecimal() else default  # Word counts from 0, and 9 is body text.


def _lines(parent: Element, levels: dict[str, int]) -> Iterator[tuple[int, str]]:
    row: list[str] = []
    for child in parent:
        if (name := _name(child.tag)) == "p":
            yield _level(child, levels.get(_value(child.find("{*}pPr/{*}pStyle")), 0)), _text(child).rstrip()
        elif name == "tr":
            row = _cells(child, row)
            yield 0, " | ".join(row)
        elif name not in _UNSHOWN:
            yield from _lines(child, levels)


def _cells(row: Element, above: list[str]) -> list[str]:
    """A cell that is merged down is repeated, and one that is merged across keeps the columns in line."""
    cells: list[str] = []
    for cell in (cell for cell in row if _name(cell.tag) in ("tc", "sdt")):
        merged = cell.find("{*}tcPr/{*}vMerge")
        continues = merged is not None and _value(merged) != "restart" and len(cells) < len(above)
        cells.append(repeated(above[len(cells)]) if continues else " ".join(_text(cell).split()))
        cells += [""] * (span(_value(cell.find("{*}tcPr/{*}gridSpan"))) - 1)
    return cells


def _text(element: Element) -> str:
    if (name := _name(element.tag)) in _UNSHOWN:
        return ""
    if name == "t":
        return element.text or ""
    inner = _CHARACTERS.get(name) or "".join(map(_text, element))
    for mark in element.iterfind("{*}rPr/*") if name == "r" and inner else ():
        if _name(mark.tag) in _UNSHOWN_RUNS and _value(mark) not in ("0", "false", "off"):
            return ""
        if _name(mark.tag) == "vertAlign" and _value(mark) == "superscript":
            inner = f"^{inner}"  # Or ten squared would read as 102.
    if name in _EQUATIONS and inner:
        return _EQUATIONS[name].format(inner)
    return f"{inner}\n" if name == "p" else inner


def _name(tag: str) -> str:
    """Without its namespace, which differs between Word's strict and usual formats."""
    return tag.rpartition("}")[2]


def _value(element: Element | None, name: str = "val") -> str:
    return "" if element is None else next((text for key, text in element.items() if _name(key) == name), "")
