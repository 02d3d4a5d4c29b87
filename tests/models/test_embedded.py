"""The embedded model: its download, from a hub on loopback, and the real server."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
from langchain_openai import ChatOpenAI

from signoff.domain.errors import SignoffError
from signoff.models.backends import embedded, weights

READY, CHECKPOINT = weights.SOURCES
WEIGHTS = b"GGUF" + bytes(1000)
LOCATE = "from signoff.models.backends import weights; weights.locate()"


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=240)


class Hub(BaseHTTPRequestHandler):
    """Serves `server.files` by name. A number stands for that status."""

    def do_HEAD(self):
        self.server.requests.append(self.command)
        body = self.server.files.get(self.path.rpartition("/")[2], 404)
        status, body = (body, b"") if isinstance(body, int) else (200, body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"etag"')
        self.send_header("X-Repo-Commit", CHECKPOINT.revision)
        self.end_headers()
        return body

    def do_GET(self):
        if "/resolve/" not in self.path:
            return self.send_error(404)
        return self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub and an empty cache for child processes: the hub's client reads its address once, on import."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests = {READY.files[0]: WEIGHTS}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("SIGNOFF_CACHE", str(tmp_path / "cache"))
        for name in (weights.OWN_FILE, "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield server
        server.shutdown()


def checkpoint():
    """One query projection with two heads of four rows, in which row i holds the number i."""
    data = (np.arange(8, dtype=np.float32).repeat(32).view(np.uint32) >> 16).astype("<u2").tobytes()
    entry = {"dtype": "BF16", "shape": [8, 32], "data_offsets": [0, len(data)]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    sizes = ["num_hidden_layers", "num_attention_heads", "num_key_value_heads", "hidden_size", "intermediate_size"]
    others = ["max_position_embeddings", "rms_norm_eps", "rope_theta", "bos_token_id", "eos_token_id"]
    return {
        "config.json": json.dumps(dict.fromkeys(sizes + others, 2)).encode(),
        "tokenizer.json": b'{"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}, "added_tokens": []}',
        "tokenizer_config.json": b'{"chat_template": "{{ messages }}"}',
        "model.safetensors": len(header).to_bytes(8, "little") + header + data,
    }


def kept():
    return [path.name for path in READY.path.parent.iterdir() if path.suffix != ".lock"]


def test_importing_loads_nothing_heavy():
    loaded = python("import sys, signoff.models.backends.embedded; print(*sys.modules)").stdout.split()
    assert "signoff.models.backends.embedded" in loaded
    assert not {"xllamacpp", "gguf", "huggingface_hub"} & set(loaded)


def test_two_processes_download_once_and_a_third_needs_no_network(hub):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(python, [LOCATE] * 2))
    assert [(run.returncode, run.stdout) for run in runs] == [(0, "")] * 2
    assert sum("GB) to" in run.stderr for run in runs) == hub.requests.count("GET") == 1
    assert READY.path.read_bytes() == WEIGHTS
    hub.requests.clear()
    assert python(LOCATE).returncode == 0
    assert hub.requests == []


def test_a_hub_without_the_ready_file_gives_a_converted_checkpoint_and_no_leftovers(hub):
    hub.files = checkpoint()
    killed = READY.path.parent / "partial"
    killed.mkdir(parents=True)
    (killed / "converted.gguf").write_bytes(b"half")
    assert python(LOCATE).returncode == 0
    assert kept() == [CHECKPOINT.path.name]
    (tensor,) = gguf.GGUFReader(CHECKPOINT.path).tensors
    assert tensor.name == "blk.0.attn_q.weight"
    assert gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0].round().tolist() == [0, 2, 1, 3, 4, 6, 5, 7]


def test_an_interrupted_conversion_caches_nothing(hub):
    hub.files = checkpoint()
    interrupt = "import gguf, signal; gguf.GGUFWriter.write_tensors_to_file = lambda _: signal.raise_signal(2)"
    assert "KeyboardInterrupt" in python(f"{interrupt}\n{LOCATE}").stderr
    assert kept() == []


def test_being_offline_is_explained(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "SignoffError: The embedded model could not be downloaded" in python(LOCATE).stderr


def test_an_outage_does_not_settle_for_the_lesser_model(hub):
    hub.files = checkpoint() | {READY.files[0]: 500}
    assert "SignoffError: The embedded model could not be downloaded" in python(LOCATE).stderr
    assert kept() == []


def test_a_full_disk_is_explained_before_the_download(hub, monkeypatch):
    monkeypatch.setattr(weights, "_size", lambda source: 1_100_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10))
    with pytest.raises(SignoffError, match=r"needs 1\.1 GB free"):
        weights.locate()


def test_a_users_own_file_is_checked_and_used(tmp_path, monkeypatch):
    own = tmp_path / "own.gguf"
    monkeypatch.setenv(weights.OWN_FILE, str(own))
    with pytest.raises(SignoffError, match="No such file"):
        weights.locate()
    own.write_text("<html>")
    with pytest.raises(SignoffError, match="not a GGUF file"):
        weights.locate()
    own.write_bytes(b"GGUF, but damaged")
    assert weights.locate() == own
    run = python("from signoff.models.backends import embedded; embedded.endpoint()")
    assert "SignoffError: llama.cpp could not load" in run.stderr


@pytest.mark.embedded
def test_threads_share_one_server_and_get_answers_in_the_schema():
    schema = {"title": "Answer", "type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}

    def capital(country):
        at = embedded.endpoint()
        chat = ChatOpenAI(model=at.name, base_url=at.base_url, api_key=at.api_key, temperature=0, max_tokens=30)
        answer = chat.with_structured_output(schema, method="json_schema").invoke(f"What is the capital of {country}?")
        return at, answer["city"]

    with ThreadPoolExecutor() as pool:
        endpoints, cities = zip(*pool.map(capital, ["France", "Japan"]), strict=True)
    assert cities == ("Paris", "Tokyo")
    assert len(set(endpoints)) == 1


@pytest.mark.embedded
def test_agents_that_take_turns_reuse_their_prompts():
    at = embedded.endpoint()
    chat = ChatOpenAI(model=at.name, base_url=at.base_url, api_key=at.api_key, max_tokens=1)
    billing, analyst = (
        [("system", role * 12), ("user", "Hello")] for role in ("You refund orders. ", "Write SQL only. ")
    )
    usage = [chat.invoke(prompt).usage_metadata for prompt in (billing, analyst, billing)][-1]
    assert usage["input_token_details"]["cache_read"] > usage["input_tokens"] * 0.8


@pytest.mark.embedded
def test_the_server_is_on_loopback_and_wants_its_key():
    url = embedded.endpoint().base_url
    assert url.startswith("http://127.0.0.1:")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{url}/chat/completions", b"{}")


@pytest.mark.embedded
@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_ctrl_c_during_an_answer_reaches_python_and_the_exit_is_silent():
    weights.locate()
    run = python(f"""
import os, openai
from signoff.models.backends import embedded
at = embedded.endpoint()
chat = openai.OpenAI(base_url=at.base_url, api_key=at.api_key).chat.completions
try:
    for _ in chat.create(model=at.name, messages=[dict(role="user", content="Count to 5000.")], stream=True):
        os.kill(os.getpid(), {signal.SIGINT:d})
except KeyboardInterrupt:
    raise SystemExit(130)
""")
    assert (run.returncode, run.stdout, run.stderr) == (130, "", "")
