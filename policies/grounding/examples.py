"""Tells a figure or a quotation that shows the user what to write from one that claims something.

The phrases here only spare a right answer its return. What they excuse is still doubtful.
"""

import re

from signoff.policies.language.figures import Figure
from signoff.policies.language.sentences import is_question

INVITES = re.compile(
    r"\b(?:provide|tell|give|send|share|enter|type|reply|respond|answer(?! is)|say|specify|confirm|choose|select|pick|"
    r"need your|let me know|reasons?|options?|either|format|looks? (?:something )?like|(?:start|begin)s? with|"
    r"bitte|nennen|geben|brauche|benötige|por favor|indique\w*|veuillez)\b|请",
    re.IGNORECASE,
)
_EXPLICIT = (
    r"\be\.? ?g\b|\bexample\b|\bfor instance|\bz\. ?B\.|\bbeispiel|\bbspw|\bp\. ?e[jx]\.|\bejemplo|\bexempl[eo]|"
    r"\besempio|\bbijv|\bnp\.|например|例|比如|مثل"
)
_LOOSE = r"\bsuch as|\bas in\b|\blike\b(?<!you like)(?<!would like)(?<!d like)|\bformat(?:ted)?\b|\bso aus\b"
_MARKER = re.compile(f"{_EXPLICIT}|{_LOOSE}", re.IGNORECASE)
_OPEN_EXAMPLE = re.compile(rf"(?:{_EXPLICIT})[^)\uff09\n]*$|\((?:{_LOOSE})[^)\n]*$", re.IGNORECASE)
EXAMPLE = re.compile(
    rf"(?:{_EXPLICIT}|{_LOOSE})\.?(?:[^\w()]{{0,6}}(?:is|as|of|be|this)\b)?"
    r"(?:[^\w()]{1,6}(?:\S{0,40}[\d@]\S{0,40}|or|and)){0,4}[^\w()]{0,6}(?:[A-Z]{1,4}-)?$",
    re.IGNORECASE,
)
"""Matches the text that leads up to an example."""
_PLACEHOLDER = re.compile(r"^\D+0000|^0000|^\D*1234|xxx|@example\.|^123$", re.IGNORECASE)
_FORM = re.compile(
    r"[ -]?(?:(?:derniers|ultime|últimos) )?"
    r"(?:digit|character|letter|ziffer|stell|zeichen|d[ií]gito|chiffre|cifr|cijfer|cyfr|цифр|位|桁|أرقام)",
    re.IGNORECASE,
)
_DICTATES = re.compile(r'\b(?:type|reply|respond|say|just answer)(?: with)?:? ["“][^"”]{1,80}["”]\W*$', re.IGNORECASE)
_SCALE = re.compile(r"\d(?: stars?)?(?: out of |/)(?:5|10)$")
_FIELD = re.compile(r"x\d|(?:address|line|street)_?[123]", re.IGNORECASE)


def is_specimen(sentence: str) -> bool:
    """Whether the whole sentence shows what to write, so that its names and words claim nothing."""
    if _DICTATES.search(sentence):
        return True
    return bool(_MARKER.search(sentence[:16])) and any(map(_PLACEHOLDER.search, sentence.split()))


def is_example(figure: Figure, text: str, *, is_read: bool) -> bool:
    """Whether it shows how to write something. "Fees such as $40 apply" is a claim all the same.

    `text` has a sentence on each line. `is_read`: code knows the phrases of the figure's language.
    """
    *earlier, before = text[max(0, figure.start - 240) : figure.start].split("\n")[-2:]
    line = before + text[figure.start : figure.start + 120].partition("\n")[0]
    asks = [is_question(part) or bool(INVITES.search(part)) for part in (line, *earlier)]
    if _PLACEHOLDER.search(figure.text) and not any(number.unit for number in figure.numbers):
        aside = before.count("(") > before.count(")")
        if _MARKER.search("".join([*earlier, before])) or (figure.kind == "identifier" and (aside or not is_read)):
            return True
    if asks[0] and _OPEN_EXAMPLE.search(before):
        return True
    marked = EXAMPLE.search("\n".join([*earlier, before])[-120:]) or _OPEN_EXAMPLE.search(before)
    shows_a_form = any(asks) or any(map(_PLACEHOLDER.search, line.split()))
    return bool(marked) and shows_a_form and not any(number.unit for number in figure.numbers)


def is_form(figure: Figure, text: str) -> bool:
    """Whether it only says how something is written: "the last 4 digits", or the 5 of "4.5 out of 5 stars"."""
    end = figure.start + len(figure.text)
    if _SCALE.search(text[max(0, end - 20) : end]):
        return re.search("star|rat(?:ed|ing)|score", text[max(0, figure.start - 80) : end + 40]) is not None
    if figure.kind == "identifier":  # "Lamp (x2)" and "address1" have no code in them
        return _FIELD.fullmatch(figure.text) is not None
    last_four = text.endswith("last 4", 0, end) and re.match(r" of\b|[:.?)]", text[end : end + 4])
    return bool(last_four or (len(figure.text) <= 2 and _FORM.match(text, end)))
