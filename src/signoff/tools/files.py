"""Finds the files that a team names, for the tools that read them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from signoff.domain.contracts import Rank
from signoff.domain.errors import SignoffError


def require(path: Path) -> None:
    """Refuses a path from the team file that is missing or closed to this process."""
    if not path.exists():
        raise SignoffError(f"{path} does not exist: create it, or correct the path in the team file.")
    if not os.access(path, os.R_OK):
        raise SignoffError(f"{path} cannot be read: check its permissions.")


def find(roots: Iterable[Path]) -> dict[str, Path]:
    """Every visible file in the roots, by the name that it is cited under.

    A root that is gone and a folder that cannot be listed are returned too, so that the reader fails and names them.
    """
    return {name: Path(path) for name, path in locate(roots).items()}


def locate(roots: Iterable[Path]) -> dict[str, str]:
    """`find` with plain strings for paths, which is several times as fast."""
    found: dict[str, str] = {}
    for root in roots:
        top = str(root.resolve())
        for path in _walk(top):
            found.setdefault(path, path[len(top) :].lstrip(os.sep).replace(os.sep, "/") or Path(top).name)
    while clashes := {name for name, count in Counter(found.values()).items() if count > 1}:
        for path, name in found.items():
            if name in clashes:
                found[path] = Path(*Path(path).parts[-name.count("/") - 2 :]).as_posix()
    return {name if name.isascii() else _printable(name): path for path, name in found.items()}


def rank(path: Path, roots: Mapping[Path, Rank]) -> Rank:
    """The rank of the nearest root that holds a file which `find` gave."""
    ranks = {root.resolve(): rank for root, rank in roots.items()}
    return next((ranks[place] for place in (path, *path.parents) if place in ranks), "primary")


def _printable(name: str) -> str:
    """A file's name is bytes, which need not be UTF-8, and it goes into prompts and the ledger."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _walk(path: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    try:
        with os.scandir(path) as entries:
            children = sorted(entries, key=lambda entry: entry.name)
    except OSError:
        yield path
        return
    if (real := os.path.realpath(path)) in above:  # A link back to a folder that is being walked.
        return
    for child in children:
        if child.name.startswith((".", "~$")):  # Hidden files, and the locks that office programs leave.
            continue
        if child.is_symlink() or child.is_dir():
            yield from _walk(child.path, above | {real})
        else:
            yield child.path
