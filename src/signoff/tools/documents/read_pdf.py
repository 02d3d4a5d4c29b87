"""Reads the text of a PDF page by page, and names the pages that have none."""

import logging
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any

from signoff.tools.documents import reading_order
from signoff.tools.documents.sections import MAX_MEGABYTES, Note, Passage, Unreadable, some_of

if TYPE_CHECKING:
    from pypdf import PageObject

    from signoff.tools.documents.pdf_glyphs import Pages

MAX_PAGES = 10_000
PAGE_MEGABYTES = 10
STAMP_CHARS = 30
"""A scanner may add this much text to a picture of a page, such as its number."""


def read(content: bytes) -> Iterator[Passage | Note]:
    from pypdf import PdfReader
    from pypdf.errors import LimitReachedError

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # It warns of each flaw that it mends, and names no file.
    document = PdfReader(BytesIO(content))
    if document.is_encrypted and not document.decrypt(""):
        raise Unreadable("needs a password; save a copy without one")
    if len(document.pages) > MAX_PAGES:
        raise Unreadable(f"over {MAX_PAGES:,} pages; split it")
    missed: dict[str, list[int]] = {}
    left = MAX_MEGABYTES * 2**20
    placed = cache(lambda: _placed(content))
    for number, page in enumerate(document.pages, 1):
        try:
            text, problem = _page(page)
        except LimitReachedError:
            raise Unreadable(f"page {number} unpacks to too much; export it again") from None
        except Exception:  # A damaged page can fail anywhere in the parser.
            text, problem = "", "damaged"
        if reading_order.RIGHT_TO_LEFT.search(text):
            try:
                text = reading_order.text(placed().glyphs(number))
            except Exception:  # This parser mends fewer flaws, and the words can still be found.
                problem = "its right-to-left text may be out of order; export it again"
        if (left := left - len(text)) < 0:
            raise Unreadable(f"over {MAX_MEGABYTES} MB of text; split it")
        if problem:
            missed.setdefault(problem, []).append(number)
        yield Passage((), text, f"page {number}")
    for problem, pages in missed.items():
        yield Note(some_of("page", pages, len(document.pages)) + problem)


def _placed(content: bytes) -> "Pages":
    from signoff.tools.documents.pdf_glyphs import Pages

    return Pages(content)


def _page(page: "PageObject") -> tuple[str, str]:
    """The page's text, and what is wrong with it."""
    contents = page.get_contents()
    drawn = contents.get_data() if contents is not None else b""
    resources: Any = page.get("/Resources", {})
    objects = [each.get_object() for each in resources["/XObject"].values()] if "/XObject" in resources else []
    forms = (each.get_data() for each in objects if each.get("/Subtype") == "/Form")
    size = len(drawn)
    while size <= PAGE_MEGABYTES * 2**20 and (form := next(forms, None)) is not None:
        size += len(form)
    if size > PAGE_MEGABYTES * 2**20:
        return "", f"over {PAGE_MEGABYTES} MB a page when unpacked"
    text = page.extract_text().strip()
    if sum(not (char.isprintable() or char.isspace()) or char == "\ufffd" for char in text) > len(text) / 3:
        return "", "its fonts hide the text; run OCR on it"
    # With no text at all, a page that draws this much has its letters as shapes or as an inline picture.
    if (len(text) < STAMP_CHARS and b"Do" in drawn.split()) or (not text and len(drawn) > 1000):
        return text, "scanned, or only pictures; run OCR on it"
    return text, ""
