"""The command line, on scripted models. A real process is used only where the process is the point."""

import json
import shlex
import signal
import subprocess
import sys
import threading
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain import settings
from signoff.server import launch
from signoff.team import loader
from signoff.testing import Response, Script, call, plan

SIGNOFF = [sys.executable, "-m", "signoff"]
REFUND = call("refund", order="1042", amount=25)
TOTAL = [call("lookup", order="1042"), "The total is 178."]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cli(*args, stdin=None):
    return CliRunner().invoke(app, [str(arg) for arg in args], input=stdin, catch_exceptions=False)


def data(*args, stdin=None):
    return json.loads(cli(*args, "--json", stdin=stdin).stdout)


def process(*args):
    return subprocess.run([*SIGNOFF, *map(str, args)], capture_output=True, text=True, timeout=120)


def printed(command, output):
    """The arguments of a command that the output suggests."""
    line = next(line for line in output.splitlines() if command in line)
    return shlex.split(line[line.index(command) :])[1:]


def waiting_refund(team):
    return data("run", "Refund 25 on order 1042", "--team", team, "--worker", "billing")["approvals"][0]["id"]


@pytest.mark.parametrize(
    ("command", "said", "nor"),
    [
        ("--help", "approvals", {"pydantic", "duckdb"}),
        ("check", "is valid", {"prompt_toolkit"}),
        ("costs", "billing", {"duckdb", "prompt_toolkit"}),
        ("approvals list", "1 waiting", {"duckdb", "prompt_toolkit"}),
    ],
)
def test_quick_commands_import_nothing_slow(shop, tmp_path, command, said, nor):
    """`check` has the example team."""
    with Script(billing=[call("refund", order="1042", amount=25)]) as script:
        signoff.run("Refund 25 on order 1042", shop.team(script.url), worker="billing")
    words = [sys.executable, "-X", "importtime", *SIGNOFF[1:], *command.split()]
    ran = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.stderr.splitlines()}
    assert said in ran.stdout
    assert "typer" in imported
    slow = {
        "langgraph",
        "langchain_core",
        "langsmith",
        "sqlalchemy",
        "alembic",
        "numpy",
        "httpx",
        "jsonschema",
        "jinja2",
    }
    assert not imported & (slow | nor)


def test_no_summary_in_a_list_of_commands_is_cut_short():
    for group in ("", "approvals", "keys", "ledger", "reviewer", "router", "rules"):
        assert "..." not in cli(*group.split(), "--help").stdout.split("Commands:")[1]


def test_version():
    assert cli("--version").stdout == f"signoff {version('signoff')}\n"


def test_run_prints_the_answer_and_keeps_progress_and_costs_on_stderr(shop):
    with Script(router=[plan(("orders", "total"))], orders=TOTAL) as script:
        ran = cli("run", "Total of order 1042?", "--team", shop.team(script.url))
    assert ran.exit_code == 0
    assert ran.stdout == "The total is 178.\n"
    assert [line.split()[0] for line in ran.stderr.splitlines() if "$" in line] == ["router", "orders", "total"]
    assert "using lookup" in ran.stderr
    assert "\x1b" not in ran.output


@pytest.mark.parametrize(
    ("worker", "line", "limits", "outcome", "code"),
    [
        ("billing", REFUND, {}, "waiting", 3),
        ("orders", "The total is 98765.", {}, "refused", 4),
        ("writer", "Hello.", {"tokens": 10}, "stopped", 5),
        ("writer", Response(401, {"error": {"message": "bad key"}}), {}, "failed", 6),
    ],
)
def test_each_outcome_has_its_exit_code(shop, worker, line, limits, outcome, code):
    with Script(**{worker: line}) as script:
        ran = cli("run", "Order 1042", "--team", shop.team(script.url, limits=limits), "--worker", worker)
    assert ran.exit_code == code
    assert f"\n{outcome.capitalize()}: " in ran.stderr


def test_the_suggested_command_continues_the_thread(shop):
    with Script(writer=["Noted.", "Blue."]) as script:
        options = ["--team", shop.team(script.url), "--worker", "writer", "--context", "user=ann o'neil"]
        first = cli("run", "-", *options, stdin="I like\nturquoise")
        cli(*printed("signoff run", first.stderr)[:-1], "Which colour?")
    assert "I like\nturquoise" in script.requests[-1].text


def test_a_chat_keeps_one_thread(shop):
    with Script(writer=["Noted.", "Blue."]) as script:
        ran = cli("run", "--team", shop.team(script.url), "--worker", "writer", stdin="I like teal\n\nWhich colour?\n")
    assert (ran.exit_code, len(script.requests)) == (0, 2)
    assert "I like teal" in script.requests[-1].text


def test_a_models_text_is_not_markup_and_not_wrapped_and_cannot_drive_the_terminal(shop):
    text = "[bold]a[/nope] :smile:\t" + "word " * 3000 + "end"
    with Script(writer=f"{text}\x1b[2J\x9b0m\rover\u202e") as script:
        ran = cli("run", "Write", "--team", shop.team(script.url), "--worker", "writer")
    assert text in ran.stdout
    assert not set(ran.stdout) & set("\x1b\x9b\r\u202e")


def test_unknown_prices_and_estimates_are_marked(shop):
    body = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}]}
    with Script(writer=Response(body=body)) as script:
        team = shop.team(models={"cheap": {"model": "home-made", "base_url": script.url}})
        ran = cli("run", "Write", "--team", team, "--worker", "writer")
    total = next(line.split() for line in ran.stderr.splitlines() if line.startswith("total"))
    assert (total[-2][0], total[-1]) == ("~", "unknown")
    assert data("costs")["total"]["usd"] is None
    assert any("home-made" in warning for warning in data("check", "--team", team)["warnings"])
    checked = cli("check", "--team", team)
    assert checked.stderr.startswith("Warning: ")
    assert f"is valid, with {checked.stderr.count('Warning: ')} warning" in checked.stdout


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["run", " "], "empty"),
        (["run", "Hi", "--team", "nowhere.yaml"], "no team file"),
        (["run", "Hi", "--worker", "nobody"], "no worker"),
        (["approvals", "approve", "nothing"], "no approval"),
        *(([command, "nothing"], "no run") for command in ("resume", "terminate", "rollback")),
    ],
)
def test_an_error_is_a_sentence_and_still_a_result(args, says):
    ran = cli(*args, "--json")
    result = json.loads(ran.stdout)
    assert (ran.exit_code, result["outcome"]) == (1, "failed")
    assert says in result["reason"]
    assert result["reason"] in ran.stderr


@pytest.mark.parametrize(
    "line",
    [
        "run Hi --context user",
        "run Hi --context a=1 --context a=2",
        "run --json",
        "run --idempotency-key k",
        "costs --since then",
        "check --schema --team team.yaml",
        "ledger prune --older-than 6m",
        "reviewer --port 0 keys",
        "router eval --train a.csv --test b.csv --precision 95",
    ],
)
def test_bad_usage_exits_with_2(line):
    assert cli(*line.split()).exit_code == 2


def test_a_repeat_with_the_same_idempotency_key_asks_no_model(shop):
    with Script(writer=["First.", "Second."]) as script:
        args = ["run", "Write", "--team", shop.team(script.url), "--worker", "writer", "--idempotency-key"]
        assert [data(*args, key)["answer"] for key in "aab"] == ["First.", "First.", "Second."]


def test_resume_in_a_new_process_prints_its_result_on_stdout(shop):
    with Script(billing=[REFUND]) as script:
        run = data("run", "Refund 25 on order 1042", "--team", shop.team(script.url), "--worker", "billing")["run"]
        hold = data("pause", run)["approval"]
        assert hold in [row["id"] for row in data("approvals", "list")]
        resumed = process("resume", run, "--json")
    assert (resumed.returncode, json.loads(resumed.stdout)["run"]) == (3, run)


@pytest.mark.parametrize(
    ("command", "outcome"), [("resume", "waiting"), ("terminate", "stopped"), ("rollback", "stopped")]
)
def test_a_person_steps_into_a_run_whose_team_file_has_moved(shop, command, outcome):
    with Script(billing=[REFUND]) as script:
        team = shop.team(script.url)
        cli("pause", run := data("run", "Refund 25 on order 1042", "--team", team, "--worker", "billing")["run"])
        moved = team.rename(team.with_name("moved.yaml"))
        assert "--team" in data(command, run)["reason"]
        assert data(command, run, "--team", moved)["outcome"] == outcome


def test_a_new_process_approves_once_and_its_json_is_clean_whatever_the_tool_prints(shop):
    noisy = """
        import atexit, os
        print("importing")
        atexit.register(print, "leaving")
        os.write(1, b"by descriptor")
    """
    with Script(billing=[REFUND, "Refunded."]) as script:
        asked = cli("run", "Refund 25 on order 1042", "--team", shop.team(script.url), "--worker", "billing")
        shop.team(script.url, code=noisy)
        command = printed("signoff approvals approve", asked.stderr)
        first, second = process(*command, "--json"), process(*command)
    assert (first.returncode, json.loads(first.stdout)["answer"]) == (0, "Refunded.")
    assert "by descriptor" in first.stderr
    assert "settled before" in second.stdout
    assert len(shop.effects) == 1
    assert data("approvals", "list") == []


def test_an_approver_edits_an_argument(shop):
    with Script(billing=[REFUND, "Refunded."]) as script:
        approval = waiting_refund(shop.team(script.url))
        for bad in ("amont=20", "amount=lots"):
            assert cli("approvals", "approve", approval, "--edit", bad).exit_code == 1
        cli("approvals", "approve", approval, "--edit", "amount=20", "--edit", "order=7")
    assert shop.effects == [{"tool": "refund", "order": "7", "amount": 20}]


def test_a_denial_reaches_the_worker_after_the_team_file_has_moved(shop):
    with Script(billing=[REFUND, "I could not."]) as script:
        approval = waiting_refund(team := shop.team(script.url))
        moved = team.rename(team.with_name("moved.yaml"))
        assert "--team" in cli("approvals", "deny", approval).stderr
        listed = cli("approvals", "list", "--team", moved)
        ran = cli(*printed("signoff approvals deny", listed.stdout), "--note", "out of warranty")
    assert (ran.exit_code, shop.effects) == (4, [])
    assert "out of warranty" in script.requests[-1].text


def test_an_unknown_outcome_explains_both_decisions(shop):
    lost = "def refund(order: str, amount: float) -> str:\n    'Refund.'\n    raise TimeoutError"
    with Script(billing=[REFUND]) as script:
        cli("approvals", "approve", waiting_refund(shop.team(script.url, code=lost)))
    assert "If it happened: signoff approvals approve" in cli("approvals", "list").stdout


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_process_during_a_model_call_and_frees_the_thread(shop, sent):
    called, release = threading.Event(), threading.Event()

    def stall(request):
        called.set()
        release.wait()
        return "Too late."

    with Script(writer=[stall, "Hello."]) as script:
        args = ["run", "Write", "--team", str(shop.team(script.url)), "--worker", "writer", "--thread", "t"]
        # A shell starts background jobs with SIGINT ignored, and children inherit that.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        child = subprocess.Popen([*SIGNOFF, *args, "--json"], stdout=subprocess.PIPE)
        signal.signal(signal.SIGINT, before)
        try:
            assert called.wait(120)
            child.send_signal(sent)
            stdout, _ = child.communicate(timeout=60)
        finally:
            child.kill()
            release.set()
        assert (child.returncode, json.loads(stdout)["outcome"]) == (130, "stopped")
        assert data(*args)["answer"] == "Hello."


@pytest.mark.parametrize("key", ["", "sk-test"])
def test_init_writes_a_valid_team_with_its_models(tmp_path, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    model = loader.default_models()[0]["cheap"].model
    assert model.startswith("gpt-" if key else "embedded")
    assert "example team" in cli("check").stderr
    assert cli("init").exit_code == 0
    assert f"cheap: {{{'provider: openai, ' if key else ''}model: {model}}}" in (tmp_path / "team.yaml").read_text()
    checked = cli("check")
    [advice] = checked.stderr.splitlines()
    assert checked.exit_code == 0
    assert "classifier needs at least 21 more examples" in advice
    assert "optional" in advice


@pytest.mark.parametrize(
    ("variables", "provider"),
    [
        (["ANTHROPIC_API_KEY"], "anthropic"),
        (["GOOGLE_API_KEY"], "google"),
        (["OPENAI_API_KEY", "OPENAI_BASE_URL"], None),
    ],
)
def test_init_writes_a_priced_team_for_the_key_that_is_set(tmp_path, monkeypatch, variables, provider):
    for name in variables:
        monkeypatch.setenv(name, "http://127.0.0.1:9/v1" if name.endswith("URL") else "made-up")
    assert cli("init").exit_code == 0
    assert [one.provider for one in loader.outline("team.yaml").models.values()] == [provider] * 2
    assert data("check")["warnings"] == []


def test_init_names_the_command_that_installs_a_missing_provider(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    monkeypatch.setattr("signoff.cli.team.find_spec", lambda _: None)
    assert 'provider: run `pip install ".[anthropic]"` in Signoff\'s checkout.' in cli("init").output


def test_check_asks_for_no_examples_where_a_route_takes_every_request(shop):
    assert "classifier" in cli("check", "--team", shop.team(routes=[{"match": "refund", "to": "billing"}])).stderr
    assert "classifier" not in cli("check", "--team", shop.team(routes=[{"match": ".", "to": "billing"}])).stderr


def test_a_scorecard_finds_its_team_by_another_path(shop):
    with Script(writer="Hello.") as script:
        cli("run", "Write", "--team", shop.team(script.url), "--worker", "writer")
    assert data("scorecard", "--team", "shop/../shop")["total"]["tasks"] == 1


def test_a_trial_shows_its_teams_warnings_once(shop):
    (shop.folder / ".env").write_text("SIGNOFF_HOME=elsewhere")
    (shop.folder / "tasks.jsonl").write_text('{"request": "Write", "expect": "Hello", "worker": "writer"}')
    trial = "team: team.yaml\ntasks: tasks.jsonl\nwithout: review\nkeep_if: {metric: success, improves_by: 0}"
    (shop.folder / "trial.yaml").write_text(trial)
    with Script(writer="Hello.") as script:
        shop.team(script.url)
        assert cli("trial", shop.folder / "trial.yaml").stderr.count("`SIGNOFF_HOME` is ignored") == 1


def test_init_writes_nothing_if_a_file_is_in_the_way(tmp_path):
    (tmp_path / "shop.py").write_text("mine")
    assert cli("init").exit_code == cli("init", "shop.py").exit_code == 1
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("shop.py", "mine")]


def test_check_names_the_line_and_the_fix(tmp_path):
    (tmp_path / "team.yaml").write_text("workers:\n  a:\n    does: Things\n    tols: []\n")
    ran = cli("check", "--json")
    assert (ran.exit_code, json.loads(ran.stdout)["ok"]) == (1, False)
    assert "team.yaml:4" in ran.stderr
    assert "`tools`" in ran.stderr


def test_tool_gives_columns_and_rows():
    result = data("tool", "query_tables", '{"sql": "SELECT COUNT(*) AS n FROM orders"}')
    assert (result["columns"], result["rows"]) == (["n"], [[60]])


def test_tool_binds_the_context_as_text(shop):
    tools = [{"python": "shop:lookup", "effect": "read", "bind": {"order": "context.order"}}]
    team = shop.team(workers={"orders": {"does": "Looks up", "tools": tools}})
    assert data("tool", "lookup", '{"order": "1"}', "--team", team, "--context", "order=007")["order"] == "007"


@pytest.mark.parametrize(
    ("name", "args", "says"),
    [
        ("refund", '{"order": "1", "amount": 1}', "permit"),
        ("lookp", "{}", "lookup"),
        ("lookup", "{", "not JSON"),
        ("lookup", "[]", "JSON object"),
        ("lookup", "{}", "order"),
    ],
)
def test_tool_refuses_effects_and_bad_calls(shop, name, args, says):
    ran = cli("tool", name, args, "--team", shop.team())
    assert (ran.exit_code, ran.stdout, shop.effects) == (1, "", [])
    assert says in ran.stderr


def test_costs_are_filtered_and_show_supervisions_share(shop):
    with Script(router=[plan(("orders", "total"))], orders=TOTAL, writer="Hello.") as script:
        routed = data("run", "Total of order 1042?", "--team", shop.team(script.url))
        data("run", "Write", "--team", shop.team(script.url), "--worker", "writer", "--thread", "other")
    router, orders = (row["usd"] for row in routed["costs"])
    assert data("costs", "--run", routed["run"])["supervision_share"]["usd"] == pytest.approx(
        router / (router + orders)
    )
    assert [row["agent"] for row in data("costs", "--thread", "other")["costs"]] == ["writer"]
    assert data("costs", "--since", "1d")["total"]["calls"] == 4
    assert data("costs", "--since", "2999-01-01")["costs"] == []
    assert "Supervision took" in cli("costs").stdout


def test_tool_asks_whose_it_is_where_workers_differ(shop):
    own = {"python": "shop:lookup", "effect": "read"}
    bound = own | {"bind": {"order": "context.order"}}
    team = shop.team(workers={"a": {"does": "A", "tools": [own]}, "b": {"does": "B", "tools": [bound]}})
    args = ["tool", "lookup", '{"order": "1"}', "--team", team, "--context", "order=2"]
    assert "--worker: a, b" in cli(*args).stderr
    assert [data(*args, "--worker", name)["order"] for name in "ab"] == ["1", "2"]


def test_a_flag_of_serve_wins_over_its_variable(monkeypatch):
    served = []
    monkeypatch.setattr(launch, "serve", lambda *args: served.append(args))
    for name, value in {settings.MAX_BODY: "10", settings.RATE: "20", settings.ORIGINS: "http://old.test"}.items():
        monkeypatch.setenv(name, value)

    def serve(*flags):
        assert cli("serve", "--host", "localhost", "--port", 0, *flags).exit_code == 0
        return settings.limit(settings.MAX_BODY), settings.limit(settings.RATE), settings.allowed_origins()

    assert serve() == (10, 20, {"http://old.test"})
    origins = ["--allow-origin", "http://a.test", "--allow-origin", "http://b.test"]
    assert serve("--max-body", 1, "--rate", 2, *origins) == (1, 2, {"http://a.test", "http://b.test"})
    assert served == [(None, "localhost", 0)] * 2


def test_keys_are_added_and_revoked_with_json():
    cli("keys", "add", "ann")
    assert data("keys", "revoke", "ann") == {"name": "ann"}
    assert data("keys", "list")[0]["revoked"]


def test_rules_of_a_team_in_another_folder_are_published_and_reverted(shop, tmp_path):
    team = ["--team", shop.team(published_rules="shop").parent]
    (tmp_path / "rules.yaml").write_text("rules: [{name: never, tool: refund, then: deny}]")
    assert data("rules", "publish", "rules.yaml", *team)["version"] == 1
    assert data("rules", "revert", 1, *team)["source"] == "shop@1"
    assert (len(data("rules", "list", *team)), data("rules", "diff", 1, 2, *team)) == (2, [])


def test_the_router_forgets_its_files_on_reset(shop, tmp_path):
    (tmp_path / "a.csv").write_text("text,worker\nWrite a poem,writer\nWhere is my order?,orders\n")
    train = ["router", "train", "--team", shop.team()]
    assert [data(*train, *flags)["from_csv"] for flags in (["--csv", "a.csv"], [], ["--reset"])] == [2, 2, 0]
