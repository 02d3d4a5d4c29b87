"""What a team's classifier keeps: the learned examples as JSON, and a cache of plain arrays.

Both are under the home. With a database URL the examples are in the ledger, by the name of their folder.
"""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, PositiveInt, ValidationError

from signoff.domain.contracts import digest, new_id
from signoff.domain.encoders import ENGLISH, Source
from signoff.domain.errors import SignoffError
from signoff.domain.home import database_url, home
from signoff.ledger import Ledger, open_ledger
from signoff.routing.classifier.examples import Example

if TYPE_CHECKING:
    from signoff.routing.classifier.reader import Classifier

VERSION = 1
"""Of what was learned. A release that raises it must still read every earlier one."""
INDEX_VERSION = 2
"""Of the cache, which is made anew when it differs. Raise it when the model or its calibration changes."""
_RESET = "run `signoff router train --reset` to learn afresh"


class _Versioned(BaseModel):
    version: PositiveInt = VERSION


class Learned(_Versioned):
    """Kept as text, so that it outlives edits to the team and a change of encoder."""

    runs: list[Example] = []
    files: dict[str, list[Example]] = {}

    @property
    def examples(self) -> list[Example]:
        return [*self.runs, *(one for rows in self.files.values() for one in rows)]


def learned_file(team: Path) -> Path:
    return home() / "router" / digest(str(team.resolve()))[:16] / "learned.json"


def stamp(path: Path) -> str:
    """Changes whenever something is learned. Empty if nothing was."""
    if database_url():
        return open_ledger().learned.stamp(path.parent.name)
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_mtime_ns} {status.st_size}"


def read(path: Path) -> Learned:
    if database_url():
        return _parsed(open_ledger().learned.get(path.parent.name) or "{}", "What the router has learned", _RESET)
    return _from_file(path, _RESET)


def _from_file(path: Path, fix: str) -> Learned:
    try:
        return _parsed(path.read_bytes(), str(path), fix)
    except (FileNotFoundError, NotADirectoryError):
        return Learned()
    except OSError as error:
        raise SignoffError(f"{path} cannot be read ({error.strerror}): check its permissions.") from None


def _parsed(content: str | bytes, what: str, fix: str) -> Learned:
    """The version is read first, because a newer one may have any shape."""
    try:
        if (version := _Versioned.model_validate_json(content).version) > VERSION:
            raise SignoffError(
                f"{what} is from a newer Signoff (version {version} of the format, and this one reads {VERSION}): "
                f"upgrade Signoff, or {fix}."
            )
        return Learned.model_validate_json(content)
    except ValidationError:
        raise SignoffError(f"{what} is damaged: {fix}.") from None


def save(path: Path, learned: Learned) -> None:
    try:
        if database_url():
            open_ledger().learned.put(path.parent.name, learned.model_dump_json() if learned.examples else "")
        elif learned.examples:
            write(path, learned.model_dump_json().encode())
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise SignoffError(
            f"{path} cannot be written ({error.strerror}): set SIGNOFF_HOME to another folder."
        ) from None


def carry(to: Ledger) -> int:
    """Copies what was learned under the home into a ledger in PostgreSQL. Returns for how many teams."""
    paths = sorted(home().glob("router/*/learned.json"))
    for path in paths:
        to.learned.put(path.parent.name, _from_file(path, "delete it and train again").model_dump_json())
    return len(paths)


def write(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    home().mkdir(parents=True, exist_ok=True, mode=0o700)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    partial = path.with_suffix(f".{new_id()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def fitted(
    path: Path, examples: Sequence[Example], does: Sequence[Example], precision: float, source: Source = ENGLISH
) -> "Classifier":
    """From the cache at `path` if it was made from the same data. Otherwise only the new texts are encoded."""
    import numpy as np  # slow to import, as are those that use it

    from signoff.models import encoder
    from signoff.routing.classifier.model import Index
    from signoff.routing.classifier.reader import Classifier

    model = encoder.load(source)
    encode, key = model.encode, digest([INDEX_VERSION, model.name, examples, does, precision])

    def marked(text: str) -> str:
        return digest([model.name, text])[:16]

    known: dict[str, encoder.Vectors] = {}
    # A damaged archive can raise nearly anything, in zipfile, zlib or NumPy's parser of headers.
    with suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
        if saved["key"] == key:
            workers = tuple(saved["workers"].tolist())
            index = Index(saved["vectors"], saved["labels"], len(workers), saved["basis"], saved["sketches"])
            spoken = tuple(saved["languages"].tolist())
            return Classifier(workers, index, float(saved["threshold"]), bool(saved["well_known"]), encode, spoken)
        known = dict(zip(saved["marks"].tolist(), saved["vectors"], strict=True))

    def recalled(texts: Sequence[str]) -> encoder.Vectors:
        return np.array([known[mark] if (mark := marked(text)) in known else encode([text])[0] for text in texts])

    made, content = Classifier.fit(examples, does, precision, recalled), io.BytesIO()
    np.savez(
        content,
        key=key,
        encoder=model.name,
        languages=made.languages,
        marks=[marked(one.text) for one in (*examples, *does)],
        threshold=made.threshold,
        well_known=made.well_known,
        workers=made.workers,
        vectors=made.index.vectors,
        labels=made.index.labels,
        basis=made.index.basis,
        sketches=made.index.sketches,
    )
    with suppress(OSError):  # without the cache, the next process only starts more slowly
        write(path, content.getvalue())
    return replace(made, encode=encode)
