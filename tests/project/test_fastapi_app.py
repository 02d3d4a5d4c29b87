"""examples/fastapi_app.py under uvicorn, as it stands. The model is scripted."""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
from manual import ROOT

from signoff.testing import Script, call

USERS = {f"user{order}": order for order in range(1, 51)}
WATCHED = '''
"""Writes down each statement that a session runs, and the request that the session was made for."""
import json
from contextvars import ContextVar

import fastapi_app
from sqlalchemy import event

request = ContextVar("request")


class Session(fastapi_app.Session):
    def __init__(self, engine):
        super().__init__(engine, info={"made for": request.get(), "open": True})

    def close(self):
        self.info["open"] = False
        super().close()


@event.listens_for(Session, "do_orm_execute")
def note(statement):
    with open("seen.jsonl", "a") as seen:
        seen.write(json.dumps(statement.session.info | statement.parameters | {"used in": request.get()}) + "\\n")


fastapi_app.Session = Session


async def app(scope, receive, send):
    request.set(dict(scope.get("headers", ())).get(b"x-about", b"").decode())
    await fastapi_app.app(scope, receive, send)
'''


@contextmanager
def serving(folder, url):
    """Ends with a kill. Requests queue at the socket until the server is up."""
    env = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "scripted"}
    with socket.create_server(("127.0.0.1", 0), backlog=128) as port:
        command = [sys.executable, "-m", "uvicorn", "watched:app", f"--fd={port.fileno()}", "--log-level=warning"]
        server = subprocess.Popen(command, cwd=folder, env=env, pass_fds=[port.fileno()])
        address = f"http://127.0.0.1:{port.getsockname()[1]}"
    with httpx.Client(base_url=address, timeout=180, limits=httpx.Limits(max_keepalive_connections=0)) as client:

        def send(who, path, about="", **body):
            headers = {"Authorization": f"Bearer {who}-token", "X-About": about}
            return client.request("POST" if body else "GET", path, headers=headers, json=body or None)

        try:
            yield send
        finally:
            server.kill()
            server.wait()


def test_fifty_users_keep_their_own_sessions_and_each_refund_runs_once_after_a_restart(tmp_path):
    shutil.copy(ROOT / "examples/fastapi_app.py", tmp_path)
    (tmp_path / "watched.py").write_text(WATCHED)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.executescript((ROOT / "examples/shop.sql").read_text())
        db.executemany("INSERT INTO users VALUES (?1, ?1 || '-token', FALSE)", [(name,) for name in USERS])
        db.executemany("INSERT INTO orders VALUES (?2, ?1, 100 + ?2, 0)", USERS.items())
    together = threading.Barrier(len(USERS), timeout=120)

    def billing(request):
        order = int(re.search(r"Refund order (\d+)", request.text)[1])
        results = [one["content"] for one in request.body["messages"] if one["role"] == "tool"]
        if not results and order in USERS.values():
            together.wait()  # All fifty streams are open before any tool runs.
        return [call("my_orders"), call("refund", order=order), "That is all."][len(results)]

    def chat(name, order):
        lines = send(name, "/chat", name, message=f"Refund order {order}").text.splitlines()
        return [json.loads(line)["type"] for line in lines]

    def approve(one, by="olga"):
        return send(by, f"/approvals/{one['id']}", one["requester"], digest=one["digest"])

    with Script(billing=billing) as script, ThreadPoolExecutor(len(USERS)) as people:
        with serving(tmp_path, script.url) as send:
            streams = list(people.map(chat, USERS, USERS.values()))
            chat("olga", 1042)  # which is Ann's
        assert {(one[0], *one[-2:]) for one in streams} == {("progress", "waiting", "result")}
        with serving(tmp_path, script.url) as send:
            *waiting, olgas = send("olga", "/approvals").json()
            refused = approve(olgas, "nobody"), approve(olgas, "ann"), send("ann", "/approvals"), approve(olgas)
            assert [one.status_code for one in refused] == [401, 403, 403, 409]
            results = [one.json() for one in people.map(approve, waiting)]
            assert "settled before" in approve(waiting[0]).json()["notices"][-1]
            with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
                db.execute("UPDATE users SET staff = TRUE WHERE name = 'user1'")
            assert approve(olgas, "user1").json()["actions"][0]["status"] == "failed"

    assert [(one["outcome"], one["actions"][0]["status"]) for one in results] == [("done", "done")] * len(USERS)
    seen = [json.loads(line) for line in (tmp_path / "seen.jsonl").read_text().splitlines()]
    assert all(one["open"] and one["made for"] == one["used in"] == one["who"] for one in seen)
    ran = [(name, one) for name, order in (USERS | {"olga": 1042}).items() for one in (0, order)]
    assert sorted((one["who"], one.get("id", 0)) for one in seen) == sorted(ran)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        refunded = dict(db.execute("SELECT id, refunded FROM orders"))
    assert refunded == {order: 100 + order for order in USERS.values()} | {1042: 0}
    assert "customer" not in str([one["function"]["parameters"] for one in script.requests[0].body["tools"]])


def test_it_is_short():
    assert len((ROOT / "examples/fastapi_app.py").read_text().splitlines()) < 80
