"""Keys, hosts, origins and limits, on the guard alone. Behind it is a route that says who came."""

import asyncio
import json
import time
from types import SimpleNamespace

import jwt
import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.testclient import TestClient
from typer.testing import CliRunner

from signoff.cli import app
from signoff.domain.errors import SignoffError
from signoff.ledger import open_ledger
from signoff.prompts.phrases import Phrases
from signoff.server import auth, launch, limits
from signoff.server.graph_requests import screen
from signoff.server.guard import Guard
from signoff.server.visitors import SCOPE_KEY

STUDIO = "https://smith.langchain.com"


async def who_came(scope, receive, send):
    who, size = scope.get(SCOPE_KEY), len(await Request(scope, receive).body())
    await JSONResponse(who and {"role": who.role, "size": size, **who.caller.model_dump()})(scope, receive, send)


def guarded(**how):
    services = SimpleNamespace(ledger=open_ledger(), phrases=lambda _: Phrases())
    return TestClient(Guard(who_came, services), "http://127.0.0.1", **how)


def keys(*words):
    return CliRunner().invoke(app, ["keys", *words])


def bearer(*words):
    return {"Authorization": f"Bearer {keys('add', *words).stdout.strip()}"}


def test_a_key_works_at_once_and_revoking_the_last_opens_nothing(tmp_path):
    client = guarded()
    assert client.get("/info").json()["role"] == "admin"
    ann = bearer("ann", "--role", "approver", "--context", "desk=4")
    came = client.get("/console/api/runs", headers=ann).json()
    assert (came["role"], came["approver"], came["context"]) == ("approver", True, {"user": "ann", "desk": "4"})
    secret = ann["Authorization"].split()[1]
    assert not any(secret.encode() in file.read_bytes() for file in (tmp_path / "signoff-home").glob("ledger*"))
    assert "desk=4" in keys("list").stdout
    assert keys("revoke", "ann").exit_code == 0
    assert [client.get("/info", headers=headers).status_code for headers in (ann, {})] == [401, 401]
    assert client.get("/info", headers=bearer("ann")).json()["approver"] is False
    assert [bool(key["revoked"]) for key in json.loads(keys("list", "--json").stdout)] == [True, False]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("add ann", "has a key already"),
        ("add anonymous", "is not 'anonymous'"),
        ("add ui --frontend --role admin", "always have the role"),
        ("add bob --context user=ann", "Leave it out"),
        ("revoke bob", "no key in use"),
    ],
)
def test_a_bad_key_command_says_why(words, said):
    keys("add", "ann")
    result = keys(*words.split())
    assert (result.exit_code, said in result.stderr) == (1, True)


def test_only_health_and_the_consoles_shell_are_public():
    bearer("ann")
    client = guarded()
    assert {client.get(path).status_code for path in ("/ok", "/console", "/console/static/app.js")} == {200}
    assert {client.get(path).status_code for path in ("/console/api/x", "/console/static/%2e%2e/api/x")} == {401}
    assert client.post("/console").status_code == 401
    assert client.get("/v1/models").json()["error"]["code"] == "invalid_api_key"


def test_a_frontend_must_name_its_user_and_cannot_override_its_key():
    client = guarded(headers=bearer("ui", "--frontend", "--context", "plan=free"))
    assert "X-Signoff-User" in client.get("/v1/models").json()["error"]["message"]
    user = {"X-OpenWebUI-User-Id": "7", "X-OpenWebUI-User-Name": "Zo%C3%AB", "X-OpenWebUI-User-Role": "admin"}
    came = client.get("/v1/models", headers=user | {"X-Signoff-Context": '{"user": "x", "plan": "gold"}'}).json()
    assert (came["role"], came["context"]) == ("user", {"user": "7", "name": "Zoë", "plan": "free"})
    for bad in ("[1]", "{", '{"a": NaN}'):
        assert client.get("/v1/models", headers=user | {"X-Signoff-Context": bad}).status_code == 400
    assert client.get("/v1/models", headers=[("X-Signoff-User", "a"), ("X-Signoff-User", "b")]).status_code == 400


def test_a_user_that_open_webui_signs_is_verified(monkeypatch):
    client, secret = guarded(headers=bearer("ui", "--frontend")), "s" * 64
    zoe = {"sub": "7", "email": "z@example.com", "name": "Zoë", "role": "admin", "iss": "open-webui"}

    def come(key=secret, algorithm="HS256", headers=None, **changed):
        claims = zoe | {"iat": int(time.time()), "exp": int(time.time()) + 300} | changed
        token = jwt.encode({name: value for name, value in claims.items() if value}, key, algorithm)
        return client.get("/v1/models", headers={"X-OpenWebUI-User-Jwt": token} | (headers or {}))

    assert "Set SIGNOFF_OPENWEBUI_JWT_SECRET" in come().json()["error"]["message"]
    assert come(headers={"X-Signoff-User": "ann"}).json()["context"] == {"user": "ann"}
    monkeypatch.setenv("SIGNOFF_OPENWEBUI_JWT_SECRET", secret)
    came = come(headers={"X-OpenWebUI-User-Id": "ann"}).json()
    assert (came["role"], came["context"]) == ("user", {"user": "7", "email": "z@example.com", "name": "Zoë"})
    assert "clocks" in come(exp=1).json()["error"]["message"]
    for bad in (come("t" * 64), come(None, "none"), come(iss="other"), come(exp=None), come(sub=None), come(sub=7)):
        assert (bad.status_code, secret in bad.text) == (403, False)
    assert client.get("/v1/models", headers={"X-OpenWebUI-User-Jwt": secret, **bearer("bo")}).json()["name"] == "bo"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": STUDIO}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Origin": "http://127.0.0.1.other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_with_no_keys_other_hosts_and_origins_are_refused(headers, status, monkeypatch):
    monkeypatch.setenv("SIGNOFF_ALLOW_ORIGINS", f"{STUDIO}/")
    assert guarded().post("/threads", headers=headers).status_code == status
    assert guarded().post("/threads", headers=headers | bearer("ann")).status_code == 200


def test_with_no_keys_another_machine_is_refused_whatever_host_it_names():
    assert guarded(client=("192.0.2.1", 1)).get("/info").status_code == 403


def test_a_browser_needs_no_key_for_its_preflight_and_can_read_a_refusal():
    asking = {"Origin": STUDIO, "Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
    assert guarded().options("/threads", headers=asking).status_code == 403
    bearer("ann")
    assert guarded().options("/threads", headers=asking).status_code == 200
    assert guarded().post("/threads", headers={"Origin": STUDIO}).headers["access-control-allow-origin"] == "*"


def test_with_a_key_any_host_may_be_served(tmp_path, monkeypatch):
    bearer("ann")
    monkeypatch.setattr(launch, "_free_port", lambda host, port: port)  # Nothing listens beyond loopback in a test.
    with pytest.raises(SignoffError, match=r"absent\.yaml"):
        launch.serve(tmp_path / "absent.yaml", "0.0.0.0", 0)


def test_a_large_request_is_refused_with_or_without_a_length(monkeypatch):
    monkeypatch.setenv("SIGNOFF_MAX_BODY", "100")
    client = guarded()
    assert client.post("/v1/x", content=iter([b"x" * 50] * 2)).json()["size"] == 100
    assert [client.post("/v1/x", content=body).status_code for body in (b"x" * 101, iter([b"x" * 60] * 2))] == [413] * 2


def test_only_the_last_message_reaches_the_graph():
    body = json.dumps({"input": {"messages": ["a"] * 1000 + [{"type": "human", "content": "Hi", "id": "7"}]}})
    passed = json.loads(screen("POST", "/runs", body.encode(), admin=False))
    assert passed["input"] == {"messages": [{"type": "human", "content": "Hi", "id": "7"}]}


@pytest.mark.parametrize(
    ("path", "body", "said"),
    [
        ("/store/namespaces", "{}", "needs an admin's key"),
        ("/threads/main/runs", "{}", "is a UUID"),
        ("/threads", "[]", "must be a JSON object"),
        pytest.param("/threads", "[" * 100_000, "must be a JSON object", id="deep"),
    ],
)
def test_a_refused_request_to_the_graph_is_told_why(path, body, said):
    assert said in guarded().post(path, content=body, headers=bearer("ann")).json()["detail"]


def test_each_user_has_a_rate_of_their_own(monkeypatch):
    monkeypatch.setenv("SIGNOFF_RATE", "2")
    monkeypatch.setattr(limits, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    client = guarded(headers=bearer("ui", "--frontend"))
    answers = [client.get("/info", headers={"X-Signoff-User": user}) for user in "aaab"]
    assert [answer.status_code for answer in answers] == [200, 200, 429, 200]
    clock.monotonic = lambda: int(answers[2].headers["retry-after"])
    assert [client.get("/info", headers={"X-Signoff-User": "a"}).status_code for _ in "aa"] == [200, 429]


@pytest.mark.parametrize(("name", "value"), [("SIGNOFF_RATE", "0"), ("SIGNOFF_ALLOW_ORIGINS", "*")])
def test_a_bad_setting_is_named(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(SignoffError, match=r"whole number|not an origin"):
        guarded()


@pytest.mark.parametrize("action", ["read", "search", "delete", "update", "create", "create_run"])
def test_an_admin_reads_and_deletes_any_thread_and_writes_only_to_their_own(action):
    boss = SimpleNamespace(user=SimpleNamespace(identity="boss"), permissions=["admin"], action=action)
    only = asyncio.run(auth.own_threads(boss, {}))
    assert only == (None if action in ("read", "search", "delete") else {auth.OWNER: "boss"})
