"""A user's Python function or LangChain tool as a tool."""

import asyncio
import functools
import inspect
import re
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard

from pydantic_core import from_json

from signoff.domain import calling, forks
from signoff.domain.contracts import Effect, Json, ToolResult
from signoff.domain.errors import OutcomeUnknown, TeamError, ToolError
from signoff.team.schema import Python
from signoff.team.schema.base import Given
from signoff.tools import describe
from signoff.tools.base import Invocation, Tool, ToolKind, offered_name
from signoff.tools.hooks import Hook, require_callable
from signoff.tools.imports import resolve
from signoff.tools.python.deps import Takers
from signoff.tools.python.signature import Signature
from signoff.tools.results import MAX_BYTES, TooLarge, as_result, encoded

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

# By class name, which covers the built-in errors, httpx, requests and the SDKs built on them, and imports none.
_OPEN_OUTCOME = re.compile(
    r"Timeout|Connection\w*Error|TransportError|ChunkedEncodingError|IncompleteRead|CancelledError|BrokenExecutor"
)
_loop_lock = threading.Lock()


class Unusable(TeamError):
    """A problem with one key of a tool's entry in the team file."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


class Parameters(Protocol):
    names: list[str]
    schema: Json
    deps: Takers

    def validate(self, args: Json) -> Json: ...
    def edit(self, args: Json, changes: Json) -> Json: ...
    def typed(self, args: Json) -> dict[str, Any]: ...
    def call(self, typed: dict[str, Any], key: str) -> object: ...


def build(spec: Python, base: Path) -> Tool:
    with blaming("python"):
        found = resolve(spec.python, base)
    tool = from_object(found, spec, base)
    return replace(tool, name=offered_name(tool.name))


def from_object(found: object, spec: Python, base: Path) -> Tool:
    """A LangChain tool keeps its own name. A function is named by the last part of `spec.python`."""
    signature: Parameters
    try:
        if _is_langchain(found):
            from signoff.tools.python.langchain import LangChainSignature

            name, description = found.name, found.description
            signature = LangChainSignature(found, spec.bind)
        else:
            name, function = re.split(r"[:.]", spec.python)[-1], require_callable(found, spec.python)
            description = inspect.getdoc(function.func if isinstance(function, functools.partial) else function) or ""
            given = isinstance(spec.python, Given)
            if given and name == "<lambda>":
                raise TeamError("A lambda has no name to show a model. Give one: `signoff.tool(..., name=...)`.")
            fixed = function.keywords if given and isinstance(function, functools.partial) else ()
            signature = Signature(function, spec.bind, fixed=fixed)
    except TeamError as error:
        raise Unusable(str(error), "python") from error
    except Exception as error:
        cause = re.split(r"\. |\n", str(error))[0]
        fix = "Give its parameters types that JSON can carry, imported at run time, or else `signoff.Deps[...]`."
        raise Unusable(f"The parameters of `{spec.python}` cannot be described: {cause}. {fix}", "python") from error
    bind = bindings(name, spec.bind, signature.names)
    with blaming("describe"):
        describer = describe.build(spec.describe, signature.names, base, signature.typed)

    undo, undo_deps = _undo(spec, base, signature)

    def call(args: Json, invocation: Invocation) -> ToolResult:
        typed = signature.typed(args)
        value = _run(lambda: signature.call(typed, invocation.key), spec.timeout, whole=spec.effect != "read")
        return as_result(name, value, spec.rank)

    return Tool(
        name=name,
        description=description or name,
        parameters=signature.schema,
        validate=signature.validate,
        call=call,
        effect=spec.effect,
        undo=undo,
        bind=bind,
        timeout=spec.timeout,
        edit=signature.edit,
        accepts=signature.typed,
        describe=describer,
        deps=(*signature.deps.values(), *undo_deps.values()),
    )


def _is_langchain(found: object) -> TypeGuard["BaseTool"]:
    """Whoever made one has imported LangChain, so other teams need not pay for the import."""
    module = sys.modules.get("langchain_core.tools.base")
    return module is not None and isinstance(found, module.BaseTool)


def bindings(name: str, bind: Mapping[str, str], arguments: Sequence[str], *keys: str) -> dict[str, str]:
    """Each bound argument with its key in the context. `keys` lead to the tool's entry."""
    for argument in bind:
        if argument not in arguments:
            fix = f"Bind one of its arguments: {', '.join(arguments) or 'it has none'}."
            raise Unusable(f"`{name}` has no argument `{argument}`. {fix}", *keys, "bind", argument)
    return {argument: source.removeprefix("context.") for argument, source in bind.items()}


@contextmanager
def blaming(*keys: str) -> Iterator[None]:
    try:
        yield
    except TeamError as error:
        raise Unusable(str(error), *keys) from error


def _undo(spec: Python, base: Path, signature: Parameters) -> tuple[Callable[[Json, ToolResult], None] | None, Takers]:
    if spec.undo is None:
        if spec.effect == "reversible":
            raise Unusable("A reversible tool needs a way back. Add `undo: module:function`.", "effect")
        return None, {}
    if spec.effect != "reversible":
        raise Unusable("Only a reversible tool is undone. Set `effect: reversible`, or remove `undo`.", "undo")
    with blaming("undo"):
        hook = Hook(spec.undo, base, [*signature.names, "result"])

    def undo(args: Json, result: ToolResult) -> None:
        values = {**signature.typed(args), "result": result.data}
        with suppress(TooLarge):
            _run(lambda: hook(values), spec.timeout, whole=True)

    return undo, hook.deps


def finished(value: object, seconds: float | None = None, *, shared: bool = False) -> object:
    """Waits for a value that has to be awaited, and cancels it if it takes longer than `seconds`.

    What is `shared` between callers never runs on the loop of one of them.
    """
    if not inspect.isawaitable(value):
        return value
    return asyncio.run_coroutine_threadsafe(_awaited(value, seconds), _loop(shared=shared)).result()


def _run(function: Callable[[], object], seconds: float, *, whole: bool) -> object:
    """Runs user code to its end. What it raises is a definite failure, unless that may have come after its effect."""
    try:
        value = function()
        while inspect.isawaitable(value):
            value = finished(value)
        if isinstance(value, AsyncIterator):
            value = _stepped(value)
        return _collected(value, time.monotonic() + seconds, whole=whole) if isinstance(value, Iterator) else value
    except (ToolError, TooLarge):
        raise
    except SystemExit as error:
        raise _exited(error) from error
    except Exception as error:
        if _leaves_outcome_open(error, set()):
            raise
        raise ToolError(f"{type(error).__name__}: {error}".removesuffix(": ")) from error


def _collected(items: Iterator[object], deadline: float, *, whole: bool) -> list[object]:
    """A generator does its work as it is read, so one with an effect is read to its end even if it yields too much."""
    kept, size = [], 0
    for item in items:
        if time.monotonic() > deadline:
            raise TimeoutError("it did not stop yielding")
        if size <= MAX_BYTES:
            written = encoded(item)
            kept.append(from_json(written))  # now, since a generator may go on to change what it has yielded
            size += len(written) + 1
        elif not whole:
            break
    if size > MAX_BYTES:
        raise TooLarge
    return kept


def _stepped(items: AsyncIterator[object]) -> Iterator[object]:
    """One task reads them all, since a time-out or a task group in the generator belongs to the task that began it."""
    handed: asyncio.Queue[object] = asyncio.Queue(1)
    end = object()

    async def read() -> None:
        try:
            async for item in items:
                await handed.put(item)
                await handed.join()
        finally:
            handed.put_nowait(end)

    loop = _loop()
    reading = asyncio.run_coroutine_threadsafe(_awaited(read(), None), loop)
    try:
        while (item := finished(handed.get())) is not end:
            yield item
            loop.call_soon_threadsafe(handed.task_done)
        reading.result()
    finally:
        reading.cancel()


def _loop(*, shared: bool = False) -> asyncio.AbstractEventLoop:
    """The caller's, as long as it runs: a late review may outlive it."""
    if not shared and (lent := calling.lent.get()) and lent.loop and lent.loop.is_running():
        return lent.loop
    with _loop_lock:
        return _own_loop()


@functools.cache
def _own_loop() -> asyncio.AbstractEventLoop:
    """One loop for all calls, since a client that a module keeps is tied to the loop that first used it."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # A task's exit stops the loop, and later calls would hang.
                loop.run_forever()

    threading.Thread(target=serve, name="signoff-tools", daemon=True).start()
    return loop


forks.in_child(_own_loop.cache_clear)


async def _awaited(value: Awaitable[object], seconds: float | None) -> object:
    try:
        async with asyncio.timeout(seconds):
            return await value
    except (SystemExit, KeyboardInterrupt) as error:
        raise _exited(error) from error


def _exited(error: BaseException) -> OutcomeUnknown:
    return OutcomeUnknown(f"the function exited with {getattr(error, 'code', 'an interrupt')}")


def _leaves_outcome_open(error: BaseException | None, seen: set[int]) -> bool:
    if error is None or id(error) in seen:
        return False
    seen.add(id(error))
    if isinstance(error, ConnectionError | OutcomeUnknown | SystemExit | MemoryError):
        return True
    if isinstance(error, subprocess.CalledProcessError) and error.returncode < 0:  # It was killed.
        return True
    if any(_OPEN_OUTCOME.search(kind.__name__) for kind in type(error).__mro__):
        return True
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return any(_leaves_outcome_open(cause, seen) for cause in (error.__cause__, error.__context__, *grouped))


def function_tool(function: Callable[..., object], effect: Effect = "irreversible") -> Tool:
    """A function as a tool, as under `python:`. Its name, signature and docstring are what the model is shown."""
    return from_object(function, Python(python=f"_:{function.__name__}", effect=effect), Path())


def _warning(spec: Python) -> str:
    said = f"`{spec.python}` states no effect, so it counts as irreversible. If it only reads, add `effect: read`."
    return "" if "effect" in spec.model_fields_set else said


kind = ToolKind(Python, lambda specs, base: [build(specs[0], base)], warning=_warning)
