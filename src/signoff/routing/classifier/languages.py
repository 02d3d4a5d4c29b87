"""A precision holds only for the languages that it was calibrated on. py3langid tells them by their runs of bytes."""

from collections import Counter
from collections.abc import Collection, Sequence

SHARE, SAMPLE = 0.1, 2000
MARGIN = 6
"""In log-likelihood. A few words, or a name, look slightly more like some other language. Chosen on CLINC150's
validation split."""


def of(texts: Sequence[str]) -> tuple[str, ...]:
    """The commonest language, and any other that a tenth of the texts are in."""
    sample = texts[:: len(texts) // SAMPLE + 1]
    counts = Counter(_ranked(text)[0][0] for text in sample).most_common()
    return tuple(name for place, (name, count) in enumerate(counts) if not place or count >= SHARE * len(sample))


def is_other(text: str, known: Collection[str]) -> bool:
    ranked = _ranked(text)
    return all(ranked[0][1] - score > MARGIN for name, score in ranked if name in known)


def _ranked(text: str) -> list[tuple[str, float]]:
    import py3langid  # type: ignore[import-untyped]  # slow to load, and needed only once requests can be settled

    return list(py3langid.rank(text[:1000]))
