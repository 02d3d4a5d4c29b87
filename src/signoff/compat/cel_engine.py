"""CEL's engine alone. The package `cel` imports its own shell too, with prompt_toolkit, which is slow."""

import importlib
import sys
import threading
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

_NAME = "cel.cel"
_loading = threading.Lock()


@cache
def engine() -> Any:
    """It is registered under its own name, so that a program which imports `cel` later gets the same one."""
    with _loading:
        package = None if "cel" in sys.modules else find_spec("cel")
        spec = package and PathFinder.find_spec(_NAME, package.submodule_search_locations)
        if not (spec and spec.loader):
            return importlib.import_module("cel")
        if _NAME not in sys.modules:
            spec.loader.exec_module(module := module_from_spec(spec))
            sys.modules[_NAME] = module
        return sys.modules[_NAME]
