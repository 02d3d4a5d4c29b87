"""Where each letter of a PDF's page stands. pypdf does not say, and right-to-left text cannot be read without it."""

import logging
import math
from io import BytesIO
from typing import Any

from pdfminer.pdfdevice import PDFTextDevice
from pdfminer.pdffont import PDFFont, PDFUnicodeNotDefined
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
from pdfminer.pdfpage import PDFPage
from pdfminer.utils import Matrix, decode_text

from signoff.tools.documents.reading_order import Glyph

_MOST_STEPS, _DRAWING_STEPS = 500_000, 100

logging.getLogger("pdfminer").setLevel(logging.ERROR)  # It warns of each flaw that it mends, and names no file.


class Pages:
    def __init__(self, content: bytes) -> None:
        self._pages = list(PDFPage.get_pages(BytesIO(content)))
        self._fonts = PDFResourceManager()

    def glyphs(self, number: int) -> list[Glyph]:
        """In the order in which they are drawn."""
        device = _Device(self._fonts)
        PDFPageInterpreter(self._fonts, device).process_page(self._pages[number - 1])
        return device.glyphs


class _Device(PDFTextDevice):
    def __init__(self, fonts: PDFResourceManager) -> None:
        super().__init__(fonts)
        self.glyphs: list[Glyph] = []
        self._steps = 0
        self._open: list[tuple[int, object]] = []

    def _count(self, steps: int) -> None:
        """Drawings may hold each other many times over, so that a small page would never end."""
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise OverflowError

    def begin_figure(self, name: str, bbox: object, matrix: Matrix) -> None:
        self._count(_DRAWING_STEPS)

    def begin_tag(self, tag: object, props: object = None) -> None:
        self._open.append((len(self.glyphs), props.get("ActualText") if isinstance(props, dict) else None))

    def end_tag(self) -> None:
        """Glyphs that draw a letter together, such as its body and its dots, come with the text that they stand for."""
        start, actual = self._open.pop() if self._open else (0, None)
        if isinstance(actual, bytes) and (drawn := self.glyphs[start:]):
            wide = [glyph for glyph in drawn if glyph.right > glyph.left] or drawn
            left, right = min(glyph.left for glyph in wide), max(glyph.right for glyph in wide)
            self.glyphs[start:] = [wide[0]._replace(text=decode_text(actual), left=left, right=right)]

    def render_char(
        self, matrix: Matrix, font: PDFFont, size: float, scaling: float, _: float, code: int, *__: Any
    ) -> float:
        try:
            text = font.to_unichr(code)
        except PDFUnicodeNotDefined:
            text = "\ufffd" if font.char_width(code) else ""
        self._count(1)
        advance = font.char_width(code) * size * scaling
        a, b, c, d, x, y = matrix
        if scale := math.hypot(a, b):  # Measured along the line, which may be turned.
            left, height = (x * a + y * b) / scale, abs(size) * math.hypot(c, d)
            self.glyphs.append(Glyph(text, left, left + advance * scale, (y * a - x * b) / scale, height))
        return advance
