"""A real server whose threads are deleted, whose messages are too large, whose disk is full, or that is shut down."""

import base64
import json
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import clusters
import httpx
import psycopg
import pytest
from conftest import Shop
from served import PATIENCE, SIGNOFF, message, running

from signoff.ledger import Ledger
from signoff.prompts.phrases import Phrases
from signoff.testing import Script, call

ENGLISH, GERMAN = Phrases(), Phrases("de")
TEAM = {
    "routes": [{"match": "Refund", "to": "billing"}, {"match": ".", "to": "writer"}],
    "rules": [{"name": "any", "tool": "refund", "then": "allow"}],
}
HUGE = "x" * 3_900_000
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and limits another process")


def until(found):
    deadline = time.monotonic() + PATIENCE
    while not (result := found()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class Models:
    """A request that ends in `stall` is answered once `go` is set."""

    def __init__(self):
        self.stalled, self.go = threading.Semaphore(0), threading.Event()

    def writer(self, request):
        if "stall" in request.body["messages"][-1]["content"]:
            self.stalled.release()
            self.go.wait(PATIENCE)
        return "Thank you."

    def billing(self, request):
        return "It is refunded." if "Refunded 25" in request.text else call("refund", order="1042", amount=25)

    def await_stalled(self, many=1):
        assert all(self.stalled.acquire(timeout=PATIENCE) for _ in range(many))


@contextmanager
def scripted(shop):
    models = Models()
    with Script(writer=models.writer, billing=models.billing) as models.script:
        models.team = shop.team(models.script.url, **TEAM)
        try:
            yield models
        finally:
            models.go.set()


class Site:
    def __init__(self, url, ledger, models, home, server=None):
        self.url, self.ledger, self.models, self.home, self.server = url, ledger, models, home, server

    def user(self, role="user", **context):
        key = self.ledger.keys.add(f"u{uuid4().hex[:8]}", role, context=context)
        return httpx.Client(base_url=self.url, headers={"X-Api-Key": key}, timeout=PATIENCE, trust_env=False)

    def readiness(self):
        return httpx.get(f"{self.url}/readyz", trust_env=False).status_code

    def saved(self):
        """What the server has in its tables, from a save that began after this call."""
        tables = [
            next(self.home.rglob(".langgraph_api")) / f".langgraph_{name}.pckl"
            for name in ("ops", "checkpoint.1", "checkpoint.2", "checkpoint.3")
        ]
        now = time.time()
        until(lambda: all(table.exists() and table.stat().st_mtime > now + 0.5 for table in tables))
        return b"".join(table.read_bytes() for table in tables)


@contextmanager
def single(shop, where=None, **env):
    home = shop.folder / "home"
    with scripted(shop) as models:
        with running([*SIGNOFF, "serve", "--team", str(models.team)], {"SIGNOFF_HOME": str(home), **env}) as server:
            yield Site(server.url, Ledger(where or home / "ledger.sqlite"), models, home, server)


@contextmanager
def on_aegra(shop, **env):
    home = shop.folder / "home"
    with scripted(shop) as models, clusters.clustered(models.team, home, servers=1, **env) as cluster:
        yield Site(cluster.urls[0], Ledger(cluster.database_url), models, home, cluster)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with single(Shop(tmp_path_factory.mktemp("shop"))) as site:
        yield site


@pytest.fixture(scope="module")
def aegra(tmp_path_factory):
    with on_aegra(Shop(tmp_path_factory.mktemp("shop"))) as site:
        yield site


@pytest.fixture(params=["site", pytest.param("aegra", marks=pytest.mark.cluster)])
def either(request):
    site = request.getfixturevalue(request.param)
    site.models.go.clear()
    yield site
    site.models.go.set()


def new_thread(user, name=None):
    made = user.post("/threads", json={"thread_id": name or str(uuid4())}).raise_for_status()
    return f"/threads/{made.json()['thread_id']}"


def send(user, thread, content, how="/wait", **more):
    return user.post(f"{thread}/runs{how}", json={"assistant_id": "signoff", "input": message(content), **more})


def complete(user, text, **more):
    body = {"model": "signoff", "messages": [{"role": "user", "content": text}], **more}
    return user.post("/v1/chat/completions", json=body)


def events(response):
    lines = (line.removeprefix("data:").strip() for line in response.text.splitlines() if line.startswith("data:"))
    return [json.loads(line) for line in lines if line not in ("", "[DONE]")]


# A deleted thread


@pytest.mark.parametrize("ending", ["", "stall"], ids=["after its run", "during its run"])
def test_nothing_of_a_deleted_thread_can_be_read_or_is_kept(either, ending):
    ann, bob, admin, secret = either.user(), either.user(), either.user("admin"), uuid4().hex
    thread = new_thread(ann, name := str(uuid4()))
    job = send(ann, thread, f"Write {secret} {ending}", "", stream_resumable=True).json()["run_id"]
    if ending:
        either.models.await_stalled()
        send(ann, thread, f"Write {secret} later", "", multitask_strategy="enqueue").raise_for_status()
    else:
        assert secret in ann.get(f"{thread}/runs/{job}/join").text
    checkpoint = ann.get(f"{thread}/state").json()["checkpoint"]["checkpoint_id"]
    assert bob.delete(thread).status_code == 404
    ann.delete(thread).raise_for_status()

    assert new_thread(bob, name) == thread
    either.models.go.set()
    asked = len(either.models.script.requests)
    assert [said["content"] for said in send(bob, thread, "Write").json()["messages"]] == ["Write", "Thank you."]
    assert not any(secret in request.text for request in either.models.script.requests[asked:])
    ran = f"/runs/{job}"
    for path in (f"{ran}/stream", f"{ran}/join", ran, "/runs", "", "/state", f"/state/{checkpoint}", "/history"):
        for reader in (bob, admin):
            assert secret not in reader.get(thread + path, headers={"Last-Event-ID": "0"}).text, path
    if hasattr(either.server, "redis_url"):
        import redis

        store = redis.Redis.from_url(either.server.redis_url)
        assert not any(secret in str(store.lrange(key, 0, -1)) for key in store.scan_iter(_type="list"))
    else:
        assert secret.encode() not in either.saved()


def test_a_stranger_who_tries_to_delete_a_thread_does_not_stop_its_run(either):
    thread = new_thread(ann := either.user())
    job = send(ann, thread, "Write and stall", "").json()["run_id"]
    either.models.await_stalled()
    assert either.user().delete(thread).status_code == 404
    either.models.go.set()
    assert ann.get(f"{thread}/runs/{job}/join").json()["messages"][-1]["content"] == "Thank you."


# A refused message


def file(data, name="a.txt", **more):
    return {"type": "file", "base64": base64.b64encode(data).decode(), "filename": name, **more}


REFUSED = {
    "text": (HUGE, GERMAN("long_message")),
    "text in parts": ([{"type": "text", "text": "x" * 39_000}] * 99, GERMAN("long_message")),
    "blanks": (" " * len(HUGE), GERMAN("long_message")),
    "padding": ([{"type": "text", "text": "Write", "more": HUGE}], GERMAN("long_message")),
    "padded file": ([file(b"Hello", metadata={"more": HUGE})], GERMAN("long_message")),
    "large file": ([file(b"x" * 2_900_000)], GERMAN("large_file", name="`a.txt`")),
    "long file": ([file(b"word " * 400_000)], GERMAN("large_file", name="`a.txt`")),
    "broken file": ([file(b"%PDF-" + b"x" * 2_000_000, "a.pdf")], GERMAN("unreadable_file", name="`a.pdf`")),
    "many files": ([file(b"x" * 400_000)] * 6, GERMAN("many_files", most=5)),
    "picture": ([{"type": "image_url", "image_url": {"url": HUGE}}], GERMAN("unreadable_file", name="`attachment`")),
}


def megabytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


@on_linux
def test_refused_messages_get_their_reply_and_are_not_kept(site):
    thread = new_thread(ann := site.user(language="de"))
    send(ann, thread, "Write").raise_for_status()
    memory, saved = megabytes(site.server.process), len(site.saved())
    for kind, (content, sentence) in REFUSED.items():
        reply = send(ann, thread, content, stream_resumable=True).json()["messages"][-1]
        assert (reply["content"], reply["response_metadata"]["outcome"]) == (sentence, "refused"), kind
    assert len(site.saved()) - saved < 500_000
    assert megabytes(site.server.process) - memory < 100
    taken = ["Write", file(b"word " * 19_000)]
    assert send(ann, thread, taken).json()["messages"][-1]["content"] == "Thank you."
    assert send(ann, thread, "\N{SNOWMAN}\n" * 50_000).json()["messages"][-1]["response_metadata"]["run"]


@pytest.mark.parametrize(
    "more",
    [
        {"metadata": {"note": HUGE}},
        {"checkpoint_id": HUGE},
        {"input": {"messages": [{"role": "user", "content": "Write", "id": HUGE}]}},
        {"input": None, "command": {"resume": HUGE}},
    ],
    ids=["metadata", "checkpoint", "id", "resume"],
)
def test_what_comes_with_a_message_has_a_limit_too(site, more):
    thread = new_thread(ann := site.user())
    assert send(ann, thread, "Write", **more).status_code == 413
    assert ann.patch(thread, json={"metadata": {"note": HUGE}}).status_code == 413
    assert ann.get(f"{thread}/runs").json() == []
