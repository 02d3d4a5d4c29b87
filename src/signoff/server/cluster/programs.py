"""PostgreSQL and Redis as child processes: on a free loopback port, behind a password, in a folder of their own."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg

from signoff.domain.errors import SignoffError

PATIENCE = 120
LOOPBACK = "127.0.0.1"


class Program:
    """One child process at a time. Its output is added to `log`."""

    def __init__(self, name: str, log: Path) -> None:
        self.name, self.log = name, log
        self._process: subprocess.Popen[bytes] | None = None
        self._earlier = 0
        """Bytes of the log that earlier processes wrote."""

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def spawn(self, command: Sequence[str | Path], **how: Any) -> None:
        if self.running:
            raise SignoffError(f"{self.name} is running already.")
        # A session of its own, or Ctrl-C would take the database away from servers that are still draining.
        with self.log.open("ab") as log:
            self._earlier = log.tell()
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **how
            )

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while self.running and time.monotonic() < deadline:
            if ready():
                return
            time.sleep(0.05)
        raise self.failure("did not start")

    def failure(self, what: str) -> SignoffError:
        said = self.log.read_bytes()[self._earlier :].decode(errors="replace")
        last = "\n".join(said.strip().splitlines()[-10:])
        return SignoffError(f"{self.name} {what}. The end of {self.log}:\n{last}")

    def send(self, how: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(how)

    def wait(self) -> int:
        """Returns the exit code. A process that will not end is killed."""
        if not self._process:
            return 0
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(PATIENCE)
        self._process.kill()
        return self._process.wait()


class Postgres(Program):
    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        """Without `durable`, a power cut may lose the data."""
        if not (programs := postgres_programs()):
            raise _missing("PostgreSQL", "postgresql")
        super().__init__("PostgreSQL", folder / "postgres.log")
        self._programs, self._folder, self._durable = programs, folder / "postgres", durable
        self._port = free_port()
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (password := self._folder / "password").exists():
            write_secret(password, secrets.token_hex(16))
        self.url = f"postgresql://signoff:{password.read_text()}@{LOOPBACK}:{self._port}/postgres"

    def start(self) -> None:
        if (made_by := self._folder / "data" / "PG_VERSION").exists():
            self._require_version(made_by.read_text().strip())
        with self._account() as (folder, how):
            if not made_by.exists():
                login = ["--username=signoff", "--auth=scram-sha-256", f"--pwfile={folder}/password"]
                kind = ["--encoding=UTF8", "--locale=C", *([] if self._durable else ["--no-sync"])]
                self.spawn([self._programs / "initdb", "-D", f"{folder}/data", *login, *kind], **how)
                if self.wait():
                    raise self.failure("could not make its database")
            settings = {
                "port": self._port,
                "listen_addresses": LOOPBACK,
                "unix_socket_directories": "",
                "max_connections": 600,
                "fsync": self._durable,
            }
            options = [f"--{name}={value}" for name, value in settings.items()]
            self.spawn([self._programs / "postgres", "-D", f"{folder}/data", *options], **how)
        self.wait_until(self._answers)

    def stop(self, *, crash: bool = False) -> None:
        self.send(signal.SIGQUIT if crash else signal.SIGINT)
        self.wait()

    def _require_version(self, major: str) -> None:
        """Its own error would be about some setting that it does not know."""
        said = subprocess.run([self._programs / "postgres", "--version"], capture_output=True, text=True).stdout
        if (found := re.search(r"\d+", said)) and found[0] != major:
            raise SignoffError(
                f"PostgreSQL {major} made the database in {self._folder}, and {self._programs} has {found[0]}. "
                f"Put the folder with {major}'s `initdb` first on the PATH, or set another SIGNOFF_HOME."
            )

    def _answers(self) -> bool:
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=5):
            return True
        return False

    @contextmanager
    def _account(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """The folder as PostgreSQL must name it, and how to start it. It refuses to run as root."""
        if os.geteuid():
            yield str(self._folder.absolute()), {}
            return
        import pwd

        try:
            user = pwd.getpwnam("postgres")
        except KeyError:
            user = pwd.getpwnam("nobody")
        for path in (self._folder, self._folder / "password"):
            os.chown(path, user.pw_uid, user.pw_gid)
        # Handed over open, so that root's folders above it can stay closed to that account.
        opened = os.open(self._folder, os.O_RDONLY)
        try:
            how = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "cwd": "/", "pass_fds": [opened]}
            yield f"/proc/self/fd/{opened}", how
        except PermissionError:
            raise SignoffError(
                f"PostgreSQL cannot run as root, and {user.pw_name} may not run {self._programs}: "
                "install it where every account can read it."
            ) from None
        finally:
            os.close(opened)


class Redis(Program):
    """It saves nothing: a job that it forgets is queued again from PostgreSQL."""

    def __init__(self, folder: Path) -> None:
        if not (program := shutil.which("redis-server")):
            raise _missing("Redis", "redis-server")
        super().__init__("Redis", folder / "redis.log")
        self._program, self._folder, self._port = program, folder.absolute(), free_port()
        self._password = secrets.token_hex(16)
        self.url = f"redis://:{self._password}@{LOOPBACK}:{self._port}/0"

    def start(self) -> None:
        # In a file, because every account can read a command line.
        settings = self._folder / "redis.conf"
        write_secret(settings, f'bind {LOOPBACK}\nport {self._port}\nrequirepass {self._password}\nsave ""\n')
        self.spawn([self._program, settings], cwd=self._folder)
        self.wait_until(self._answers)

    def stop(self, *, crash: bool = False) -> None:
        self.send(signal.SIGKILL if crash else signal.SIGTERM)
        self.wait()

    def _answers(self) -> bool:
        with suppress(OSError), socket.create_connection((LOOPBACK, self._port), 5):
            return True
        return False


def postgres_programs() -> Path | None:
    """Debian keeps them off the PATH, in a folder for each version."""
    debian = Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin/initdb")
    initdb = shutil.which("initdb") or max(debian, default=None)
    return Path(initdb).resolve().parent if initdb else None


def free_port(wanted: int = 0) -> int:
    try:
        with socket.create_server((LOOPBACK, wanted)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError):
        raise SignoffError(f"Port {wanted} is not free: choose another first port with --port.") from None


def write_secret(path: Path, text: str) -> None:
    path.touch(0o600)
    path.write_text(text)


def _missing(name: str, package: str) -> SignoffError:
    return SignoffError(
        f"{name} is not installed: run `apt-get install {package}` or `conda install -c conda-forge {package}`."
    )
