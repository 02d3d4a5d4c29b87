"""Files as tables: what each is called, its copy for DuckDB, and a connection that reaches nothing else."""

import json
import shutil
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import duckdb
from filelock import FileLock

from signoff.domain import inputs
from signoff.domain.contracts import digest
from signoff.domain.errors import SignoffError
from signoff.domain.home import home
from signoff.team import schema
from signoff.tools import files
from signoff.tools.tables.table_columns import literal, quoted
from signoff.tools.tables.table_readers import EMPTY, OFFLINE, READERS, Part, read

FORMAT = 2
"""Raise it when a reader gives other rows or notes, so that copies are made afresh."""
_TICK = 2
"""Seconds within which a file system may give two edits the same time."""
_DATABASES = (".sqlite", ".sqlite3", ".db")


def _digest(*parts: object) -> str:
    return digest(ascii(parts))[:24]


def _stamps(path: Path) -> list[tuple[int, int, int]]:
    states = [path.stat(), *(log.stat() for log in [Path(f"{path}-wal")] if log.exists() and log.stat().st_size)]
    return [(one.st_size, one.st_mtime_ns, one.st_ino) for one in states]


def _parts(path: Path, spec: schema.Tables) -> list[Part]:
    """A file's tables as they are now. They are copied once, and again when the file or Signoff changes."""
    try:
        folder = (
            home() / "tables" / _digest(path, spec.model_dump(exclude={"tables", *schema.ToolSection.model_fields}))
        )
        copy = folder / _digest(version("signoff"), FORMAT, inputs.read(_stamps, path))
        index = copy / "index.json"
        if not index.exists():
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not index.exists():
                    shutil.rmtree(folder, ignore_errors=True)
                    copy.mkdir(parents=True)
                    try:
                        (copy / "new").write_text(json.dumps(read(path, spec, copy)))
                    except BaseException:
                        shutil.rmtree(folder, ignore_errors=True)
                        raise
                    (copy / "new").replace(index)
        # By name, so that a home can be moved.
        kept = (Part(*part) for part in json.loads(index.read_text()))
        return [
            part._replace(parquet=str(copy / Path(part.parquet).name)) if part.parquet not in ("", str(path)) else part
            for part in kept
        ]
    except OSError as error:
        raise SignoffError(f"{path} cannot be read and copied under {home()}: {error.strerror or error}.") from error


@dataclass(frozen=True)
class Table:
    name: str
    file: str
    """How the file is cited."""
    path: Path
    spec: schema.Tables
    part: Part

    def current(self) -> "Table":
        parts = {part.name: part for part in _parts(self.path, self.spec)}
        if self.part.name not in parts:
            raise SignoffError(f"{self.path} no longer holds the table {self.name}.")
        if not parts[self.part.name].parquet:
            raise SignoffError(f"{self.name}: {parts[self.part.name].notes[0]}")
        return replace(self, part=parts[self.part.name])

    def attach(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Makes the table a view of a Parquet file, which is then streamed and never held in memory."""
        scan = f"read_parquet({literal(self.part.parquet)}, hive_partitioning = false)"
        try:
            connection.execute(f"CREATE VIEW {quoted(self.name)} AS SELECT * FROM {scan}")
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.PermissionException) as error:
            cause = str(error).splitlines()[0]
            raise SignoffError(f"{self.path} cannot be read: export it again ({cause}).") from error


def _name(*words: str) -> str:
    """macOS stores an accent apart from its letter, and many scripts write vowels as marks, which are no `\\w`."""
    text = unicodedata.normalize("NFC", " ".join(words))
    spaced = "".join(char if char == "_" or unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return "_".join(spaced.split()).strip("_").lower() or "data"


def _readable(path: Path) -> bool:
    """The ledger and the copies are no tables of a worker's, even where its folder holds Signoff's home."""
    own = home().resolve()
    kept = path.is_relative_to(own / "tables") or (path.parent == own and path.suffix.lower() in _DATABASES)
    return path.suffix.lower() in READERS and path.name.lower() != "thumbs.db" and not kept


def _listed(*roots: Path) -> dict[str, tuple[Path, Path]]:
    """Each file that is a table, and where it really is."""
    return {file: (path, path.resolve()) for file, path in files.find(roots).items() if _readable(path)}


def find(specs: Sequence[schema.Tables]) -> list[Table]:
    """The tables in some files and folders. `Sales 2026.csv` is the table `sales_2026`."""
    roots = {spec.tables.resolve(): spec for spec in specs}
    for spec in specs:
        files.require(spec.tables)
        if not any(map(_readable, files.find([spec.tables]).values())):
            raise SignoffError(f"{spec.tables} holds no table: name a file or a folder with {', '.join(READERS)}.")
    found = []
    for file, (path, real) in inputs.read(_listed, *roots).items():
        spec = next(roots[place] for place in (path, *path.parents) if place in roots)
        if not path.exists():
            raise SignoffError(f"{path} is a link to a file that is gone: mend the link, or remove it.")
        # An export with no rows must not stop a team from using the rest of its folder.
        if (parts := _parts(real, spec)) == [EMPTY] and path in roots:
            raise SignoffError(f"{path} is empty: give it a table with a header row.")
        if any(part.parquet == str(real) for part in parts) and abs(time.time() - real.stat().st_mtime) < _TICK:
            inputs.unknowable()  # It is read in place, so an edit shows even if its stamps stay.
        stem, database = file.removesuffix(path.suffix), path.suffix.lower() in _DATABASES
        for part in parts:
            full = _name(stem, part.name)
            name = _name(part.name) if database else full if len(parts) > 1 else _name(stem)
            found.append((Table(name, file, real, spec, part), full))
    wanted = Counter(table.name for table, _ in found)
    tables: dict[str, Table] = {}
    for table, full in found:
        name = full if wanted[table.name] > 1 else table.name
        if name in tables:
            raise SignoffError(f"{tables[name].path} and {table.path} would both be the table `{name}`: rename one.")
        tables[name] = replace(table, name=name)
    return list(tables.values())


def connect(tables: Iterable[Table]) -> duckdb.DuckDBPyConnection:
    """An empty database that can open these tables' files and nothing else, and whose settings are locked."""
    connection = duckdb.connect(config=OFFLINE)
    connection.execute(
        f"SET allowed_paths = [{', '.join(literal(table.part.parquet) for table in tables)}]; SET TimeZone = 'UTC';"
        "SET enable_progress_bar = false; SET enable_external_access = false; SET lock_configuration = true"
    )
    return connection
