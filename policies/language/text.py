"""Measuring and shortening text, with no tokenizer to download."""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache
from string import ascii_uppercase, digits, whitespace
from typing import Any

_SENTENCE = re.compile(r"(?:[^.!?。！？\n]++|[.!?](?!\s))*+[.!?。！？]?")  # noqa: RUF001
_KINDS = bytes.maketrans(f"{digits}@{ascii_uppercase}{whitespace}".encode(), b"1" * 11 + b"A" * 26 + b" " * 6)
_DIGIT = re.compile(r"\d")
_IDENTIFIER = re.compile(
    r"(?<![\w@.+-])(?:[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
    r"|(?:(?=[\w-]{0,63}\d)\w[\w-]{2,63}|[A-Z]{5,12})(?<!-)(?![\w-]))",
    re.ASCII,  # Chinese and Japanese put no space between an identifier and the words around it
)
# Some chat templates put the opening tag in the prompt, so that a reply has only the closing one.
_THOUGHT = re.compile(r"\A\s*<think(?:ing)?>.*?(?:</think(?:ing)?>|\Z)|\A(?:(?!<think>|```).)*?\n</think>\n", re.DOTALL)
DEEPEST = 50
"""Levels of nesting. Pydantic and the rules' engine give up not far past this."""


def tokens(text: str) -> int:
    """An estimate: four characters of ASCII a token, and far fewer of other scripts."""
    return (_quarters(text) + 3) // 4


def few_tokens(text: str) -> int:
    """A lower estimate for other scripts, by which to tell that a server read less than it was sent."""
    return (len(text.encode(errors="replace")) + 3) // 4


def _quarters(text: str) -> int:
    """Of a token: 1 for a character of ASCII, 3 of Arabic or Russian, 5 of Chinese or Thai, and 7 for an emoji."""
    return len(text) if text.isascii() else 2 * len(text.encode(errors="replace")) - len(text)


def clean(text: str) -> str:
    """Without what a database or a JSON encoder would refuse."""
    return text.encode(errors="replace").decode().replace("\0", "")


def head(text: str, budget: int) -> str:
    start = text[: (room := max(budget, 0) * 4)]
    if _quarters(start) <= room:
        return start
    return start[: bisect_right(range(1, len(start)), room, key=lambda end: _quarters(start[:end]))]


def clip(text: str, budget: int) -> str:
    """At most `budget` tokens, JSON's escapes included: the start and the end, where a request says what it wants."""
    short, room = text if tokens(text) <= budget else _ends(text, budget), budget
    while short and (sent := tokens(_escaped(short))) > budget:
        room = min(room, tokens(short)) * budget // sent
        short = _ends(text, room)
    return short


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _ends(text: str, budget: int) -> str:
    if budget < 8:
        return head(text, budget)
    return f"{head(text, budget * 2 // 3)} [...] {head(text[-budget * 4 :][::-1], budget // 3 - 2)[::-1]}"


def first(texts: Iterable[str], budget: int) -> list[str]:
    """As many as fit, each of them whole, with room for a separator."""
    kept, left = [], budget * 4
    for text in texts:
        if (left := left - _quarters(_escaped(text)) - 1) < 0:
            break
        kept.append(text)
    return kept


def sentences(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _SENTENCE.findall(text))))


def words(text: str) -> frozenset[str]:
    return _words(text) if len(text) < 20_000 else _words.__wrapped__(text)


@lru_cache(maxsize=256)
def _words(text: str) -> frozenset[str]:
    """Kept, because the next hops compare the same goals and reports again."""
    return frozenset(re.findall(r"\w+", " ".join(set(text.casefold().split()))))


def identifiers(text: str) -> list[str]:
    """Addresses, codes in capitals and words with a digit in them: what a later step may have to repeat exactly."""
    kinds, found = text.encode("ascii", "replace").translate(_KINDS).replace(b"AAAAA", b"11111") + b" ", []
    end = 0
    while (at := kinds.find(b"1", end)) >= 0:  # the pattern is slow, so it gets only the words that could hold one
        start, end = kinds.rfind(b" ", 0, at) + 1, kinds.find(b" ", at)
        found += _IDENTIFIER.findall(text, start, end)
    return list(dict.fromkeys(found))


def excerpt(text: str, budget: int) -> str:
    """At most `budget` tokens of whole sentences, in their order. Those that bring a new figure are taken first."""
    if tokens(text) <= budget:
        return text
    kept = []
    ranked, shortest = _ranked(text)
    for place, part, size in ranked:
        if size < budget - 2:
            kept.append((place, part))
            budget -= size + 1
        elif budget - 2 <= shortest:
            break
    return " ".join(part for _, part in sorted(kept)) + " [...]" if kept else clip(text, budget)


@lru_cache(maxsize=32)
def _ranked(text: str) -> tuple[list[tuple[int, str, int]], int]:
    """Each sentence with its place and tokens, and the fewest of those. The next hops show the same reports again."""
    parts, seen, news = sentences(text), set[str](), []
    for part in parts:
        figures = set(re.findall(r"\b[^\W\d]*\d\w*", part[:2000])) if _DIGIT.search(part) else set()
        news.append(bool(figures - seen))
        seen |= figures
    order = sorted(range(len(parts)), key=lambda place: (not news[place], 0 < place < len(parts) - 1))
    sizes = list(map(tokens, parts))
    return [(place, parts[place], sizes[place]) for place in order], min(sizes, default=0)


def without_thoughts(text: str) -> str:
    return (_THOUGHT.sub("", text) if "<think" in text or "</think>" in text else text).strip()


def find_json(text: str) -> Any:
    """The JSON value in a model's reply, which may stand in a code fence or after some words. Raises ValueError."""

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    decoder = json.JSONDecoder(parse_constant=refuse, strict=False)
    fence = re.search(r"^```\w*\s*$", text, re.MULTILINE)
    start = re.compile(r"[{\[]").search(text, fence.end() if fence else 0) or re.search(r"[{\[]", text)
    try:
        return storable(decoder.raw_decode(text, start.start())[0] if start else decoder.decode(text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def storable(value: Any, depth: int = 0) -> Any:
    """A JSON value as the ledger can write it and read it back. Raises ValueError where there is no such form."""
    if depth > DEEPEST:
        raise ValueError("it is nested too deeply")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("it holds a number that is too large")
    if isinstance(value, dict):
        return {clean(key): storable(part, depth + 1) for key, part in value.items()}
    if isinstance(value, list):
        return [storable(part, depth + 1) for part in value]
    return clean(value) if isinstance(value, str) else value
