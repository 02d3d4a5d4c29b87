"""The rows of a workbook's sheet as a person reads them, merged cells included."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

TOTAL = re.compile(
    r"(?i)((grand |sub-? ?)?totals?|sum|summe|gesamt(summe)?|totaal|totale|total général|итого|合计|合計|总计) ?:?"
)
Spans = dict[int, list[range]]
"""By a row's number, from 1, the columns of each cell that is merged across it."""


class Sheet:
    """A file holds a merged cell's value only in its first cell. `notes` is complete once `rows` has been read."""

    def __init__(self, sheet: "CalamineSheet", decimal: str) -> None:
        self._sheet, self._decimal = sheet, decimal
        self.notes: list[str] = []
        self.spans: Spans = defaultdict(list)
        self._down: dict[int, dict[int, int]] = defaultdict(dict)
        margin = sheet.start[1] if sheet.start else 0  # Calamine gives the empty rows above, but not the columns.
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            if not 0 <= left - margin < sheet.width:
                continue
            if right > left:
                self.spans[bottom + 1].append(range(left - margin, right - margin + 1))
            else:
                self._down[top][left - margin] = bottom

    def rows(self) -> Iterator[list[str]]:
        held: dict[int, tuple[int, Any]] = {}
        for at, row in enumerate(self._sheet.iter_rows() if self._sheet.height else ()):
            for column, bottom in self._down.get(at, {}).items():
                # A repeated amount would be added up twice. In the first column a number is a label, such as a year.
                if column == 0 or type(row[column]) not in (int, float):
                    held[column] = bottom, row[column]
                elif not self.notes:
                    self.notes.append(f"A number that is merged over rows, as from row {at + 1}, is only in the first.")
            # The lower half of a tall record stays empty, and a total must not look like one more record.
            own = next((str(value).strip() for value in row if value != ""), "")
            for column, (bottom, value) in held.items() if own and not TOTAL.fullmatch(own) else ():
                if at <= bottom:
                    row[column] = value
            yield list(map(self._text, row))

    def _text(self, value: object) -> str:
        if isinstance(value, float):  # Spreadsheets show 15 digits, and keep whole numbers as fractions.
            shown = f"{value:.0f}" if value.is_integer() and abs(value) < 1e18 else f"{value:.15g}"
            return shown.replace(".", self._decimal)
        return str(value)
