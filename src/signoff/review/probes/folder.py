"""The throwaway copy in which a command runs, and the files in it that a worker may not change."""

import base64
import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.domain.home import home
from signoff.tools.workspace.workspace_folder import is_closed

MAX_FROZEN_BYTES = 2_000_000
MAX_FROZEN_FILES = 2_000
MAX_BYTES = 500_000_000
MAX_FILES = 50_000


def matches(name: str, pattern: str) -> bool:
    """Whether a path, or a folder that holds it, fits a pattern. `*` stays within a name and `**` spans folders."""
    return _fits(PurePath(name).parts, PurePath(pattern).parts, above=False)


def _fits(parts: Sequence[str], pattern: Sequence[str], above: bool) -> bool:
    """With `above`, a path also fits if something under it could."""
    if not pattern or not parts:
        return not pattern or above
    if pattern[0] == "**":
        return _fits(parts, pattern[1:], above) or _fits(parts[1:], pattern, above)
    return (parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])) and _fits(parts[1:], pattern[1:], above)


def _is_frozen(path: Path, root: Path, patterns: Sequence[str]) -> bool:
    parts, above = path.relative_to(root).parts, path.is_symlink() and path.is_dir()
    return any(_fits(parts, PurePath(pattern).parts, above) for pattern in patterns)


def _walk(root: Path, *others: Path) -> Iterator[Path]:
    """Folders, files and the links that stay inside. It follows no link, and never enters SIGNOFF_HOME."""
    skipped, pending, count = {home().resolve(), *others}, [root], 0
    while pending:
        for path in sorted(pending.pop().iterdir()):
            if path in skipped or is_closed(path.name):
                continue
            if (count := count + 1) > MAX_FILES:
                raise SignoffError(f"`{root.name}` has over {MAX_FILES:,} files. Name a smaller `folder`.")
            if path.is_symlink():
                if Path(os.path.realpath(path)).is_relative_to(root):
                    yield path
            elif path.is_dir():
                pending.append(path)
                yield path
            elif path.is_file():
                yield path


def snapshot(folder: Path, patterns: Sequence[str]) -> Json:
    """By name, the mode and compressed contents of each frozen file."""
    root, size = folder.resolve(), 0
    files: Json = {}
    for path in _walk(root):
        if path.is_file() and _is_frozen(path, root, patterns):
            if any(map(is_closed, path.resolve().relative_to(root).parts)):
                continue
            size += (stat := path.stat()).st_size
            if size > MAX_FROZEN_BYTES or len(files) >= MAX_FROZEN_FILES:
                limit = f"{MAX_FROZEN_BYTES:,} bytes or {MAX_FROZEN_FILES:,} files"
                raise SignoffError(f"The frozen files are over the limit of {limit}. Freeze fewer.")
            packed = base64.b64encode(zlib.compress(path.read_bytes())).decode()
            files[path.relative_to(root).as_posix()] = [stat.st_mode & 0o777, packed]
    return files


def copy(folder: Path, to: Path, patterns: Sequence[str], held: Json) -> None:
    """What fits a frozen pattern comes from `held` alone. It is written first, so that no link can redirect it."""
    for name, (mode, packed) in held.items():
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        (to / name).write_bytes(zlib.decompress(base64.b64decode(packed)))
        (to / name).chmod(mode)
    root, size = folder.resolve(), 0
    for path in _walk(root, to.parent):
        target = to / path.relative_to(root)
        if _is_frozen(path, root, patterns) or os.path.lexists(target):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():
            target.symlink_to(os.path.relpath(os.path.realpath(path), path.parent))
        elif path.is_dir():
            target.mkdir()
        elif (size := size + path.stat().st_size) > MAX_BYTES:
            raise SignoffError(f"`{root.name}` is over the limit of {MAX_BYTES:,} bytes. Name a smaller `folder`.")
        else:
            shutil.copy2(path, target)
