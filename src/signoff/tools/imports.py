"""Imports the code beside a team file.

Each folder becomes a private package, and the `import` statements of its modules look in that package first. So two
teams in one process can each have a `shop.py`, and `sys.path` is never changed.
"""

import builtins
import functools
import importlib
import importlib.util
import inspect
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from signoff.domain import inputs
from signoff.domain.contracts import digest
from signoff.domain.errors import TeamError
from signoff.team.schema.base import Given

_PREFIX = "_signoff_team_"
_lock = threading.Lock()


def is_reference(name: str) -> bool:
    return ":" in name or isinstance(name, Given)


def resolve(reference: str, base: Path) -> object:
    """What `module:name` or `path/to/file.py:name` refers to. A module in `base` wins over an installed one."""
    if isinstance(reference, Given):
        return reference.thing
    module, _, name = reference.rpartition(":")
    if module.endswith(".py") or "/" in module:
        base, module = (base / module).parent, Path(module).name.removesuffix(".py")
    found: object = inputs.read(_import_module, module, inputs.read(base.resolve))
    inputs.watch(_definition, found, name)
    for part in name.split("."):
        if not hasattr(found, part):
            close = get_close_matches(part, [known for known in dir(found) if not known.startswith("_")], 1)
            fix = f"Did you mean `{close[0]}`?" if close else "Define it there, or mend the name."
            raise TeamError(f"`{module}` has no `{name}`. {fix}")
        found = getattr(found, part)
    return found


def _definition(module: ModuleType, name: str) -> inputs.Identical:
    return inputs.Identical(parts(functools.reduce(getattr, name.split("."), module)))


def parts(thing: Any, depth: int = 3) -> Iterator[object]:
    """What a tool is made from. A test may patch any of it in place."""
    if inspect.ismethod(thing):  # made anew at each look
        yield thing.__self__
        thing = thing.__func__
    yield thing
    yield from (own := dict(getattr(thing, "__dict__", {}))).values()
    if inspect.isfunction(thing):
        yield from (thing.__code__, thing.__doc__, thing.__defaults__, *(thing.__kwdefaults__ or {}).values())
        yield from thing.__annotations__.values()
        yield from (one for one in list(thing.__globals__.values()) if isinstance(one, type))  # annotations name them
    elif isinstance(thing, functools.partial):
        yield from thing.keywords.values()
        own["func"] = thing.func
    for name in ("func", "coroutine", "__wrapped__"):
        if depth and name in own:
            yield from parts(own[name], depth - 1)


def _import_module(name: str, folder: Path) -> ModuleType:
    with _lock:  # it deletes from a table that it has just listed, so two at once raise KeyError
        importlib.invalidate_caches()
    try:
        return importlib.import_module(_qualified(name, folder))
    except (Exception, SystemExit) as error:
        private = f"{_package(folder)}."
        missing = (error.name or "").removeprefix(private) if isinstance(error, ModuleNotFoundError) else ""
        if missing and f"{name}.".startswith(f"{missing}."):
            close = get_close_matches(name, [file.stem for file in folder.glob("*.py")], 1)
            fix = f"Did you mean `{close[0]}`?" if close else f"Put {name.replace('.', '/')}.py beside the team file."
            raise TeamError(f"There is no module `{name}` beside the team file or installed. {fix}") from error
        places = [
            f" ({Path(frame.f_code.co_filename).name}, line {line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").startswith(private)
        ]
        place = places[-1] if places else ""
        cause = f"{type(error).__name__}: {str(error).replace(private, '')}{place}"
        fix = f"Install the package that provides `{missing}`." if missing else "Mend the module."
        raise TeamError(f"Importing `{name}` raised {cause}. {fix}") from error


def _qualified(name: str, folder: Path) -> str:
    """The name under which code in `folder` imports the module `name`."""
    top = name.partition(".")[0]
    beside = PathFinder.find_spec(top, [str(folder)])
    if beside is None:
        return name
    try:
        ordinary = importlib.util.find_spec(top)
    except ValueError:  # Such as `__main__`, which has no spec.
        ordinary = None
    # A folder of data hides no module, and code that the program can import by itself must not be loaded twice.
    if ordinary and (not beside.origin or Path(ordinary.origin or "").resolve() == Path(beside.origin).resolve()):
        return name
    return f"{_package(folder)}.{name}"


def _package(folder: Path) -> str:
    name = _PREFIX + digest(str(folder))[:12]
    with _lock:
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        if name not in sys.modules:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(folder)]
            sys.modules[name] = importlib.util.module_from_spec(spec)
    return name


def _import(
    folder: Path, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
) -> ModuleType:
    qualified = name if level else _qualified(name, folder)
    module = builtins.__import__(qualified, globals, locals, fromlist, level)
    if qualified == name or fromlist:
        return module
    return sys.modules[f"{module.__name__}.{name.partition('.')[0]}"]  # `import a.b` binds `a`.


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        folder = Path(sys.modules[self.name.partition(".")[0]].__path__[0])
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": functools.partial(_import, folder)}
        super().exec_module(module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


_FINDER = _Finder()
