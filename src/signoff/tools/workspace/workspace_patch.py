"""Changes one file of a workspace, and takes the change back."""

import hashlib
import re
import shutil
import threading
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from signoff.domain.contracts import new_id
from signoff.domain.errors import ToolError
from signoff.tools.workspace.workspace_folder import MAX_BYTES, Folder

_lock = threading.Lock()


class Patch(BaseModel):
    """All that an undo needs. It is kept in the ledger, so another process can undo the patch."""

    path: str
    at: int
    old: str
    new: str
    sha256: str
    """Of the whole file, as the patch left it."""
    created: bool
    folders: int
    """How many folders above the file were made for it."""


def apply(folder: Folder, base: Path, path: str, old: str, new: str) -> Patch:
    with _lock:
        file = _unlinked(folder, path)
        created = not file.exists()
        text = "" if created and not old else folder.text(path)
        if file.parent == base and file.suffix in (".yaml", ".yml") and re.search(r"(?m)^\W?workers\W?:", text):
            raise ToolError(f"`{path}` is a team file, which holds your rules and checks. Only a person changes it.")
        if 0 < text.count("\r\n") == text.count("\n"):  # Models write \n, whatever they have read.
            old, new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))
        at = _place(path, text, old)
        if old == new and not created:
            raise ToolError("`old` and `new` are the same, so there is nothing to change.")
        changed = text[:at] + new + text[at + len(old) :]
        if "\0" in new or len(changed.encode()) > MAX_BYTES:
            raise ToolError(f"A file must be text, of at most {MAX_BYTES:,} bytes.")
        folders = sum(not parent.exists() for parent in file.parents)
        file.parent.mkdir(parents=True, exist_ok=True)
        _write(file, changed)
    return Patch(path=path, at=at, old=old, new=new, sha256=_sha256(changed), created=created, folders=folders)


def undo(folder: Folder, record: object) -> None:
    try:
        patch = Patch.model_validate(record)
    except ValidationError:
        raise ToolError("the ledger does not hold the result of this patch. Restore the file by hand") from None
    with _lock:
        file = _unlinked(folder, patch.path)
        if not file.is_file() or _sha256(text := folder.text(patch.path)) != patch.sha256:
            raise ToolError(f"`{patch.path}` has changed since the patch, so it is left alone. Restore it by hand")
        if not patch.created:
            _write(file, text[: patch.at] + patch.old + text[patch.at + len(patch.new) :])
            return
        file.unlink()
        with suppress(OSError):  # A folder that holds something else by now stays.
            for parent in file.parents[: patch.folders]:
                parent.rmdir()


def _unlinked(folder: Folder, path: str) -> Path:
    """The write scope judges a path as it is written, so a link would lead out of the scope."""
    if (file := folder.find(path)) != folder.root / path:
        raise ToolError(f"`{path}` goes through a link. Patch `{file.relative_to(folder.root)}` itself.")
    return file


def _place(path: str, text: str, old: str) -> int:
    if text and not old:
        raise ToolError(f"`{path}` exists already. Read it, and give the text to replace as `old`.")
    if (at := text.find(old)) < 0:
        raise ToolError(f"`{path}` does not hold `old`. Read it again, and copy the text exactly, with its spaces.")
    if at != text.rfind(old):
        raise ToolError(f"`{path}` holds `old` more than once. Add the lines around it, so that it is unique.")
    return at


def _write(file: Path, text: str) -> None:
    """All or nothing."""
    draft = file.with_name(f".signoff-{new_id(8)}")
    try:
        draft.touch(exist_ok=False)
        if file.exists():
            shutil.copymode(file, draft)
        draft.write_bytes(text.encode())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
