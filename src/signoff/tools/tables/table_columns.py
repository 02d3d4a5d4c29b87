"""Gives a column of text its type. A reading must fit every cell, and where two fit, the team file decides."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from itertools import filterfalse

from signoff.domain.errors import SignoffError
from signoff.team import schema

_BLANKS = ("", "-", "--", "\u2013", "\u2014", "n/a", "na", "NaN", "nan", "null", "none", "0000-00-00", "\\N")
_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
_MISSING = frozenset(spelling for word in _BLANKS + _ERRORS for spelling in (word, word.upper(), word.title()))
_UNIT = r"(?:(?:US|[ACR])?\$|[€£¥₹₩₽%]|USD|EUR|GBP|CHF|JPY|CAD|AUD|kr|zł)"
_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])"
_NAME = (
    r"(?i:jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|(nov|dec)(ember)?)"
)
_ZONE = r"( ?(Z|UTC|[-+]\d\d(:?\d\d)?))?"
_ISO_TIME = rf"([T ]\d\d?:\d\d(:\d\d(\.\d+)?)?{_ZONE})?"
_YEAR = r"(\d{4}|\d\d)"
_TIME = r"(,? \d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?)?"


def _number(mark: str, group: str) -> str:
    # A leading zero, a long run of digits, or a plus before a long one marks a code or a telephone number.
    whole = (
        rf"0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}(?:[{group}'\u2019\u202f]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
        rf"|[1-9]\d{{0,2}}(?: \d{{3}}(?=$|[^\d ]| \D)|(?: \d{{3}})+(?=[{mark}]| ?{_UNIT}))"
    )
    digits = rf"(?:(?:{whole})(?:[{mark}]\d+)?|[{mark}]\d+)(?:[eE][-+]\d{{1,3}}|(?<=[{mark}]\d)\d*[eE]\d{{1,3}})?"
    amount = rf"(?:{_UNIT} ?)?{digits}(?: ?{_UNIT})?"
    signed = rf"(?:{_UNIT} ?)?(?:[-\u2212]{amount}|\({amount}\))|{amount}-|\+(?!\d{{7}}){amount}"
    return rf"{amount}|{signed}"


_PATTERNS = {
    "whole": r"0|-?[1-9]\d{0,17}",
    ".": _number(".", ","),
    ",": _number(",", "."),
    "iso": rf"\d{{4}}(-{_MONTH}-|/{_MONTH}/){_DAY}{_ISO_TIME}",
    "day-first": rf"({_DAY}[-/]{_MONTH}[-/]{_YEAR}|{_DAY}\.{_MONTH}\.\d{{4}}|\d\d\.(0\d|1[0-2])\.\d\d){_TIME}",
    "month-first": rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}{_TIME}",
    "named": rf"({_DAY}[- ]{_NAME}[- ]{_YEAR}|{_NAME} {_DAY},? \d{{4}}){_TIME}",
    "clock": r"([01]?\d|2[0-3]):[0-5]\d:[0-5]\d",
    "truth": r"(?i:true|false)",
}
_ORDERS = {"day-first": ["%d %m"], "month-first": ["%m %d"], "named": ["%d %b", "%b %d"]}
_ABOUT_TIME = re.compile(r"(?i)date|datum|timestamp|^(day|when|time|created|updated)$|_(at|on)$")
_SERIAL = re.compile(r"[34]\d{4}([.,]\d+)?")
_RIVALS = {"decimal": (".", ","), "dates": ("day-first", "month-first")}


@cache
def _reader(reading: str) -> Callable[[str], re.Match[str] | None]:
    """Slow to compile, and a file that has been copied needs none."""
    return re.compile(_PATTERNS[reading], re.ASCII).fullmatch


def number(cell: str, mark: str) -> Decimal | None:
    """A cell's value, if it is a number with this decimal mark."""
    if not _reader(mark)(cell):
        return None
    size = Decimal(re.sub(f"{_UNIT}|[^-+0-9eE{mark}]", "", cell).strip("-+").replace(",", "."))
    return -size if re.search("[(\u2212]|(^|[^eE])-", cell) else size


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Column:
    def __init__(self, name: str, readings: Sequence[str] = tuple(_PATTERNS)) -> None:
        self.name, self.readings = name, list(readings)
        self.example = ""
        """A cell that is more than a whole number."""
        self.note = ""
        self.seen = self.timed = self.zoned = False
        self.marks: set[str] = set()
        self.units: set[str] = set()
        self.missing: set[str] = set()

    def observe(self, cells: Sequence[str]) -> None:
        if not self.readings:
            return
        values = set(cells)
        self.missing |= values & _MISSING
        values -= _MISSING
        seen, self.seen = self.seen, self.seen or bool(values)
        if values and not seen and _ABOUT_TIME.search(self.name) and all(map(_SERIAL.fullmatch, values)):
            self.note = "may count days as spreadsheets do, from DATE '1899-12-30'"
        if "whole" in self.readings and all(map(_reader("whole"), values)):
            self.readings = [name for name in self.readings if not values or name in ("whole", ".", ",")]
            return
        before, self.readings = self.readings, [name for name in self.readings if all(map(_reader(name), values))]
        if not self.readings:
            odd = min((sorted(filterfalse(_reader(name), values)) for name in before), key=len)
            if (seen or len(odd) <= len(values) / 2) and not re.fullmatch(r"0\d+", odd[0]):
                self.note = f"is text, because it holds {odd[0][:40]!r}: cast it to compare or add"
            return
        text = "\n".join(values)
        self.timed = self.timed or ":" in text
        self.zoned = self.zoned or bool(self.timed and re.search(r":\d\d(\.\d+)? ?[-+ZU]", text))
        self.example = self.example or min((value for value in values if re.search("[-/.,]", value[1:-1])), default="")
        if {".", ","} & {*self.readings}:
            self.units.update(re.findall(_UNIT, text))
            self.marks.update(re.findall(r"[.,]|[eE](?=[-+\d])", text))
            if len(self.units) > 1:
                self.readings, self.note = [], f"is text, because it mixes {' and '.join(sorted(self.units))}"

    def usual(self, *, commas: bool) -> list[str]:
        """Patterns for Rust's engine. From a cell that fits them all, `observe` would learn nothing more."""
        forms = [r"[^\s\S]"]
        if self.seen and {".", ","} & {*self.readings}:
            forms = [self._usual_number(commas)]
        elif self.seen and (self.example or self.readings[0] in ("clock", "truth", "named")):
            forms = [self._usual_form(name, commas) for name in self.readings]
        in_ascii = (form.replace(r"\d", "[0-9]").replace("(?i:", "(?i-u:") for form in forms)
        return ["|".join([form, *map(re.escape, sorted(self.missing))]) for form in in_ascii]

    def _usual_number(self, commas: bool) -> str:
        digits = r"0|[1-9]\d{0,17}"
        if "whole" in self.readings:
            return _PATTERNS["whole"]
        known = {one for one in self.marks if self.example and len(self.readings) == 1 and (commas or one != ",")}
        mark, group = (".", ",") if self.readings == ["."] else (",", ".")
        digits += rf"|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+" * (group in known)
        amount = f"(?:{digits})" + rf"(?:[{mark}]\d+)?" * (mark in known)
        for unit in map(re.escape, self.units):
            amount = f"(?:{unit} ?{amount}|{amount}(?: ?{unit})?)"
        return rf"[-\u2212]?{amount}|\({amount}\)|{amount}-"

    def _usual_form(self, reading: str, commas: bool) -> str:
        form = _PATTERNS[reading] if self.timed else _PATTERNS[reading].replace(_ISO_TIME, "").replace(_TIME, "")
        form = form if self.zoned else form.replace(_ZONE, "")
        return form if commas else form.replace(",?", "")

    def sql(self, cell: str, null: str) -> str:
        """The expression that reads a cell."""
        if not self.seen or not self.readings:
            return cell
        if missing := self.missing - {null}:
            cell = f"CASE WHEN {cell} NOT IN ({', '.join(map(literal, sorted(missing)))}) THEN {cell} END"
            if errors := missing - {""}:
                self.note = f"has {min(errors)!r} as NULL"
        moment = "TIMESTAMP" if self.timed else "DATE"
        match reading := self.readings[0]:
            case "whole" | "truth" | "clock":
                return f"({cell})::{ {'whole': 'BIGINT', 'truth': 'BOOLEAN', 'clock': 'TIME'}[reading] }"
            case "." | ",":
                self.note = f"is in {min(self.units)}" if self.units else self.note
                bare = f"regexp_replace({cell}, {literal(f'{_UNIT}|^[-+]|-$|[^-+0-9eE{reading}]')}, '', 'g')"
                kind = "DOUBLE" if self.marks & {reading, "e", "E"} else "BIGINT"
                size = f"ltrim(replace({bare}, ',', '.'), '-')::{kind}"
                signed = f"{size} * if(regexp_matches({cell}, '[(\u2212]|(^|[^eE])-'), -1, 1)"
                plain = rf"regexp_full_match({cell}, '-?\d+([{reading}]\d+)?')"  # most are, and are read much faster
                return f"CASE WHEN {plain} THEN replace({cell}, ',', '.')::{kind} ELSE {signed} END"
            case "iso":
                if not self.zoned:
                    return f"({cell})::{moment}"
                self.note = "is in UTC"
                # DuckDB takes a zone only directly after the seconds.
                whole = rf"regexp_replace({cell}, '([T ]\d+:\d\d)([^:])', '\1:00\2')"
                return rf"regexp_replace({whole}, ' ?UTC| ([-+Z])', '\1')::TIMESTAMPTZ::TIMESTAMP"
        times = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
        formats = [f"{order} {year}{time}" for order in _ORDERS[reading] for year in ("%y", "%Y") for time in times]
        spaced = rf"regexp_replace(regexp_replace({cell}, '[-/., ]+', ' ', 'g'), '(?i)(\d)([ap]m)$', '\1 \2')"
        short = rf"regexp_replace({spaced}, '(?i)([a-z]{{3}})[a-z]+', '\1')"
        return f"strptime({short}, [{', '.join(map(literal, formats))}])::{moment}"


def settle(where: str, columns: Sequence[Column], spec: schema.Tables, *, point: bool, workbook: bool) -> None:
    """Leaves no column with two meanings. `point` says that this kind of file writes 1.234 for a fraction."""
    for key, rivals in _RIVALS.items():
        fits = [(column, [one for one in rivals if one in column.readings]) for column in columns if column.example]
        shown = {names[0] for _, names in fits if len(names) == 1}
        for column in (column for column, names in fits if len(names) == 2):
            likely = shown or ({"."} if key == "decimal" and point and "," not in column.marks else set())
            # A workbook's stored numbers have a point, whatever its text cells have.
            sure = len(likely) == 1 and not (workbook and key == "decimal" and "," in likely | column.marks)
            if "," in column.marks and column.units & {"$", "£", "USD", "GBP"} and "," not in shown:
                likely, sure = {"."}, True
            if not (choice := getattr(spec, key) or (sure and min(likely))):
                raise SignoffError(
                    f"{where}, column `{column.name}`: {column.example!r} can be read in two ways. Beside `tables`"
                    f' in the team file, set `{key}: "{rivals[0]}"` or `{key}: "{rivals[1]}"`.'
                )
            column.readings = [choice]
