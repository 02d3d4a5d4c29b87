"""Sentence embeddings: MiniLM on onnxruntime, downloaded once."""

import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from signoff.domain.errors import SignoffError
from signoff.domain.home import cache

REPO, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
NAME = "all-MiniLM-L6-v2-int8"
MODEL, TOKENIZER, MEGABYTES = "onnx/model_quantized.onnx", "tokenizer.json", 24
DIMENSIONS, MOST_TOKENS = 384, 256

Vectors = NDArray[np.float32]


class Encoder:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a sentence is too little work to share, and idle threads spin
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(folder / MODEL, options, providers=["CPUExecutionProvider"])

    def encode(self, texts: Sequence[str]) -> Vectors:
        """One row of unit length for each text, made from its first 256 tokens."""
        vectors = np.empty((len(texts), DIMENSIONS), np.float32)
        # One at a time: the model quantizes a batch as a whole, so a vector would depend on its neighbours.
        for row, text in enumerate(texts):
            valid = text[: MOST_TOKENS * 20].encode(errors="replace").decode()
            ids = np.array([self._tokenizer.encode(valid).ids], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            pooled = self._session.run(None, inputs)[0][0].mean(axis=0)
            vectors[row] = pooled / np.linalg.norm(pooled)
        return vectors


_loading = threading.Lock()
_loaded: dict[Path, Encoder] = {}


def load() -> Encoder:
    """The process's one encoder. Touches the network only when the cache does not have it."""
    folder = cache() / "models" / NAME
    with _loading:
        if folder not in _loaded:
            if not folder.exists():
                _download(folder)
            try:
                _loaded[folder] = Encoder(folder)
            except Exception as error:  # onnxruntime's errors have no base class of their own
                raise SignoffError(
                    f"The text encoder in {folder} cannot be loaded ({type(error).__name__}): "
                    "delete that folder, and it is downloaded again."
                ) from error
        return _loaded[folder]


def _download(folder: Path) -> None:
    """The folder is renamed into place, so one that exists is whole."""
    from huggingface_hub import hf_hub_download

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as staging:
            if folder.exists():
                return
            print(f"Downloading {NAME} ({MEGABYTES} MB) to {folder.parent}. This happens once.", file=sys.stderr)
            for name in (TOKENIZER, MODEL):
                hf_hub_download(REPO, name, revision=REVISION, local_dir=Path(staging, NAME))
            Path(staging, NAME).replace(folder)
    except Exception as error:  # the hub's client has several transports, whose errors share no base class
        raise SignoffError(
            f"The text encoder could not be downloaded from Hugging Face to {folder.parent} ({type(error).__name__}): "
            "check the network, or set SIGNOFF_CACHE to a writable folder."
        ) from error
