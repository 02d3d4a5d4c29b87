"""Where a request in English may divide. Whether the clauses are for different workers is the classifier's call."""

import re
from collections.abc import Sequence
from itertools import pairwise

from signoff.policies.language.text import tokens

MOST = 6
"""A request with more clauses is left to a model."""

_OPENER = (
    r"(?:what|what's|whats|when|where|which|who|whose|why|how|can|could|would|will|should|may|do|does|did|is|are|was"
    r"|were|has|have|please|i\s(?:want|need|would|also)|i'd|tell|show|give|list|check|look|find|get|let|explain|send"
    r"|issue|process|refund|reimburse|pay|cancel|book|make|create|add|remove|delete|update|change|set|write|draft"
    r"|email|call|remind|schedule|summari[sz]e|translate|compare|calculate|count|search|confirm|reset|transfer"
    r"|put|play|turn|start|stop|run|fix|help|say)\s"
)
_LINK = r"(?:and|also|then|plus|but|after\sthat|additionally|finally|by\sthe\sway)\b,?\s"
_BREAK = re.compile(
    rf"""(?<=[.?!])(?<!\b\w\.)(?<!\b(?:mr|ms|dr|no)\.)\s(?:[-*•]\s|\d[.)]\s)?(?:{_LINK})*  # a new sentence
    | \s?[;\n]\s?(?:[-*•]\s|\d[.)]\s)?(?:{_LINK})*  # a list
    | ,?\s(?:{_LINK}|&\s)+(?={_OPENER})             # "and tell me"
    | ,?\s(?:and\s(?:also|then)|as\swell\sas)\s
    | ,\s(?:{_LINK})+
    | ,\s(?={_OPENER})
    | \sand\s(?=(?:the|your|our|my)\s\S+\s\S)       # "and the leave policy"
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ASKS = re.compile(rf"{_OPENER}|.*\?$", re.IGNORECASE | re.DOTALL)
_STATES = re.compile(
    r"(?:i|we|it|he|she|they|if|when|since|because|after|before|hi|hello|hey|thanks?)\b"
    r"|.*\b(?:is|was|are|were|has|have|had|\w+ed)\b",
    re.IGNORECASE,
)
# Words that name no subject, as in "can you tell me" and "I would like to try".
_EMPTY = re.compile(
    r"(?:\W*\b(?:a|the|i|i'd|me|you|we|us|to|so|if|not|that|this|what|how|can|could|would|will|do|does|is|are|please"
    r"|want|need|like|try|tell|show|let|know|check|look|see|go|ahead|get|help|think|possible|ok|okay|thank)\b)*\W*",
    re.IGNORECASE,
)
_LEANS = re.compile(r"\b(?:it|them|one|those|if so|if not|the (?:result|same)|that\W*$)\b", re.IGNORECASE)


def clauses(request: str) -> list[str]:
    """The things that a request asks for, in its own words. What only gives background stays with its neighbour."""
    text = re.sub(r"\s+", lambda gap: "\n" if "\n" in gap[0] else " ", request.strip())
    breaks = [(0, 0), *(found.span() for found in _BREAK.finditer(text)), (len(text), len(text))]
    spans: list[tuple[int, int]] = []
    begin = 0
    for (_, start), (end, following) in pairwise(breaks):
        if _stands(text[start:end]):
            spans.append((begin, end))
            begin = following
    if len(spans) < 2:
        return [request]
    spans[-1] = (spans[-1][0], len(text))
    return [text[start:end] for start, end in spans]


def fragments(request: str) -> list[str]:
    """Every stretch that could be a request, however it is phrased. Too loose to hand out, but grounds for doubt."""
    pieces = (piece for clause in _BREAK.split(request) for piece in re.split(r"(?i)\band\b", clause))
    return [piece.strip() for piece in pieces if len(piece.split()) > 2 and not _EMPTY.fullmatch(piece)]


def halves(request: str) -> list[str]:
    """Grounds for doubt in any language: of two requests in one, each half is mostly the one or the other."""
    middle = len(request) // 2
    gaps = [at for at in range(middle // 2, middle * 3 // 2) if request[at].isspace()]
    cut = min(gaps, key=lambda at: abs(at - middle), default=middle)
    return [request[:cut], request[cut:].strip()] if tokens(request) >= 10 else []


def leans(clause: str) -> bool:
    """The clause points back at another, so it cannot be handed out on its own."""
    return _LEANS.search(clause) is not None


def gather(workers: Sequence[str], texts: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """One part for each worker, with all of its clauses."""
    given: dict[str, list[str]] = {}
    for worker, text in zip(workers, texts, strict=True):
        given.setdefault(worker, []).append(text)
    return tuple((worker, "\n".join(own)) for worker, own in given.items())


def _stands(piece: str) -> bool:
    asks = _ASKS.match(piece) or not _STATES.match(piece)
    return bool(asks) and len(piece.split()) > 1 and not _EMPTY.fullmatch(piece)
