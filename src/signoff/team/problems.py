"""Gathers what is wrong with a team file, each as `FILE:LINE: what is wrong. The likely fix.`"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from signoff.domain.errors import TeamError

Place = tuple[str | int, ...]
"""The keys and positions that lead to a value."""

_TOO_LONG_FOR_CHANCE = 8
_SECRET = re.compile(
    r"""
    \b(?:sk|pk|rk|gsk|xai|hf|gh[pousr]|github_pat|glpat|xox[a-z])[-_](?=[\w-]*[A-Z0-9])[\w-]{12,}
    | \b(?:AKIA|AIza|eyJ)[\w.-]{16,}
    | (?<![\w/-])(?=[\w-]*?(?=[A-Za-z]*\d)[A-Za-z0-9]{24})[\w-]+  # A long run of letters and digits.
    | (?<=://)[^/\s@]+(?=@)  # A login in a URL.
    | (?<=Bearer\ )[\w.~+/=-]+
    """,
    re.VERBOSE,
)


def looks_secret(text: str) -> bool:
    return _SECRET.search(text) is not None


def closest(word: str, known: Iterable[str]) -> str | None:
    by_lower = {name.lower(): name for name in known}
    return next((by_lower[name] for name in get_close_matches(word.lower(), by_lower, 1)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """The likely fix for a word that should have been one of `known`."""
    names = list(known)
    if close := closest(word, names):
        return f"Did you mean `{close}`?"
    return f"Use one of: {', '.join(names)}." if names else "Remove it."


def _cut(value: str) -> str:
    return value if len(value) <= 300 else f"{value[:200]}...{value[-1]}"


@dataclass
class Problems:
    path: Path
    lines: dict[Place, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    filled: list[tuple[Place, str, str]] = field(default_factory=list)
    """Where a variable was filled in, how it was written and its value."""
    typed: bool = True
    """A person typed it as YAML, so a fix may speak of quotes and indentation."""
    _errors: list[tuple[int, str]] = field(default_factory=list)

    def add(self, where: Place | int, message: str) -> None:
        self._errors.append((self._line(where), self._unfilled(where, message)))

    def warn(self, where: Place, message: str) -> None:
        self.warnings.append(self._format(self._line(where), self._unfilled(where, message)))

    def __len__(self) -> int:
        return len(self._errors)

    def error(self) -> TeamError:
        errors = sorted(dict.fromkeys(self._errors), key=lambda error: error[0])
        return TeamError("\n".join(self._format(*error) for error in errors))

    def require_none(self) -> None:
        if self._errors:
            raise self.error()

    def _line(self, where: Place | int) -> int:
        if isinstance(where, int):
            return where
        return next((self.lines[where[:end]] for end in range(len(where), 0, -1) if where[:end] in self.lines), 1)

    def _unfilled(self, where: Place | int, message: str) -> str:
        """The message with each variable's name in place of its value, which may be a secret."""
        names: dict[str, str] = {}
        for place, name, value in self.filled:
            if not isinstance(where, int) and place[: len(where)] == where[: len(place)]:
                # A message about the value itself may quote a piece of it, such as a path's last part.
                pieces = (piece for piece in re.findall(r"[\w-]+", value) if len(piece) > 2)
                names |= dict.fromkeys((value, *pieces), name)
            elif len(value) >= _TOO_LONG_FOR_CHANCE:
                names[value] = name
        if not names:
            return message
        ordered = sorted(names, key=len, reverse=True)
        values = (re.escape(one) if len(one) > 3 else rf"(?<!\w){re.escape(one)}(?!\w)" for one in ordered)
        return re.sub("|".join(values), lambda found: names[found[0]], message)

    def _format(self, line: int, message: str) -> str:
        # A long value is cut, so that the fix after it is not.
        short = re.sub(r"`[^`]*`|[^`\s]+", lambda one: _cut(one[0]), message)
        printable = "".join(char if char.isprintable() else " " for char in short[:1000])
        return f"{self._at(line)}: {_SECRET.sub('[hidden]', printable)}"

    def _at(self, line: int) -> str:
        return f"{self.path}:{line}"
