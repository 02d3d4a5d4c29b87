"""The folder of a workspace: which paths are in it, and their text."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from signoff.domain.errors import ToolError
from signoff.domain.home import home

MAX_BYTES = 2_000_000
# Keys, and files that other programs run without being asked. Compiled Python could stand in for a frozen source file.
_CLOSED = (".git", ".env", ".env.*", ".envrc", "__pycache__")
_NOT_WALKED = ("node_modules", ".venv", "venv", ".*_cache")


def normal(path: str) -> str:
    """The one spelling of a path, which is what rules and the write scope judge."""
    pure = PurePosixPath(path.replace("\\", "/"))
    if pure.is_absolute() or ".." in pure.parts or not path.isprintable():
        raise ToolError(f"{path!r} is not a path in the workspace. Give it from the top folder, with no `..`.")
    return pure.as_posix()


def is_closed(name: str) -> bool:
    return _among(name, _CLOSED)


def _among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root, self._home = root.resolve(), home().resolve()

    def find(self, path: str) -> Path:
        """Where a path really leads. It need not exist."""
        real = Path(os.path.realpath(self.root / normal(path)))
        if not self._open(real):
            raise ToolError(f"`{path}` is outside the workspace, or closed to workers.")
        return real

    def _open(self, real: Path) -> bool:
        if not real.is_relative_to(self.root) or real.is_relative_to(self._home):
            return False
        return not any(map(is_closed, real.relative_to(self.root).parts))

    def files(self, path: str) -> Iterator[str]:
        """The files at or under a path. Links to folders are not entered."""
        if not (top := self.find(path)).exists():
            raise ToolError(f"There is no `{path}`. `list_files` shows what there is.")
        if top.is_file():
            yield normal(path)
        for folder, folders, names in os.walk(top):
            here = Path(folder)
            folders[:] = sorted(name for name in folders if not _among(name, _NOT_WALKED) and self._open(here / name))
            for name in sorted(names):
                real, shown = Path(os.path.realpath(here / name)), (here / name).relative_to(self.root).as_posix()
                if shown.isprintable() and self._open(real) and real.is_file():
                    yield shown

    def text(self, path: str) -> str:
        """Exactly as it is on disk, line ends included."""
        if not (file := self.find(path)).is_file():
            raise ToolError(f"There is no file `{path}`. `list_files` shows what there is.")
        if file.stat().st_size > MAX_BYTES:
            raise ToolError(f"`{path}` is over the limit of {MAX_BYTES:,} bytes.")
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := file.read_bytes().decode()):
                return text
        raise ToolError(f"`{path}` is not UTF-8 text.")
