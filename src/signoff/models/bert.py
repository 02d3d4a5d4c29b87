"""Runs a BERT sentence encoder, as sentence-transformers saves one, on onnxruntime and without torch."""

import json
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from signoff.domain.errors import SignoffError

CONFIG, MODULES, POOLING, WEIGHTS = "config.json", "modules.json", "1_Pooling/config.json", "model.safetensors"
_REQUIRED = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
_POOLINGS = {"mean": "mean", "mean_tokens": "mean", "cls": "cls", "cls_token": "cls"}


class Layout(NamedTuple):
    width: int
    layers: int
    heads: int
    positions: int
    epsilon: float
    pooling: str


def layout(folder: Path) -> Layout:
    """Raises SignoffError for a model that would not run, or would run and give wrong vectors."""
    try:
        config, modules, pooling = (json.loads((folder / name).read_bytes()) for name in (CONFIG, MODULES, POOLING))
        for key, value in _REQUIRED.items():
            if config.get(key, value) != value:
                raise SignoffError(f"its `{key}` is `{config[key]}`, not `{value}`")
        if more := {one["type"].rpartition(".")[2] for one in modules} - {"Transformer", "Pooling", "Normalize"}:
            raise SignoffError(f"it has a module `{min(more)}`")
        modes = [key.removeprefix("pooling_mode_") for key, on in pooling.items() if on is True and "_mode_" in key]
        if (mode := pooling.get("pooling_mode") or " and ".join(modes)) not in _POOLINGS:
            raise SignoffError(f"it pools by `{mode}`")
        sizes = ("hidden_size", "num_hidden_layers", "num_attention_heads", "max_position_embeddings")
        width, layers, heads, positions = (int(config[key]) for key in sizes)
        return Layout(width, layers, heads, positions, float(config.get("layer_norm_eps", 1e-12)), _POOLINGS[mode])
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise SignoffError(f"its settings cannot be read ({type(error).__name__}: {error})") from error


def session(model: Path | bytes) -> Any:
    import onnxruntime  # type: ignore[import-untyped]

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a sentence is too little work to share, and idle threads spin
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Bert:
    """The table of words, which is most of a multilingual model, stays on disk."""

    def __init__(self, folder: Path) -> None:
        from safetensors import safe_open

        self.layout = layout(folder)
        self._file = cast(Any, safe_open(folder / WEIGHTS, framework="numpy"))
        self._words = self._file.get_slice("embeddings.word_embeddings.weight")
        self._places = self._weight("embeddings.position_embeddings.weight")
        self._places += self._weight("embeddings.token_type_embeddings.weight")[0]
        self._session = session(self._graph())

    def pooled(self, ids: list[int]) -> NDArray[np.float32]:
        words = np.vstack([self._words[one : one + 1] for one in ids], dtype=np.float32)
        states: NDArray[np.float32] = self._session.run(None, {"words": words + self._places[: len(ids)]})[0]
        pooled: NDArray[np.float32] = states[0] if self.layout.pooling == "cls" else states.mean(axis=0)
        return pooled

    def _weight(self, name: str) -> NDArray[np.float32]:
        return np.array(self._file.get_tensor(name), np.float32)

    def _graph(self) -> bytes:
        from onnx import TensorProto, helper, numpy_helper

        width, heads = self.layout.width, self.layout.heads
        nodes: list[Any] = []
        constants: list[Any] = []

        def op(kind: str, *inputs: Any, **settings: Any) -> str:
            """An input is an earlier result's name, or an array."""
            names = []
            for one in inputs:
                if not isinstance(one, str):
                    constants.append(numpy_helper.from_array(one, f"c{len(constants)}"))
                names.append(one if isinstance(one, str) else constants[-1].name)
            nodes.append(helper.make_node(kind, names, [result := f"n{len(nodes)}"], **settings))
            return result

        def dense(x: str, name: str) -> str:
            return op("Gemm", x, self._weight(f"{name}.weight"), self._weight(f"{name}.bias"), transB=1)

        def norm(x: str, name: str) -> str:
            scale, bias = (self._weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
            return op("LayerNormalization", x, scale, bias, epsilon=self.layout.epsilon)

        def by_head(x: str, name: str, *order: int) -> str:
            split = op("Reshape", dense(x, name), np.array([-1, heads, width // heads], np.int64))
            return op("Transpose", split, perm=order)

        def added(x: str, change: str, name: str) -> str:
            return norm(op("Add", x, dense(change, f"{name}.dense")), name)

        x = norm("words", "embeddings")
        for layer in (f"encoder.layer.{number}" for number in range(self.layout.layers)):
            own = f"{layer}.attention.self"
            scores = op("MatMul", by_head(x, f"{own}.query", 1, 0, 2), by_head(x, f"{own}.key", 1, 2, 0))
            shares = op("Softmax", op("Mul", scores, np.array((width // heads) ** -0.5, np.float32)))
            read = op("Transpose", op("MatMul", shares, by_head(x, f"{own}.value", 1, 0, 2)), perm=(1, 0, 2))
            x = added(x, op("Reshape", read, np.array([-1, width], np.int64)), f"{layer}.attention.output")
            x = added(x, op("Gelu", dense(x, f"{layer}.intermediate.dense")), f"{layer}.output")
        given, made = ([helper.make_tensor_value_info(end, TensorProto.FLOAT, ["n", width])] for end in ("words", x))
        graph = helper.make_graph(nodes, "bert", given, made, constants)
        return bytes(
            helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)]).SerializeToString()
        )
