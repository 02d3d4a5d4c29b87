"""Reads a PowerPoint file slide by slide, with its tables, charts, diagrams and speaker's notes."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import Element

from signoff.tools.documents import equations, office
from signoff.tools.documents.office import local
from signoff.tools.documents.sections import HEADING_CHARS, Note, Passage, Unreadable, repeated, some_of

_PART = re.compile(r".*\.(xml|rels)")


def read(content: bytes) -> Iterator[Passage | Note]:
    from pptx import Presentation

    if content.startswith(office.OLE):
        raise Unreadable("needs a password or is an old .ppt; save it as plain .pptx")
    # python-pptx unpacks every part whatever its size, so it gets a copy with no pictures or films.
    with zipfile.ZipFile(slim := BytesIO(), "w") as archive:
        for name, part in office.unpack(content, _PART).items():
            archive.writestr(name, part)
    slides = Presentation(slim).slides
    pictures = []
    for number, slide in enumerate(slides, 1):
        title, body = _slide(slide)
        if not title and not body and slide.element.find(".//{*}pic") is not None:
            pictures.append(number)
        headed = bool(body) and 0 < len(title) <= HEADING_CHARS
        yield Passage((title,) if headed else (), body if headed else f"{title}\n{body}", f"slide {number}")
    if pictures:
        yield Note(some_of("slide", pictures, len(slides)) + "only pictures; run OCR on it")


def _slide(slide: Any) -> tuple[str, str]:
    # A shape that holds an equation is stored beside a picture of it, and python-pptx passes over both.
    for either in slide.element.findall(".//{*}AlternateContent"):
        for shape in either.findall("{*}Choice/{*}sp") + either.findall("{*}Choice/{*}graphicFrame"):
            either.addprevious(shape)
    title = slide.shapes.title
    lines = list(_lines(shape for shape in slide.shapes if shape != title))
    diagrams = (link.target_part for link in slide.part.rels.values() if link.reltype.endswith("/diagramData"))
    lines += [_text(office.parse(part.blob)) for part in diagrams]
    notes = slide.notes_slide.notes_placeholder if slide.has_notes_slide else None
    if notes is not None and (said := _text(notes.element).strip()):
        lines.append(f"Notes: {said}")
    return "" if title is None else _line(title.element), "\n".join(filter(None, map(str.strip, lines)))


def _lines(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if local(shape.element.tag) == "grpSp":
            yield from _lines(shape.shapes)
        elif getattr(shape, "has_table", False):
            yield from _table(shape.element)
        elif getattr(shape, "has_chart", False):
            yield from _chart(office.parse(shape.chart_part.blob))
        elif shape.element.find(".//{*}ph[@type='sldNum']") is None:
            yield _text(shape.element)


def _table(table: Element) -> Iterator[str]:
    """A cell that is merged down is repeated, and one that is merged across keeps the columns in line."""
    above: dict[int, str] = {}
    for row in table.iterfind(".//{*}tr"):
        for at, cell in enumerate(row.iterfind("{*}tc")):
            down, across = (cell.get(key) in ("1", "true") for key in ("vMerge", "hMerge"))
            above[at] = repeated(above.get(at, "")) if down else "" if across else _line(cell)
        yield " | ".join(above.values())


def _chart(chart: Element) -> Iterator[str]:
    """Its titles, and a row for each point. python-pptx refuses some kinds of chart, but all store values alike."""
    yield from map(_line, chart.iterfind(".//{*}title"))
    for series in chart.iterfind(".//{*}ser"):
        name = series.findtext("{*}tx//{*}v", "")
        labels, values = (_points(series, *axes) for axes in (("cat", "xVal"), ("val", "yVal")))
        yield from (" | ".join(filter(None, (name, labels.get(at), figure))) for at, figure in values.items())


def _points(series: Element, *axes: str) -> dict[str | None, str]:
    points: dict[str | None, str] = {}
    for point in (point for axis in axes for point in series.iterfind(f"{{*}}{axis}//{{*}}pt")):
        points.setdefault(point.get("idx"), point.findtext("{*}v", ""))
    return points


def _line(element: Element) -> str:
    return " ".join(_text(element).split())


def _text(element: Element) -> str:
    if (name := local(element.tag)) == "t":
        return element.text or ""
    if (line := equations.structure(element, _text)) is not None:
        return line
    inner = "" if name == "Fallback" else equations.joined(element, _text)
    for look in element.iterfind("{*}rPr") if inner else ():
        if look.get("strike", "noStrike") != "noStrike":
            return ""
        if re.match("[1-9]", look.get("baseline", "")):
            inner = f"^{inner}"  # Or ten squared would read as 102.
    return f"{inner}\n" if name in ("p", "br") else inner
