"""A real `signoff serve` for tests: `with served(team, home) as server`, then `server.client` or `server.url`."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx
from langgraph_sdk import get_sync_client
from langgraph_sdk.client import SyncLangGraphClient

SIGNOFF = (sys.executable, "-c", "from signoff.cli import main; main()")
PATIENCE = 120
NO_WAIT = {"SIGNOFF_DRAIN": "1"}
"""A test that stops a server has often stalled a run on purpose."""


@dataclass
class Server:
    url: str
    client: SyncLangGraphClient
    start: Callable[[], subprocess.Popen]
    process: subprocess.Popen | None = None

    def up(self):
        """Starts it, or starts it again at the same address."""
        self.process = self.start()
        _wait_until_up(self.url, self.process)

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def thread(self):
        return self.client.threads.create()["thread_id"]

    def say(self, thread, text, **how):
        """Returns the graph's state when the run has ended or paused."""
        return self.client.runs.wait(thread, "signoff", input=message(text), **how)

    def decide(self, thread, decision):
        return self.client.runs.wait(thread, "signoff", command={"resume": {"decisions": [{"type": decision}]}})


def message(text):
    return {"messages": [{"role": "user", "content": text}]}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def served(team, home, cwd=None):
    return running([*SIGNOFF, "serve", "--team", str(team)], {"SIGNOFF_HOME": str(home)}, cwd)


@contextmanager
def running(command, env, cwd=None):
    """Any command that serves the graph and takes `--port`."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    # A fixture that outlives one test starts before conftest has taken the developer's keys away.
    keys = ("OPENAI_", "LANGFUSE_", "LANGSMITH_", "LANGCHAIN_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(keys)} | NO_WAIT | env
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        start = partial(subprocess.Popen, [*command, "--port", str(port)], env=env, cwd=cwd, stdout=log, stderr=log)
        server = Server(url, get_sync_client(url=url, api_key=None, timeout=PATIENCE), start)
        try:
            with server.client:
                server.up()
                yield server
        finally:
            if server.process:
                server.stop(signal.SIGKILL)
            print(Path(log.name).read_text())  # pytest shows it when a test fails


def _wait_until_up(url, process):
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/ok", trust_env=False).is_success:
                return
        time.sleep(0.1)
    raise AssertionError("The server did not start. Its log is in the captured output.")
