"""A real server whose threads are deleted, whose messages are too large, whose disk is full, or that is shut down."""

import base64
import json
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

import clusters
import databases
import httpx
import psycopg
import pytest
from conftest import Shop
from photos import part, photo
from served import PATIENCE, SIGNOFF, message, running

from signoff.domain.errors import Unwritable
from signoff.graphs.api import Runner, order_for
from signoff.ledger import Ledger, database, open_ledger
from signoff.prompts.phrases import Phrases
from signoff.runs.services import Services
from signoff.testing import Script, call

ENGLISH, GERMAN = Phrases(), Phrases("de")
TEAM = {
    "routes": [{"match": "Refund", "to": "billing"}, {"match": ".", "to": "writer"}],
    "rules": [{"name": "any", "tool": "refund", "then": "allow"}],
}
HUGE = "x" * 3_900_000
REFUND = "Refund 25 on 1042"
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
    env["SIGNOFF_HOME"] = str(home)
    with scripted(shop) as models, running([*SIGNOFF, "serve", "--team", str(models.team)], env) as server:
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
    "picture": ([file(b"x" * 2_900_000, "a.png")], GERMAN("unreadable_picture", name="`a.png`")),
    "link": ([{"type": "image_url", "image_url": {"url": HUGE}}], GERMAN("linked_picture")),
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


def test_the_server_gets_a_photo_only_scaled_down_and_keeps_it_out_of_the_chat(site):
    thread = new_thread(ann := site.user())
    chat = send(ann, thread, ["Write", large := part(photo((3000, 2000)))]).json()["messages"]
    assert [one["content"] for one in chat] == [
        ["Write", {"type": "text", "text": "[A picture is attached.]"}],
        "Thank you.",
    ]
    assert "base64" not in ann.get(f"{thread}/state").text
    assert large["image_url"]["url"][:200] not in ann.get(f"{thread}/runs").text + ann.get(f"{thread}/history").text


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


# A ledger with no room

NO_ROOM = "cannot be written"
PYTHON = (
    "import signoff, sys\n"
    "try: print(signoff.run('Refund 25 on 1042', sys.argv[1])['outcome'])\n"
    "except signoff.SignoffError as error: print(error)"
)


def limited(command, room):
    """No file may grow past `room` bytes."""
    code = f"import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room})); "
    command = [sys.executable, "-c", f"{code}os.execv(sys.argv[1], sys.argv[1:])", *map(str, command)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


@on_linux
@pytest.mark.parametrize("room", [0, 100_000], ids=["at the start", "on the way"])
def test_the_command_and_python_name_a_ledger_with_no_room(shop, room):
    open_ledger().db.close()
    with scripted(shop) as models:
        ran = limited([*SIGNOFF, "run", REFUND, "--team", models.team, "--json"], room)
        called = limited([sys.executable, "-c", PYTHON, models.team], room)
    assert (ran.returncode, called.returncode) == (1, 0)
    for said in (json.loads(ran.stdout)["reason"], ran.stderr, called.stdout):
        assert NO_ROOM in said and "Free some space" in said
    assert "Traceback" not in ran.stderr + called.stderr


def test_wherever_the_room_ends_no_effect_is_made_that_is_not_on_record(shop, monkeypatch):
    ledger, execute, left = open_ledger(), database.Database._execute, 0

    def until_full(self, connection, sql, values):
        nonlocal left
        if sql.lstrip().startswith(("INSERT", "UPDATE")) and (left := left - 1) < 0:
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorname = "SQLITE_FULL"
            raise error
        return execute(self, connection, sql, values)

    monkeypatch.setattr(database.Database, "_execute", until_full)
    with scripted(shop) as models:
        runner = Runner(Services.open(models.team))
        for room in count():
            left = room
            with suppress(Unwritable):
                assert runner.run(REFUND, order_for(None, None))["outcome"] == "done"
                break
    begun = ledger.db.rows("SELECT 1 FROM actions WHERE status IN ('begun', 'done', 'unknown')")
    assert 1 < len(shop.effects) == len(begun)


@contextmanager
def no_room(site):
    """SQLite's log cannot grow."""
    pid, size = site.server.process.pid, (site.home / "ledger.sqlite-wal").stat().st_size
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


@contextmanager
def read_only(site):
    url = site.ledger.db.driver.engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
    with psycopg.connect(url, autocommit=True) as connection:
        for setting in ("on", "off"):
            connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {setting}")
            connection.execute("SELECT pg_reload_conf()")
            until(lambda now=setting: connection.execute("SHOW transaction_read_only").fetchone() == (now,))
            if setting == "on":
                yield


@on_linux
@pytest.mark.parametrize("kind", ["sqlite", "postgres", pytest.param("aegra", marks=pytest.mark.cluster)])
def test_a_server_that_cannot_write_its_ledger_says_so_and_recovers(shop, kind, capsys):
    with ExitStack() as stack:
        if kind == "postgres":
            url = stack.enter_context(databases.postgres()).new_database()
            site = stack.enter_context(single(shop, url, SIGNOFF_DATABASE_URL=url))
        else:
            site = stack.enter_context(single(shop) if kind == "sqlite" else on_aegra(shop))
        ann, admin = site.user(language="de"), site.user("admin")
        hers, theirs = new_thread(ann), new_thread(admin)
        with no_room(site) if kind == "sqlite" else read_only(site):
            assert NO_ROOM in send(admin, theirs, REFUND).text
            assert site.readiness() == 503
            refused = complete(admin, REFUND)
            assert (refused.status_code, refused.json()["error"]["type"]) == (503, "server_error")
            assert NO_ROOM in refused.json()["error"]["message"]
            assert complete(ann, REFUND).json()["error"]["message"] == GERMAN("unavailable")
            for how in ("/wait", "/stream"):
                refused = send(admin, theirs, REFUND, how)
                assert (refused.status_code, NO_ROOM in refused.json()["detail"]) == (503, True)
                assert send(ann, hers, REFUND, how).json() == {"detail": GERMAN("unavailable")}
            assert (site.readiness(), shop.effects) == (503, [])
        until(lambda: site.readiness() == 200)
        assert send(ann, hers, REFUND).json()["messages"][-1]["content"] == "It is refunded."
    assert kind == "aegra" or "Traceback" not in capsys.readouterr().out


def under_way(site, pool):
    """A request of each kind, by a user who reads German, each waiting for its model."""
    ann = site.user(language="de")
    asked = {
        "v1": pool.submit(complete, ann, "Write and stall"),
        "v1 stream": pool.submit(complete, ann, "Write more and stall", stream=True),
        "wait": pool.submit(send, ann, new_thread(ann), "Write and stall"),
        "stream": pool.submit(send, ann, new_thread(ann), "Write and stall", "/stream"),
        "console": pool.submit(ann.post, "/console/api/chat/a", json={"text": "Write and stall"}),
    }
    site.models.await_stalled(len(asked))
    return asked


def errors(asked):
    """The message of each, read from the place where its API has it."""
    got = {kind: response.result() for kind, response in asked.items()}
    assert (got["v1"].status_code, got["v1"].json()["error"]["type"]) == (503, "server_error")
    assert "event: error" in got["stream"].text
    return {
        got["v1"].json()["error"]["message"],
        events(got["v1 stream"])[-1]["error"]["message"],
        got["wait"].json()["__error__"]["message"],
        events(got["stream"])[-1]["message"],
        json.loads(got["console"].text.splitlines()[-1])["message"],
    }


@on_linux
def test_runs_that_are_under_way_when_the_room_ends_get_the_error_in_their_apis_form(shop, capsys):
    with single(shop) as site, ThreadPoolExecutor(5) as pool:
        asked = under_way(site, pool)
        with no_room(site):
            site.models.go.set()
            assert errors(asked) == {GERMAN("unavailable")}
    assert "Traceback" not in capsys.readouterr().out


# SIGTERM

both_servers = pytest.mark.parametrize("serving", [single, pytest.param(on_aegra, marks=pytest.mark.cluster)])


def stop(site, how=signal.SIGTERM):
    return site.server.kill(0, how) if hasattr(site.server, "kill") else site.server.stop(how)


def endings(site):
    runs = [site.ledger.runs.get(row.id) for row in site.ledger.db.rows("SELECT id FROM runs")]
    return [(run.status, run.ending.reason if run.status != "done" else "") for run in runs]


@both_servers
def test_sigterm_lets_live_runs_end_and_refuses_new_ones(shop, serving):
    with serving(shop, SIGNOFF_DRAIN="100") as site, ThreadPoolExecutor(6) as pool:
        asked, thread = under_way(site, pool), new_thread(bob := site.user())
        stopping = pool.submit(stop, site)
        until(lambda: site.readiness() == 503)
        assert complete(bob, "Write").json()["error"]["message"] == ENGLISH("unavailable")
        assert (send(bob, thread, "Write").status_code, bob.get(thread).status_code) == (503, 200)
        site.models.go.set()
        assert all("Thank you." in asked[kind].result().text for kind in asked.keys() - {"console"})
        assert (stopping.result(), endings(site)) == (0, [("done", "")] * 5)


def test_sigterm_waits_for_a_run_that_no_client_waits_for(shop):
    with single(shop, SIGNOFF_DRAIN="100") as site, ThreadPoolExecutor() as pool:
        thread = new_thread(ann := site.user())
        for text in ("Write and stall", "Write more"):
            send(ann, thread, text, "", multitask_strategy="enqueue").raise_for_status()
        site.models.await_stalled()
        stopping = pool.submit(stop, site)
        until(lambda: site.readiness() == 503)
        site.models.go.set()
        assert (stopping.result(), endings(site)) == (0, [("done", "")] * 2)


@both_servers
def test_what_outlasts_the_drain_ends_with_the_true_reason_in_its_apis_form(shop, serving):
    with serving(shop, SIGNOFF_DRAIN="1") as site, ThreadPoolExecutor(5) as pool:
        asked = under_way(site, pool)
        assert stop(site) == 0
        assert errors(asked) == {GERMAN("shut_down")}
        assert endings(site) == [("stopped", "The server was shut down before it ended.")] * 5


def test_a_second_ctrl_c_ends_the_drain(shop):
    with single(shop, SIGNOFF_DRAIN="1000") as site, ThreadPoolExecutor(5) as pool:
        asked = under_way(site, pool)
        site.server.process.send_signal(signal.SIGINT)
        until(lambda: site.readiness() == 503)
        assert stop(site, signal.SIGINT) == 0
        assert errors(asked) == {GERMAN("shut_down")}
        assert endings(site) == [("stopped", "The server was shut down before it ended.")] * 5
