"""What the manual shows must work. Its examples run in a copy of the example team, on scripted models."""

import ast
import json
import re
import runpy
import shutil
from pathlib import Path
from unittest.mock import Mock, create_autospec

import jsonschema
import manual
import pytest
import typer.main
from langgraph_sdk.client import SyncRunsClient
from manual import PAGES, ROOT
from photos import photo
from ruamel.yaml import YAML
from typer.testing import CliRunner

from signoff.cli import app
from signoff.evaluation.trials.spec import Spec
from signoff.team import loader
from signoff.team.editor import json_schema
from signoff.team.schema import Team
from signoff.testing import Response, Script, call, plan

TUTORIAL = ROOT / "docs/first-team.md"
SIGNOFF = typer.main.get_command(app)
ONLY_PARSED = {"serve", "cluster", "reviewer", "ledger move"}
"""These listen on a port or need PostgreSQL. Their own tests run them."""
NO_COMMANDS = [["reviewer", "1"]]
"""The reviewer's signed text begins with these words."""
OTHERS_YAML = {"endpoints", "services"}
"""The top keys of LibreChat's and Compose's files."""
REQUESTS = "text,worker\nWhen do you open?,handbook\nHow many orders came in May?,analyst\nTell me a joke,\n"
SAMPLES = {
    "log.jsonl": '{"id": "a", "messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}]}',
    **dict.fromkeys(("requests.csv", "a.csv", "b.csv"), REQUESTS),
    **dict.fromkeys(("export.csv", "data/sales.csv"), "day;total\n31/01/2026;1,5\n"),
}


def each(found):
    return [pytest.param(one, id=one.name if isinstance(one, Path) else str(one)) for one in found]


def blocks(*languages):
    return [block for page in PAGES for block in manual.blocks(page, *languages)]


def cli(*args):
    return CliRunner().invoke(app, args, input="y\n", catch_exceptions=False)


def data(*args):
    return json.loads(cli(*args, "--json").stdout)


def resolved(args):
    """The command that the words name, those words, and the rest."""
    command, used = SIGNOFF, 0
    while args[used:] and args[used] in getattr(command, "commands", ()):
        command, used = command.commands[args[used]], used + 1
    return command, " ".join(args[:used]), args[used:]


def runnable(page):
    return [(args, line) for args, line in manual.command_lines(page) if resolved(args)[1] not in ONLY_PARSED]


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def after(first, answer="That is settled."):
    return lambda request: answer if request.body["messages"][-1]["role"] == "tool" else first


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The example team's folder, where every call to OpenAI goes to a script."""
    monkeypatch.chdir(shutil.copytree(loader.EXAMPLE.parent, tmp_path / "example"))
    with Script(
        router=lambda request: plan((next(iter(loader.outline("team.yaml").workers)), "Answer")),
        billing=after(call("refund", order_id=1042, amount=25)),
        desk=after(call("waive_fee", loan=102, amount=48)),
        reviewer={"findings": [], "verdict": "pass", "confidence": 1},
        **dict.fromkeys(("handbook", "policy"), after(call("search_documents", query="fee"), "I could not find it.")),
    ) as script:
        monkeypatch.setenv("OPENAI_API_KEY", "scripted")
        monkeypatch.setenv("OPENAI_BASE_URL", script.url)
        yield


@pytest.fixture
def tutorial(tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    monkeypatch.chdir(tmp_path / "mine")
    for block in (block for block in manual.blocks(TUTORIAL) if block.file):
        save(block.file, block.text)
    return tmp_path / "mine"


@pytest.mark.parametrize("page", each(PAGES))
def test_command_lines_parse(page):
    for args, line in manual.command_lines(page):
        command, _, rest = resolved(args)
        if not {"--help", "-h", "--version"} & set(rest):
            assert not hasattr(command, "commands") or command.invoke_without_command, f"No such command: {line}"
            _, extra, _ = command.make_parser(command.make_context(line, list(rest))).parse_args(list(rest))
            assert not extra, line


@pytest.mark.parametrize("page", each(PAGES))
def test_commands_and_flags_in_running_text_exist(page):
    """Such a mention may leave arguments out, and has placeholders for values."""
    for args in (args for args in manual.mentions(page) if args not in NO_COMMANDS):
        command, _, rest = resolved(args)
        context = typer.Context(command, **SIGNOFF.context_settings)
        _, extra, _ = command.make_parser(context).parse_args([*rest, "VALUE"])
        assert extra in ([], ["VALUE"]), f"signoff {' '.join(args)}"


@pytest.mark.parametrize("page", each(filter(runnable, PAGES)))
def test_command_lines_run_in_their_order(page, example, request, monkeypatch):
    """Each exits with 0, or with 3 where its comment says that it waits."""
    monkeypatch.setattr("signoff.cli.ledger._at_a_terminal", lambda: True)
    if page == TUTORIAL:
        request.getfixturevalue("tutorial")
    if page.name == "tables.md":
        save("team.yaml", next(manual.blocks(page, "yaml")).text)
    if page.name == "pictures.md":
        Path("mug.jpg").write_bytes(photo())
    for name, text in SAMPLES.items():
        save(name, text)
    for block in manual.blocks(page, "yaml", "json"):
        for sign, name in (("keep_if:", "trial.yaml"), ('"expect"', "tasks.jsonl"), ('"label"', "answers.jsonl")):
            if sign in block.text:
                save(name, block.text)
    values = {}
    if any(args[0] in ("audit", "ledger", "scorecard") for args, _ in runnable(page)):
        waiting = data("run", "Refund 25 on order 1042", "--thread", "ID", "--context", "user=ann")
        values["RUN"] = data("approvals", "approve", waiting["approvals"][0]["id"])["run"]
    for args, line in runnable(page):
        if args[0] == "approvals" and "ID" in args:
            values["ID"] = data("approvals", "list")[0]["id"]
        if "$KEPT_HEAD" in args:
            values["$KEPT_HEAD"] = data("audit", "--verify")["head"]
        ran = cli(*(values.get(arg, arg) for arg in args))
        assert ran.exit_code == (3 if "`waiting`" in line else 0), f"{line}\n{ran.output}"
        if moved := re.search(r"&& cd (\S+)", line):
            monkeypatch.chdir(moved[1])


def test_the_tutorials_commands_read_its_files(tutorial):
    lines = (args for args, _ in manual.command_lines(TUTORIAL) if args[0] in ("check", "tool"))
    checked, found, summed = (data(*args) for args in lines)
    assert (checked["ok"], checked["warnings"]) == (True, [])
    assert "$2 a day" in str(found)
    assert summed["rows"] == [[54]]


@pytest.mark.parametrize("name", re.findall(r"^def (test_\w+)", TUTORIAL.read_text(encoding="utf-8"), re.MULTILINE))
def test_the_tutorials_tests_pass(tutorial, name):
    runpy.run_path(str(tutorial / "test_team.py"))[name](tutorial)


def against_an_openai_mock(code):
    """The real client, and an endpoint that answers as tests/test_completions.py shows the server to."""
    choice = {"index": 0, "message": {"role": "assistant", "content": "It has shipped."}, "finish_reason": "stop"}
    with Script(**{"": Response(body={"choices": [choice], "signoff": {"outcome": "done"}})}) as script:
        code, replaced = re.subn(r'base_url="[^"]*"', f'base_url="{script.url}"', code)
        assert replaced
        exec(code, {})
    assert script.requests[0].body["model"] == "signoff"


def against_a_langgraph_mock(code):
    """A client that checks the arguments against the SDK's."""
    assert "get_" not in code, "This would make a real client."
    runs = create_autospec(SyncRunsClient, instance=True)
    exec(code, {"client": Mock(runs=runs), "thread": "a thread"})
    assert runs.method_calls


NOT_AS_WRITTEN = {
    "openai-api.md": against_an_openai_mock,
    "serving.md": against_a_langgraph_mock,
    "moving.md": ast.parse,  # test_moving.py runs the whole page
}


@pytest.mark.parametrize("block", each(blocks("python", "py")))
def test_python_runs(block, example):
    if drive := NOT_AS_WRITTEN.get(block.page.name):
        drive(block.text)
        return
    assert not re.search(r"https?://|get_\w*client", block.text), "It needs a service. Add to NOT_AS_WRITTEN."
    exec(compile(block.text, str(block), "exec"), {"__name__": "example"})


@pytest.mark.parametrize("block", each(blocks("yaml", "yml")))
def test_yaml_fits_the_schema_of_its_file(block, tmp_path, monkeypatch):
    """A part of a team is put into a team that has nothing else, which the loader and the editor's schema must take."""
    for name in re.findall(r"\$\{([A-Z_]+)\}", block.text):
        monkeypatch.setenv(name, "https://example.com")
    given = YAML(typ="safe").load(block.text) or {}
    if isinstance(given, list):
        given = {"rules": given}
    if OTHERS_YAML & given.keys():
        return
    if "keep_if" in given:
        Spec.model_validate(given)
        return
    worker = {"does": "Works"}
    if not given.keys() & Team.model_fields.keys():
        worker, given = worker | given, {}
    team = {"workers": {"worker": worker}} | given
    YAML().dump(team, tmp_path / "team.yaml")
    assert loader.outline(tmp_path / "team.yaml").workers
    jsonschema.validate(team, json_schema())


@pytest.mark.parametrize("page", each(PAGES))
def test_links_and_their_anchors_resolve(page):
    links = list(manual.links(page))
    assert [path for path, _ in links if not path.exists()] == []
    assert [f"{path.name}#{anchor}" for path, anchor in links if anchor and anchor not in manual.anchors(path)] == []


def test_every_page_is_reached_from_the_readme():
    reached = [ROOT / "README.md"]
    for page in reached:
        reached += {path for path, _ in manual.links(page) if path in PAGES} - set(reached)
    assert set(PAGES) - set(reached) == set()


def test_the_reference_of_keys_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs/team_file.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run `make docs`."


def test_the_references_of_commands_python_and_lifecycles_are_up_to_date():
    for path, text in runpy.run_path(str(ROOT / "docs/reference.py"))["pages"]():
        assert path.read_text(encoding="utf-8") == text, "Run `make docs`."
