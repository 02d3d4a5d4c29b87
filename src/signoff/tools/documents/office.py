"""What Word and PowerPoint files share: XML parts in an archive, unpacked within limits."""

import re
import zipfile
from io import BytesIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from signoff.tools.documents.sections import MAX_MEGABYTES, Unreadable

OLE = b"\xd0\xcf\x11\xe0"
"""How the old formats begin, and the new ones when they have a password."""


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise Unreadable("declares XML entities, which Office never does")


def unpack(content: bytes, wanted: re.Pattern[str]) -> dict[str, bytes]:
    """Every part by its name. Those that are not wanted, such as pictures, are never unpacked and are empty."""
    with zipfile.ZipFile(BytesIO(content)) as archive:
        parts = dict.fromkeys(archive.namelist(), b"")
        entries = [entry for entry in archive.infolist() if wanted.fullmatch(entry.filename)]
        if sum(entry.file_size for entry in entries) > MAX_MEGABYTES * 2**20:
            raise Unreadable(f"over {MAX_MEGABYTES} MB when unpacked; split it")
        for entry in entries:
            # An entry may lie about its size, and only these two methods stop unpacking where they are told to.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Unreadable("not packed as Office packs files; save it again")
            with archive.open(entry) as part:
                parts[entry.filename] = part.read(entry.file_size)
    return parts


def parse(xml: bytes) -> Element:
    return ElementTree.fromstring(xml, ElementTree.XMLParser(target=_NoDoctype()))


def local(tag: object) -> str:
    """A name without its namespace, which differs between the strict and the usual formats."""
    return str(tag).rpartition("}")[2]


def value(element: Element | None, name: str = "val") -> str:
    return "" if element is None else next((text for key, text in element.items() if local(key) == name), "")
