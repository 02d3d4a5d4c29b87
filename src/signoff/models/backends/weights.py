"""The embedded model's weights: the user's own file, the cached one, or a download that happens once."""

import errno
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from signoff.domain.errors import SignoffError
from signoff.domain.home import cache

OWN_FILE = "SIGNOFF_EMBEDDED_MODEL"
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)


@dataclass(frozen=True)
class Source:
    """A model on the Hugging Face hub: one GGUF file, or the files of a checkpoint to convert."""

    name: str
    repo: str
    revision: str
    files: tuple[str, ...]

    @property
    def ready(self) -> bool:
        return self.files[0].endswith(".gguf")

    @property
    def path(self) -> Path:
        return cache() / "models" / f"{self.name}.gguf"


# Best first, and both Apache-2.0. The second is for hub mirrors that do not carry the first.
SOURCES = (
    Source("Qwen2.5-1.5B-Instruct", "Qwen/Qwen2.5-1.5B-Instruct-GGUF", "main", ("qwen2.5-1.5b-instruct-q4_k_m.gguf",)),
    Source(
        "SmolLM2-1.7B-Instruct",
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "31b70e2e869a7173562077fd711b654946d38674",
        ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"),
    ),
)


def locate() -> Path:
    """The GGUF file to serve, named after its model. Touches the network only when there is none yet."""
    if own := os.environ.get(OWN_FILE):
        return _own(Path(own).expanduser())
    if path := _cached():
        return path
    folder = cache() / "models"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "download.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            _say("Waiting for another process to download the embedded model.")
            lock.acquire()
        try:
            return _cached() or _install(folder / "partial")
        finally:
            lock.release()
    except OSError as error:
        raise SignoffError(
            f"The embedded model cannot be saved in {folder} ({error.strerror or error}): "
            "set SIGNOFF_CACHE to a writable folder with enough room."
        ) from error


def _own(path: Path) -> Path:
    try:
        with path.open("rb") as file:
            if file.read(4) == b"GGUF":
                return path
        problem = "not a GGUF file"
    except OSError as error:
        problem = error.strerror or "unreadable"
    raise SignoffError(f"{OWN_FILE} names {path} ({problem}): point it at a .gguf file, or unset it.")


def _cached() -> Path | None:
    return next((source.path for source in SOURCES if os.access(source.path, os.R_OK)), None)


def _install(staging: Path) -> Path:
    """Build the file in `staging` and rename it into place, so that a cached file is always whole."""
    shutil.rmtree(staging, ignore_errors=True)  # left by a process that was killed
    staging.mkdir()
    try:
        source = _download(staging)
        built = staging / (source.files[0] if source.ready else "converted.gguf")
        if not source.ready:
            from signoff.models.backends.convert import convert

            _say(f"Converting {source.name}, which takes about a minute.")
            convert(staging, built)
        with built.open("r+b") as file:
            os.fsync(file.fileno())
        return built.replace(source.path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _download(staging: Path) -> Source:
    from huggingface_hub import hf_hub_download

    try:
        source, size = _offered()
        # A converted file is about half the size of its checkpoint, and for a moment both are on disk.
        needed = size if source.ready else size * 1.6
        if shutil.disk_usage(staging).free < needed:
            raise SignoffError(
                f"The embedded model needs {needed / 1e9:.1f} GB free in {cache()}: "
                "make room, or set SIGNOFF_CACHE to a folder on another disk."
            )
        _say(f"Downloading {source.name} ({size / 1e9:.1f} GB) to {staging.parent}. This happens once.")
        for name in source.files:
            hf_hub_download(source.repo, name, revision=source.revision, local_dir=staging)
    except Exception as error:  # the hub's client has several transports, whose errors share no base class
        if isinstance(error, SignoffError) or getattr(error, "errno", None) in _DISK_ERRORS:
            raise
        raise SignoffError(
            f"The embedded model could not be downloaded from Hugging Face ({type(error).__name__}): "
            f"check the network and run again, or set {OWN_FILE} to a .gguf file."
        ) from error
    return source


def _offered() -> tuple[Source, int]:
    """The best source that the hub serves, and its size in bytes."""
    from huggingface_hub.errors import HfHubHTTPError

    for source in SOURCES[:-1]:
        try:
            return source, _size(source)
        except HfHubHTTPError as error:
            # A passing outage must not settle the machine on the lesser model for good.
            if error.response.status_code not in (401, 403, 404):
                raise
            _say(f"The hub does not serve {source.name} here (HTTP {error.response.status_code}), so another is used.")
    return SOURCES[-1], _size(SOURCES[-1])


def _size(source: Source) -> int:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    urls = (hf_hub_url(source.repo, name, revision=source.revision) for name in source.files)
    return sum(get_hf_file_metadata(url).size or 0 for url in urls)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
