"""A check that is a shell command.

This is not a sandbox. The command gets a throwaway folder and none of Signoff's environment, but it runs as the same
user: it can read and write whatever that user can, and reach the network. A command that executes a worker's code
should start a container of its own.
"""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from signoff.domain.contracts import Json
from signoff.policies.language.text import clean
from signoff.review.probes import folder
from signoff.team.schema import CommandCheck
from signoff.tools import tail

TAIL_BYTES = 2000


def failure(check: CommandCheck, held: Json, answer: str) -> str | None:
    """None if the command exits with 0. Raises TimeoutError."""
    with tempfile.TemporaryDirectory(prefix="signoff-probe-", ignore_cleanup_errors=True) as temporary:
        root = Path(temporary).resolve()
        for name in ("work", "home", "tmp"):
            (root / name).mkdir()
        if check.folder:
            folder.copy(check.folder, root / "work", check.frozen, held)
        (root / "answer").write_bytes(clean(answer).encode())
        code, printed = _run(check, root)
    output = f" Its output ends:\n{printed}" if printed else ""
    if code is None:
        raise TimeoutError(f"the command did not end in {check.timeout:g} s.{output}")
    return f"The command exited with {code}.{output}" if code else None


def _run(check: CommandCheck, root: Path) -> tuple[int | None, str]:
    environment = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
        "HOME": str(root / "home"),
        "TMPDIR": str(root / "tmp"),
        "LANG": "C.UTF-8",
        "SIGNOFF_ANSWER": str(root / "answer"),
    }
    with (root / "answer").open("rb") as answer:
        process = subprocess.Popen(
            check.command,
            shell=True,
            cwd=root / "work",
            env=environment,
            stdin=answer,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
    assert process.stdout
    reader = tail.keep(process.stdout, printed := bytearray(), TAIL_BYTES)
    code = None
    try:
        with suppress(subprocess.TimeoutExpired):
            code = process.wait(check.timeout)
    finally:
        with suppress(ProcessLookupError, PermissionError):  # After a pass too: it may have left children behind.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    reader.join(1)  # A child that left the group may hold the pipe open for ever.
    return code, printed.decode(errors="replace").strip()
