"""The model that needs no key: llama.cpp's OpenAI-compatible server, inside this process."""

import atexit
import ctypes
import os
import platform
import secrets
import threading
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from signoff.domain.errors import SignoffError
from signoff.ledger import heartbeat

CONTEXT = 8192

_starting = threading.Lock()


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    api_key: str = field(repr=False)
    name: str


def endpoint() -> Endpoint:
    """Start the server on first use, downloading the model if need be. It lasts as long as the process."""
    with _starting:
        return _start()


@cache
def _start() -> Endpoint:
    from signoff.models.backends import weights

    path = weights.locate()
    key = secrets.token_urlsafe(32)
    server = _serve(path, key)
    atexit.register(_leave, server)  # also keeps the server alive until then
    return Endpoint(f"{server.listening_address}/v1", key, path.stem)


def _serve(path: Path, key: str) -> Any:
    # OpenMP threads spin for long while they wait, which all but stops the model when another program holds a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.model_alias = {path.stem}
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = -1
    params.warmup = False
    params.n_ctx = CONTEXT
    params.n_batch = params.n_ubatch = 256  # an abandoned request is dropped only between batches
    # One request runs at a time. Earlier prompts are kept in memory, so agents that take turns reuse their prefixes.
    params.n_parallel = 1
    params.cache_ram_mib = 1024
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _cores()
    try:
        with heartbeat.stalled():  # loading keeps the GIL, so no lease is renewed meanwhile
            return xllamacpp.Server(params)
    except RuntimeError as error:
        raise SignoffError(
            f"llama.cpp could not load {path}: free some memory, or replace the file if it is damaged."
        ) from error


def _leave(server: object) -> None:
    """Let the process end at once, even in the middle of a request.

    The server's destructor waits for its clients, and a server left running crashes when C++ destroys llama.cpp's
    globals. It has nothing to save, so skip both: once Python has shut down, glibc passes the exit status straight
    to `_exit`. Other C libraries have no such hook, and there the destructor runs.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(server))
        libc = ctypes.CDLL(None)
        libc.fflush(None)
        libc.on_exit(libc._exit, None)  # noqa: SLF001 - a public function of C


def _cores() -> int:
    """The cores that this process may use. Threads beyond them spin while waiting for each other."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, int(quota) // int(period)))
    except (OSError, ValueError):  # not in a container, or its quota is "max"
        return cores
