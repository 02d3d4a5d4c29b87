"""Whether an answer holds the text that a task expects."""

import re
import unicodedata

# Not the tail of a longer number, and not after a minus sign. The dash in 5-12 is no sign.
_WHOLE_NUMBER = r"(?<!\d)(?<!\d\.)(?<!^-)(?<![ (=:$]-)"


def holds(answer: str, expected: str) -> bool:
    """Case, spacing, emphasis and the way a number is written do not count. 12 is not in 120, nor "no" in "not"."""
    wanted = _plain(expected)
    before = _WHOLE_NUMBER if wanted[:1].isdigit() else r"(?<![a-z])" if "a" <= wanted[:1] <= "z" else ""
    after = r"(?!\.?\d)" if wanted[-1:].isdigit() else r"(?:e?s)?(?![a-z])" if "a" <= wanted[-1:] <= "z" else ""
    return bool(wanted) and re.search(before + re.escape(wanted) + after, _plain(answer)) is not None


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = text.replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))|\*\*|`", "", text)
    return " ".join(re.sub(r"(?<![\d.])(\d+)(?:(\.\d*[1-9])0+|\.0+)(?!\.?\d)", r"\1\2", text).split())
