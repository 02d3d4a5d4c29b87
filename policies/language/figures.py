"""Reads the numbers, dates, times and identifiers out of a text, whatever their spelling."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Literal, NamedTuple


class Number(NamedTuple):
    """One reading of a number. `step` is the place of its last digit: 0.01 for 1.25, 100,000 for 1.2 million."""

    value: float
    step: float = 1.0
    unit: str = ""


class Figure(NamedTuple):
    """Something exact in a text. A source that has one of its `keys`, or one of its `numbers`, supports it."""

    kind: Literal["number", "word", "date", "time", "identifier"]
    text: str
    start: int
    numbers: tuple[Number, ...] = ()
    keys: tuple[str, ...] = ()


_MONTHS = {
    name: number
    for number, names in enumerate(
        [
            "january jan enero janvier januar janeiro gennaio januari",
            "february feb febrero février februar fevereiro febbraio februari",
            "march mar marzo mars märz março maart",
            "april apr abril avril aprile",
            "may mayo mai maio maggio mei",
            "june jun junio juin juni junho giugno",
            "july jul julio juillet juli julho luglio",
            "august aug agosto août augustus",
            "september sep sept septiembre septembre setembro settembre",
            "october oct octubre octobre oktober outubro ottobre",
            "november nov noviembre novembre novembro",
            "december dec diciembre décembre dezember dezembro dicembre",
        ],
        start=1,
    )
    for name in names.split()
}
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELT = {word: n for n, word in enumerate(_SMALL.split())} | {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SHORT_SCALES = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9, "mio": 1e6, "mrd": 1e9, "万": 1e4, "亿": 1e8}
_SHORT_SCALES |= dict.fromkeys(["millions", "millones", "millionen", "milhões", "milioni", "miljoen"], 1e6)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800, "month": 2628000, "year": 31536000}
_UNITS = {unit + plural: unit for unit in SECONDS for plural in ("", "s")}
_UNITS |= {"min": "minute", "mins": "minute", "hr": "hour", "hrs": "hour", "%": "%", "percent": "%"}
_UNITS |= dict.fromkeys(["$", "€", "£", "¥", "₹", "dollar", "dollars", "euro", "euros", "usd", "eur", "gbp"], "money")

_MONTH = "|".join(sorted(_MONTHS, key=len, reverse=True))
_WORD = "|".join(sorted(_SPELT | _SCALES, key=len, reverse=True))
NUMBER_WORD = rf"\b(?:{_WORD})\b"
_TH = r"(?:st|nd|rd|th|er|º)?"
_DIGITS = re.compile(
    rf"""(?=\d)(?:
      (?P<iso>(?P<iy>\d{{4}})[-/年](?P<im>[01]?\d)(?:[-/月](?P<id>[0-3]?\d)|(?<=-[01]\d)|月)(?!\d))
    | (?P<slashed>(?P<sa>[0-3]?\d)(?P<mark>[-/.])(?P<sb>[0-3]?\d)(?P=mark)(?P<sy>\d{{4}}|(?<=/)\d\d)(?!\d))
    | (?P<dotted>(?P<od>0[1-9]|[12]\d|3[01])\.(?P<om>0[1-9]|1[0-2])\.(?=\ (?:um|bis|ab|und)\b|,))
    | (?P<clock>(?P<h>[0-2]?\d)(?:[:h](?P<min>[0-5]\d)(?::\d\d(?:\.\d+)?)?(?!\d)
        |(?:\.(?P<dot>[0-5]\d))?(?=\ ?(?:[ap]\.?m|uhr)\b))
        (?:\ ?(?P<half>[ap])\.?m\b)?)
    | (?P<day>(?P<dd>[0-3]?\d){_TH}\.?[ -](?:of\ |de\ )?(?P<dm>{_MONTH})\b(?:\.?,?[ -](?:de\ )?(?P<dy>\d{{4}})\b)?)
    | (?P<number>\d{{1,3}}(?:[ \u00a0\u202f'\u2019]\d{{3}}(?!\d)){{1,5}}(?:[.,]\d+)?
        |\d+(?:(?:\.|,(?!\d{{4}}-\d|\d\d?:\d))\d+){{0,30}}(?:e[-+]\d\d?\b)?)  # in CSV a date may follow the comma
    )""",
    re.VERBOSE,
)
_AFTER_MONTH = re.compile(rf"\.?,? (?:the )?(?:([0-3]?\d){_TH}\b(?![.,:]\d{{1,3}}\b)(?:,? (\d{{4}})\b)?|(\d{{4}})\b)")
_IN_WORDS = re.compile(rf"(?:{_WORD})(?:(?:[ -]|(?<=hundred) and |(?<=thousand) and )(?:{_WORD})\b){{0,12}}")
_TOKEN = re.compile(
    r"[a-z0-9_]{1,64}+(?:[.+-][a-z0-9_]{1,64}+){0,4}+@[a-z0-9-]+(?:\.[a-z0-9-]+)+|[a-z_à-ÿ][a-z0-9_à-ÿ]*|\d"
)
_SUFFIX = re.compile(r"[ \u00a0-]?(?:(?:business|working|calendar) )?([%€£$万亿]|[a-zõ]+)")
_DIGIT = re.compile(r"\d")
_HINT = re.compile(r"[\d@]")
NUMBER_WORDS = frozenset(_SPELT | _SCALES)
_LEAD = len("septiembre., the ")
_CODE = re.compile(r"\d{1,8}[a-z]+\d[a-z0-9]*")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?|\d+(?:\.\d+)?")
_SHORT_TIME = re.compile(r"(?<![\d:])([0-2]?\d):(\d)(?![\d:])")
_SWAP = str.maketrans(",.", ".,")


def figures(text: str) -> Iterator[Figure]:
    """Every figure in the text, in order."""
    # İ is the one letter whose lower case is longer, which would shift the offsets.
    low = text.replace("İ", "I").replace("\N{EN DASH}", "-").lower()
    hints, end = _hints(low), 0
    while (hint := bisect_left(hints, end)) < len(hints):
        # The words long before it can begin no figure.
        if not (token := _TOKEN.search(low, max(end, low.rfind(" ", end, max(hints[hint] - _LEAD, 0))))):
            return
        (start, end), word = token.span(), token[0]
        if word.isdecimal():
            figure = _from_digits(text, low, start)
        elif word in _MONTHS and (date := _AFTER_MONTH.match(low, end)):
            key = _date(date[2] or date[3], _MONTHS[word], date[1])
            figure = Figure("date", text[start : date.end()], start, keys=(key,))
        elif (word in _SPELT or word in _SCALES) and (spelt := _IN_WORDS.match(low, start)):
            number = _from_words(spelt[0])._replace(unit=_UNITS.get(_suffix(low, spelt.end())[0], ""))
            figure = Figure("word", text[start : spelt.end()], start, (number,))
        elif word.isalpha() or not ("@" in word or _DIGIT.search(word)):
            continue
        elif word[0] == "t" and low[start - 1 : start].isdecimal():  # the T between an ISO date and its time
            figure = _from_digits(text, low, start + 1) if word[1].isdecimal() else None
        else:
            figure = Figure("identifier", text[start:end], start, keys=(word,))
        if figure:
            end = figure.start + len(figure.text)
            yield figure


def _hints(low: str) -> list[int]:
    """Each figure has one of these places in its first word, or at most `_LEAD` characters after its start."""
    found = [match.start() for match in _HINT.finditer(low)]
    for word in filter(low.__contains__, NUMBER_WORDS):
        at = -1
        while (at := low.find(word, at + 1)) >= 0:
            if not any("a" <= beside <= "z" for beside in (low[at - 1 : at], low[at + len(word) : at + len(word) + 1])):
                found.append(at)
    return sorted(found)


def short_times(text: str) -> Iterator[Figure]:
    """Times that a program wrote without padding, such as 9:0. `figures` reads two numbers, as in a score."""
    for match in _SHORT_TIME.finditer(text) if ":" in text else ():
        yield Figure("time", match[0], match.start(), keys=(f"{int(match[1]) % 24}:{int(match[2]):02}",))


def _from_digits(text: str, low: str, start: int) -> Figure | None:
    match = _DIGITS.match(low, start)
    if not match:
        return None
    shown = text[start : match.end()]
    if match["iso"] and 1 <= int(match["im"]) <= 12:
        return Figure("date", shown, start, keys=(_date(match["iy"], match["im"], match["id"]),))
    if match["slashed"]:
        year, a, b = match["sy"].rjust(4, "0").replace("00", "20", len(match["sy"]) == 2), match["sa"], match["sb"]
        return Figure("date", shown, start, keys=(_date(year, a, b), _date(year, b, a)))
    if match["dotted"]:
        return Figure("date", shown, start, keys=(_date(None, match["om"], match["od"]),))
    if match["day"] and shown.endswith(" may"):  # the verb
        return Figure("number", match["dd"], start, (Number(int(match["dd"])),))
    if match["day"]:
        return Figure("date", shown, start, keys=(_date(match["dy"], _MONTHS[match["dm"]], match["dd"]),))
    if match["clock"]:
        hour, minute = int(match["h"]), match["min"] or match["dot"] or "00"
        hours = [hour % 12 + 12 * (match["half"] == "p")] if match["half"] else [hour]
        if not match["half"] and hour < 12 and len(match["h"]) == 1:
            hours.append(hour + 12)
        return Figure("time", shown, start, keys=tuple(f"{hour % 24}:{int(minute):02}" for hour in hours))
    if match["iso"]:  # a span of years, such as 2013-14
        return Figure("number", match["iy"], start, (Number(int(match["iy"])),))
    if code := _CODE.match(low, start):
        return Figure("identifier", text[start : code.end()], start, keys=(code[0],))
    if len(shown) > 15 and shown.isdecimal():  # more digits than a float keeps
        return Figure("identifier", shown, start, keys=(shown,))
    suffix, end = _suffix(low, match.end())
    readings = _readings(match[0])
    if not readings:  # more decimals than a float keeps
        return Figure("identifier", shown, start, keys=(shown,))
    if low[start - 1 : start] == "." and match[0].isdecimal() and not low[start - 2 : start - 1].isalnum():
        readings += _readings("0." + match[0])
    if scale := _SCALES.get(suffix) or _SHORT_SCALES.get(suffix):
        scaled = [(value * scale, step * scale) for value, step in readings]
        readings = scaled + readings * (len(suffix) == 1)  # 5m may be five metres
        shown, suffix = text[start:end], _suffix(low, end)[0]
    unit = "money" if _UNITS.get(low[start - 1 : start]) == "money" else _UNITS.get(suffix, "")
    return Figure("number", shown, start, tuple(Number(value, step, unit) for value, step in readings))


def _readings(digits: str) -> list[tuple[float, float]]:
    """Value and step, the English reading first: 1,234 is also a decimal in German, and 7,25 may be two cells."""
    if "e" in digits:
        mantissa, exponent = digits.split("e")
        return [(value * 10.0 ** int(exponent), step * 10.0 ** int(exponent)) for value, step in _readings(mantissa)]
    if digits.isdecimal():
        return [(float(digits[:30]), 1.0)]
    joined = re.sub(r"[^\d.,]", "", digits)
    found = [
        (float(spelling.replace(",", "")), 10.0 ** -len(spelling.partition(".")[2]))
        for spelling in dict.fromkeys([joined, joined.translate(_SWAP)])
        if len(spelling) < 40 and _GROUPED.fullmatch(spelling)
    ]
    if joined != digits or not _GROUPED.fullmatch(digits):
        parts = re.split(r"[^\d.]", digits)
        found += [reading for part in (parts if len(parts) > 1 else digits.split(".")) for reading in _readings(part)]
    return found


def _from_words(words: str) -> Number:
    total = group = 0
    step = 1
    for word in re.split("[ -](?:and )?", words):
        step = _SCALES.get(word, 1)
        if step >= 1000:
            total, group = total + (group or 1) * step, 0
        else:
            group = (group or 1) * step if step > 1 else group + _SPELT.get(word, 0)
    return Number(total + group, step if step > 12 else 1)


def _suffix(low: str, at: int) -> tuple[str, int]:
    match = _SUFFIX.match(low, at)
    return (match[1], match.end()) if match else ("", at)


def _date(year: str | None, month: str | int, day: str | None) -> str:
    """Year/month/day, with the parts that were not given left empty."""
    return "/".join(str(int(part)) if part else "" for part in (year, month, day))
