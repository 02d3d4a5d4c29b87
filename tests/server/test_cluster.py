"""Two real servers on Aegra, PostgreSQL and Redis. The models are scripted."""

import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import clusters
import httpx
import psycopg
import pytest
from conftest import Shop
from served import PATIENCE, SIGNOFF, message
from typer.testing import CliRunner

from signoff.cli import app
from signoff.domain.errors import SignoffError
from signoff.ledger import Ledger
from signoff.server.cluster import programs, serve
from signoff.server.cluster.local import Cluster
from signoff.testing import Script, call

on_aegra = pytest.mark.cluster
APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}
TEAM = {
    "routes": [{"match": "Refund", "to": "billing"}],
    "rules": [
        {"name": "tiny", "tool": "refund", "when": "args.amount <= 5", "then": "allow"},
        {"name": "small", "tool": "refund", "when": "args.amount > 5 && args.amount <= 50", "then": "confirm"},
    ],
}
SLOW_REFUND = '''
import sys, time

def refund(order: str, amount: float) -> str:
    """Refund an order."""
    _did("refund", order=order, amount=amount, port=sys.argv[-1])
    while LOG.with_name(order).exists():
        time.sleep(0.05)
    return f"Refunded {amount:g} on order {order}."
'''


def billing(request):
    """Refunds each amount in turn."""
    order, amounts = re.findall(r"Refund (\w+): ([\d ]+)", request.text)[-1]
    left = [amount for amount in amounts.split() if f"Refunded {amount} on order {order}" not in request.text]
    return call("refund", order=order, amount=int(left[0])) if left else "It is refunded."


def until(found):
    deadline = time.monotonic() + PATIENCE
    while not (result := found()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def listening(url):
    try:
        return httpx.get(f"{url}/ok", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    shop, home = Shop(tmp_path_factory.mktemp("shop")), tmp_path_factory.mktemp("home")
    with Script(billing=billing) as script:
        team = shop.team(script.url, SLOW_REFUND, **TEAM)
        with clusters.clustered(team, home, servers=2, WORKER_DRAIN_TIMEOUT="10") as cluster:
            yield cluster, shop, Ledger(cluster.database_url), home


class Customer:
    """Somebody with a new key, thread and order, who can turn to either server."""

    def __init__(self, cluster, shop, ledger):
        self.cluster, self.shop, self.ledger = cluster, shop, ledger
        self.order = f"o{uuid4().hex[:8]}"
        self.key, self.thread = ledger.keys.add(self.order, "user"), f"/threads/{uuid4()}"
        self.hold = shop.folder / self.order
        """While this file exists, the tool has had its effect and does not return."""

    def send(self, n, path, body=None, key=None):
        method, headers = "GET" if body is None else "POST", {"X-Api-Key": key or self.key}
        url = self.cluster.urls[n] + path
        return httpx.request(method, url, json=body, headers=headers, timeout=PATIENCE, trust_env=False)

    def run(self, n, how="/wait", **body):
        return self.send(n, f"{self.thread}/runs{how}", {"assistant_id": "signoff", **body}).raise_for_status().json()

    def refund(self, n, amounts, how="/wait"):
        return self.run(n, how, input=message(f"Refund {self.order}: {amounts}."))

    def stuck_in_the_tool(self):
        """Returns the server that is running the job, and a function that waits for the job's end at the other."""
        self.hold.touch()
        job = self.refund(0, 3, how="")["run_id"]
        [effect] = until(lambda: self.effects)
        n = [url.rpartition(":")[2] for url in self.cluster.urls].index(effect["port"])
        return n, lambda: self.send(1 - n, f"{self.thread}/runs/{job}/join").json()

    @property
    def effects(self):
        return [effect for effect in self.shop.effects if effect["order"] == self.order]

    def statuses(self, state):
        return [action.status for action in self.ledger.actions.of_run(state["run"])]


@pytest.fixture
def ann(started, monkeypatch):
    cluster, shop, ledger, home = started
    monkeypatch.setenv("SIGNOFF_HOME", str(home))
    for n, url in enumerate(cluster.urls):
        if not listening(url):
            cluster.start(n)
    customer = Customer(cluster, shop, ledger)
    yield customer
    customer.hold.unlink(missing_ok=True)


def at_both(send):
    with ThreadPoolExecutor() as tabs:
        return list(tabs.map(send, (0, 1, 0, 1)))


def said(state):
    return state["messages"][-1]["content"]


@on_aegra
def test_a_confirmation_sent_to_both_servers_at_once_has_one_effect(ann):
    assert "__interrupt__" in ann.refund(0, 20)
    assert {said(state) for state in at_both(lambda n: ann.run(n, command=APPROVE))} == {"It is refunded."}
    assert len(ann.effects) == 1


@on_aegra
def test_an_approver_at_either_console_resumes_a_run_once(ann):
    run = ann.refund(0, 100)["run"]
    [approval], boss = ann.ledger.actions.approvals(run), ann.ledger.keys.add(f"boss-{ann.order}", "approver")
    path, decision = f"/console/api/approvals/{approval['id']}", {"approve": True, "digest": approval["digest"]}
    assert 200 in [answer.status_code for answer in at_both(lambda n: ann.send(n, path, decision, boss))]
    assert said(ann.run(1, command={"resume": {"decisions": []}})) == "It is refunded."
    assert (len(ann.effects), ann.ledger.runs.get(run).requester) == (1, ann.order)


@on_aegra
def test_a_chat_begun_at_one_server_is_confirmed_at_the_other(ann):
    chat = message(f"Refund {ann.order}: 20.") | {"model": "signoff"}
    asked = ann.send(0, "/v1/chat/completions", chat).json()["choices"][0]["message"]
    chat["messages"] += [asked, {"role": "user", "content": "yes"}]
    assert not ann.effects
    assert "It is refunded." in ann.send(1, "/v1/chat/completions", chat).text
    assert len(ann.effects) == 1


@on_aegra
def test_a_handover_holds_at_both_servers_and_outlasts_the_one_that_took_it(ann):
    at = f"/console/api/handover/{ann.ledger.runs.get(ann.refund(0, 20)['run']).thread}"
    staff = [ann.ledger.keys.add(f"{name}-{ann.order}", "approver") for name in ("olga", "pia")]
    statuses = [answer.status_code for answer in at_both(lambda n: ann.send(n, at, {"do": "take"}, staff[n]))]
    assert statuses in ([200, 409] * 2, [409, 200] * 2)
    n = statuses.index(200)
    ann.send(n, at, {"do": "reply", "text": "A person here."}, staff[n]).raise_for_status()
    ann.cluster.kill(n)
    ann.cluster.start(n)
    replies = [said(ann.run(server, input=message("yes"))) for server in (n, 1 - n)]
    assert ["A person here." in reply for reply in replies] == [True, False] and not ann.effects
    ann.send(1 - n, at, {"do": "return"}, staff[n]).raise_for_status()
    assert said(ann.refund(n, 3)) == "It is refunded."


@on_aegra
def test_a_character_that_postgres_cannot_store_is_dropped(ann):
    state = ann.run(0, input=message(f"Refund {ann.order}: 3.\0 \\u0000"))
    assert state["messages"][0]["content"].endswith("3. \\u0000")
    assert said(state) == "It is refunded."


@on_aegra
def test_an_approval_that_aegra_runs_again_does_not_approve_the_next_card(ann):
    ann.refund(0, "20 40")
    job = ann.run(0, how="", command=APPROVE)["run_id"]
    ann.send(0, f"{ann.thread}/runs/{job}/join")
    with psycopg.connect(ann.cluster.database_url) as aegra:  # as if its server had died just before its last write
        aegra.execute("UPDATE runs SET status = 'running', lease_expires_at = now() WHERE run_id = %s", (job,))
    until(lambda: ann.send(1, f"{ann.thread}/runs/{job}").json()["status"] == "interrupted")
    assert [effect["amount"] for effect in ann.effects] == [20]
    assert said(ann.run(1, command=APPROVE)) == "It is refunded."
    assert [effect["amount"] for effect in ann.effects] == [20, 40]


@on_aegra
def test_a_run_outlasts_a_restart_of_postgres_and_of_redis(ann):
    _, ended = ann.stuck_in_the_tool()
    ann.cluster.restart_postgres()
    ann.cluster.restart_redis()
    ann.hold.unlink()
    assert (said(ended()), len(ann.effects)) == ("It is refunded.", 1)


@on_aegra
def test_a_killed_servers_job_goes_to_the_other_and_its_effect_to_a_person(ann):
    n, ended = ann.stuck_in_the_tool()
    ann.cluster.kill(n)
    ann.hold.unlink()
    state = ended()
    assert "__interrupt__" in state
    assert (ann.statuses(state), len(ann.effects)) == (["unknown"], 1)


@on_aegra
def test_sigterm_lets_a_run_finish_and_takes_no_other(ann):
    n, ended = ann.stuck_in_the_tool()
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(ann.cluster.kill, n, signal.SIGTERM)
        until(lambda: not listening(ann.cluster.urls[n]))
        bob = Customer(ann.cluster, ann.shop, ann.ledger)
        bob.refund(1 - n, 3)
        ann.hold.unlink()
        assert stopping.result() == 0
    assert ann.cluster.urls[1 - n].endswith(bob.effects[0]["port"])
    assert (said(ended()), len(ann.effects)) == ("It is refunded.", 1)


@on_aegra
def test_sigterm_does_not_wait_for_ever_for_a_tool(ann):
    n, ended = ann.stuck_in_the_tool()
    assert ann.cluster.kill(n, signal.SIGTERM) == 0
    state = ended()
    assert "server was shut down" in ann.ledger.runs.get(state["run"]).ending.reason
    assert (ann.statuses(state), len(ann.effects)) == (["unknown"], 1)


@on_aegra
def test_the_stores_want_their_passwords_and_a_folder_holds_one_cluster(started):
    import redis

    cluster, shop, _, home = started
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(cluster.database_url, password="wrong")
    port = re.search(r"port (\d+)", (home / "cluster/redis.conf").read_text())[1]
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", int(port), retry=None).ping()
    with pytest.raises(SignoffError, match="already"), Cluster(shop.folder / "team.yaml", home / "cluster"):
        pass


@on_aegra
def test_a_server_of_another_team_is_kept_off_the_database(ann, shop):
    urls = {"SIGNOFF_DATABASE_URL": ann.cluster.database_url, "SIGNOFF_REDIS_URL": ann.cluster.redis_url}
    command = [*SIGNOFF, "serve", "--team", shop.team("http://127.0.0.1/unused"), "--port", "0"]
    ran = subprocess.run(command, env=os.environ | urls, capture_output=True, text=True, timeout=PATIENCE)
    assert (ran.returncode, "each other's requests" in ran.stderr) == (1, True)


@on_aegra
def test_one_command_starts_a_cluster_and_says_how_to_reach_its_ledger(shop):
    clusters.require()
    command = [*SIGNOFF, "cluster", "--team", shop.team("http://127.0.0.1/unused"), "--servers", "1", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://[\d.:]+\d", process.stdout.readline())[0]
            _, source = process.stdout.readline(), process.stdout.readline().strip()
            subprocess.run(["sh", "-c", f'{source} && "$@"', "sh", *SIGNOFF, "keys", "add", "ann"], check=True)
            assert httpx.get(f"{url}/info", trust_env=False).status_code == 401
        finally:
            process.terminate()
    assert (process.returncode, listening(url)) == (0, False)


@pytest.mark.parametrize("command", ["serve", "cluster"])
@pytest.mark.parametrize(("python", "fix"), [((3, 11), "needs Python 3.12"), ((3, 12), "`cluster` extra")])
def test_without_aegra_the_error_says_how_to_get_it(monkeypatch, command, python, fix):
    urls = {"SIGNOFF_DATABASE_URL": "unused", "SIGNOFF_REDIS_URL": "unused"}
    monkeypatch.setattr(os, "environ", os.environ | urls)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(serve, "sys", type(sys)("sys"))
    serve.sys.version_info = python
    monkeypatch.setattr(serve, "find_spec", lambda _: None)
    ran = CliRunner().invoke(app, [command, "--port", "0"])
    assert (ran.exit_code, fix in ran.output) == (1, True)


def test_an_option_of_the_url_that_aegra_would_drop_is_refused(monkeypatch):
    monkeypatch.setenv("SIGNOFF_DATABASE_URL", "postgresql:///unused?sslmode=verify-full&sslrootcert=ca.pem")
    monkeypatch.setattr(serve, "require_aegra", lambda: None)
    with pytest.raises(SignoffError, match="cannot use `sslrootcert`"):
        serve.serve(None, "127.0.0.1", 0)


def test_a_database_that_another_postgres_made_is_refused_with_the_fix(tmp_path):
    if not programs.postgres_programs():
        pytest.skip("PostgreSQL is not installed")
    (data := tmp_path / "postgres/data").mkdir(parents=True)
    (data / "PG_VERSION").write_text("9\n")
    with pytest.raises(SignoffError, match=r"PostgreSQL 9 made.*first on the PATH"):
        programs.Postgres(tmp_path).start()


def test_a_failure_quotes_only_what_this_start_logged(tmp_path):
    program = programs.Program("Echo", tmp_path / "log")
    for word in ("yesterday", "today"):
        program.spawn(["echo", word])
        program.wait()
    assert str(program.failure("stopped")).endswith("log:\ntoday")


def test_redis_without_a_database_is_refused(monkeypatch):
    monkeypatch.setenv("SIGNOFF_REDIS_URL", "unused")
    with pytest.raises(SignoffError, match="Set both"):
        serve.serve(None, "127.0.0.1", 0)
