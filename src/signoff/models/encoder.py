"""Sentence embeddings on onnxruntime. A `source` is a Hugging Face name, which is downloaded once, or a folder."""

import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from signoff.domain.contracts import digest
from signoff.domain.encoders import ENGLISH, MULTILINGUAL, Source
from signoff.domain.errors import SignoffError
from signoff.domain.home import cache
from signoff.models import bert

NAME, MODEL = "all-MiniLM-L6-v2-int8", "onnx/model_quantized.onnx"
"""Of the English encoder, which comes as a graph."""
TOKENIZER, MOST_TOKENS = "tokenizer.json", 256
_PINNED = {
    ENGLISH: ("751bff37182d3f1213fa05d7196b954e230abad9", " (24 MB)"),
    MULTILINGUAL: ("e8f8c211226b894fcb81acc59f3b34ba3efd5f42", " (480 MB)"),
}
_SETTINGS, _DATA = (bert.CONFIG, bert.MODULES, bert.POOLING), (TOKENIZER, bert.WEIGHTS)
_FIX = (
    "As `encoder`, name a sentence-transformers model of the BERT kind, "
    f"with {TOKENIZER} and {bert.WEIGHTS}, that pools by the mean or the first token."
)

Vectors = NDArray[np.float32]


class _Quantized:
    layout = bert.Layout(width=384, layers=6, heads=12, positions=512, epsilon=1e-12, pooling="mean")

    def __init__(self, folder: Path) -> None:
        self._session = bert.session(folder / MODEL)

    def pooled(self, ids: list[int]) -> Vectors:
        row = np.array([ids], np.int64)
        inputs = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        pooled: Vectors = self._session.run(None, inputs)[0][0].mean(axis=0)
        return pooled


class Encoder:
    """Safe to share between threads."""

    def __init__(self, folder: Path, model: _Quantized | bert.Bert, name: str) -> None:
        from tokenizers import Tokenizer, Truncation

        self.name, self.dimensions, self._model = name, model.layout.width, model
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=min(MOST_TOKENS, model.layout.positions))
        self._tokenizer = tokenizer.compile()

    def encode(self, texts: Sequence[str]) -> Vectors:
        """One row of unit length for each text, made from its first 256 tokens."""
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        # One at a time: the English model quantizes a batch as a whole, so a vector would depend on its neighbours.
        for row, text in enumerate(texts):
            valid = text[: MOST_TOKENS * 20].encode(errors="replace").decode()
            if ids := list(self._tokenizer.encode(valid).ids):
                pooled = self._model.pooled(ids)
                vectors[row] = pooled / np.linalg.norm(pooled)
        return vectors


def name_of(source: Source) -> str:
    """What stored vectors are marked with. A folder's changes with its files."""
    if isinstance(source, str):
        return NAME if source == ENGLISH else source
    stamps = []
    for name in (*_SETTINGS, *_DATA):
        with suppress(OSError):
            status = (source / name).stat()
            stamps.append([status.st_size, status.st_mtime_ns])
    return f"{source} {digest(stamps)[:8]}"


_loading = threading.Lock()
_loaded: dict[Path, Encoder] = {}


def load(source: Source = ENGLISH) -> Encoder:
    """One for the process. Touches the network only when the cache does not have it."""
    folder = source if isinstance(source, Path) else cache() / "models" / name_of(source).replace("/", "--")
    with _loading:
        if folder not in _loaded:
            if isinstance(source, Path):
                check(source)
            elif not folder.exists():
                _download(source, folder)
            try:
                made = Encoder(folder, (_Quantized if source == ENGLISH else bert.Bert)(folder), name_of(source))
                made.encode(["A first try."])
            except Exception as error:  # onnxruntime's errors have no base class of their own
                again = "Delete that folder, and it is downloaded again."
                raise SignoffError(
                    f"The text encoder in {folder} cannot be loaded ({type(error).__name__}: {str(error)[:200]}). "
                    f"{again if source in _PINNED else _FIX}"
                ) from error
            _loaded[folder] = made
        return _loaded[folder]


def check(folder: Path) -> None:
    """What can be told without loading it."""
    with _refusing(folder):
        if missing := [name for name in (*_SETTINGS, *_DATA) if not (folder / name).is_file()]:
            raise SignoffError(f"it has no {missing[0]}")
        bert.layout(folder)


@contextmanager
def _refusing(source: Source) -> Iterator[None]:
    try:
        yield
    except SignoffError as error:
        raise SignoffError(f"The text encoder {source} cannot be run: {error}. {_FIX}") from error


def _download(repo: str, folder: Path) -> None:
    """The folder is renamed into place, so one that exists is whole."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    revision, size = _PINNED.get(repo, (None, ""))

    def fetch(into: Path, *names: str) -> None:
        for name in names:
            try:
                hf_hub_download(repo, name, revision=revision, local_dir=into)
            except RemoteEntryNotFoundError:
                raise SignoffError(f"it has no {name}") from None

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as staging, _refusing(repo):
            if folder.exists():
                return
            print(f"Downloading {name_of(repo)}{size} to {folder.parent}. This happens once.", file=sys.stderr)
            into = Path(staging, folder.name)
            if repo == ENGLISH:
                fetch(into, TOKENIZER, MODEL)
            else:
                fetch(into, *_SETTINGS)
                bert.layout(into)  # before the large files
                fetch(into, *_DATA)
            into.replace(folder)
    except SignoffError:
        raise
    except Exception as error:  # the hub's client has several transports, whose errors share no base class
        raise SignoffError(
            f"The text encoder {repo} could not be downloaded from Hugging Face to {folder.parent} "
            f"({type(error).__name__}): check {'' if revision else 'its name and '}the network, "
            "or set SIGNOFF_CACHE to a writable folder."
        ) from error
