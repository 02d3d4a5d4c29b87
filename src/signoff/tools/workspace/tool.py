"""Lists, reads, searches and patches the files under one folder."""

import inspect
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, cast

from pydantic import Field

from signoff.domain.contracts import Json, Source, ToolResult
from signoff.domain.errors import TeamError, ToolError
from signoff.team.schema import Workspace
from signoff.tools.base import Invocation, Tool, ToolKind
from signoff.tools.python.signature import Signature
from signoff.tools.workspace import workspace_patch
from signoff.tools.workspace.workspace_folder import Folder, normal

MAX_LISTED = 500
MAX_MATCHES = 100
PAGE_CHARACTERS = 20_000


def build(spec: Workspace, base: Path) -> list[Tool]:
    if not spec.workspace.is_dir():
        raise TeamError(f"`{spec.workspace.name}` is not a folder. Name the folder that holds the files.")
    files = _Files(spec, base.resolve())
    reads = [_tool(files.list_files), _tool(files.read_file), _tool(files.search_files)]
    patch = replace(_tool(files.patch_file), effect="reversible", undo=files.undo)
    return reads if spec.read_only else [*reads, patch]


def _tool(function: Callable[..., ToolResult]) -> Tool:
    signature = Signature(function)

    def validate(args: Json) -> Json:
        values = signature.validate(args)
        values["path"] = normal(values["path"])
        return values

    def call(args: Json, invocation: Invocation) -> ToolResult:
        try:
            return cast(ToolResult, signature.call(signature.typed(validate(args)), invocation.key))
        except OSError as error:  # A file is replaced in one step, so the failure is definite.
            raise ToolError(f"`{args.get('path', '.')}` cannot be used: {error.strerror}.") from error

    return Tool(function.__name__, " ".join((inspect.getdoc(function) or "").split()), signature.schema, validate, call)


class _Files:
    """Models read these docstrings."""

    def __init__(self, spec: Workspace, base: Path) -> None:
        self._folder, self._base, self._rank = Folder(spec.workspace), base, spec.rank

    def list_files(self, path: str = ".") -> ToolResult:
        """List the files of the workspace, or of one folder in it."""
        names = list(islice(self._folder.files(path), MAX_LISTED + 1))
        text = "\n".join(names[:MAX_LISTED]) or "There are no files."
        if more := len(names) > MAX_LISTED:
            folders = sorted(one.name for one in self._folder.find(path).glob("[!.]*") if one.is_dir())
            text += f"\n[There are more. Search, or list one folder: {', '.join(folders[:100])}]"
        return self._result("list_files", text, {"files": names[:MAX_LISTED], "more": more})

    def read_file(self, path: str, line: Annotated[int, Field(ge=1)] = 1) -> ToolResult:
        """Read a text file of the workspace, from `line` on."""
        lines = self._lines(path)
        if line > max(len(lines), 1):
            raise ToolError(f"`{path}` has only {len(lines)} lines.")
        page, end = "", line - 1
        while end < len(lines) and (not page or len(page) + len(lines[end]) <= PAGE_CHARACTERS):
            page, end = page + lines[end], end + 1
        notes = [f"\n[Line {end} is cut: it has {len(page):,} characters.]"] if len(page) > PAGE_CHARACTERS else []
        if end < len(lines):
            notes.append(f"\n[Lines {line} to {end} of {len(lines)}. Read on with line={end + 1}.]")
        page = page[:PAGE_CHARACTERS]
        data = {"path": path, "text": page, "more": bool(notes)}
        return self._result(path, page + "".join(notes) or "[The file is empty.]", data)

    def search_files(self, text: Annotated[str, Field(min_length=1)], path: str = ".") -> ToolResult:
        """Find the lines that hold `text`, in any letter case. It is plain text, not a pattern."""
        unread: list[str] = []
        found = list(islice(self._matches(text.lower(), path, unread), MAX_MATCHES + 1))
        shown = ["{path}:{line}: {text}".format(**match) for match in found[:MAX_MATCHES]] or ["No line holds that."]
        if more := len(found) > MAX_MATCHES:
            shown.append("[There are more. Search for longer text, or in one folder.]")
        if unread:
            shown.append(f"[Files that could not be searched as text: {len(unread)}, such as {', '.join(unread[:5])}]")
        return self._result("search_files", "\n".join(shown), {"matches": found[:MAX_MATCHES], "more": more})

    def patch_file(self, path: str, old: str, new: str) -> ToolResult:
        """Replace `old` with `new` in a file. The file must hold `old` exactly once.
        To create a file, leave `old` empty."""
        patch = workspace_patch.apply(self._folder, self._base, path, old, new)
        return self._result(path, f"{'Created' if patch.created else 'Patched'} {path}.", patch.model_dump())

    def undo(self, args: Json, result: ToolResult) -> None:
        workspace_patch.undo(self._folder, result.data)

    def _lines(self, path: str) -> list[str]:
        return io.StringIO(self._folder.text(path), newline="").readlines()

    def _matches(self, wanted: str, path: str, unread: list[str]) -> Iterator[Json]:
        for name in self._folder.files(path):
            try:
                lines = self._lines(name)
            except (ToolError, OSError):
                unread.append(name)
                continue
            for number, line in enumerate(lines, 1):
                if (at := line.lower().find(wanted)) >= 0:
                    yield {"path": name, "line": number, "text": line[max(at - 100, 0) : at + 200].rstrip()}

    def _result(self, ref: str, text: str, data: Json) -> ToolResult:
        return ToolResult(text=text, data=data, sources=(Source(ref=ref, text=text, rank=self._rank),))


kind = ToolKind(Workspace, lambda specs, base: build(specs[0], base))
