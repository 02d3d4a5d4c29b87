"""`signoff init`, its examples and the schema for editors. Runs are on scripted models."""

import json

import jsonschema
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from signoff.cli import app
from signoff.team import loader
from signoff.team.editor import json_schema
from signoff.testing import Script, call

EXAMPLES = loader.EXAMPLE.parents[1]
EDITOR = jsonschema.Draft7Validator(json_schema())
ONE = "workers:\n  a:\n    does: Things\n"


def cli(*args):
    return CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)


@pytest.mark.parametrize("example", sorted(path.parent.name for path in EXAMPLES.glob("*/team.yaml")))
def test_an_example_is_written_valid_and_with_a_schema_that_it_fits(example, tmp_path):
    assert "Try it: signoff run" in cli("init", tmp_path, "--example", example).stdout
    text, schema = (tmp_path / "team.yaml").read_text(), (tmp_path / "team.schema.json").read_text()
    assert text.startswith("# yaml-language-server: $schema=./team.schema.json\n")
    assert schema == cli("check", "--schema").stdout
    jsonschema.validate(YAML(typ="safe").load(text), json.loads(schema))
    loaded = loader.load(tmp_path / "team.yaml")
    assert (loaded.warnings, loaded.guessed) == ([], None)
    assert list(loaded.team.workers) == list(loader.outline(EXAMPLES / example / "team.yaml").workers)


def test_an_unknown_example_gets_the_list(tmp_path):
    ran = cli("init", tmp_path / "new", "--example", "../cli")
    assert (ran.exit_code, (tmp_path / "new").exists()) == (2, False)
    assert "research, shop" in ran.stderr


@pytest.mark.parametrize(
    "text",
    [
        "models: {cheap: embedded}",
        "routes:\nlimits:\nmodels:",
        "without: review",
        "    examples: [1042]\n    writes: notes",
        "    stakes: ${STAKES:-high}",
        "    checks: [grounded, {cel: 'true'}, {schema: {file: s.json}}, {command: ls, frozen: x}]",
        "    output: {type: object}",
        "    output: {file: s.json}",
        "rules: [{name: 1, tool: x, then: deny}]",
        "limits: {usd: '${USD:-1}', hops: '5', tokens: 200_000}",
        "escalate: {caps: yes, disagreement: 1, webhook: '${HOOK:-http://x}'}",
    ],
)
def test_the_schema_takes_the_loaders_shorthands(text, tmp_path):
    (tmp_path / "s.json").write_text('{"type": "object"}')
    (tmp_path / "team.yaml").write_text(ONE + text)
    loader.outline(tmp_path / "team.yaml")
    EDITOR.validate(YAML(typ="safe").load(ONE + text))


@pytest.mark.parametrize(
    "text",
    [
        "    tols: []",
        "    stakes: huge",
        "    tools: [{pyton: 'a:b'}]",
        "limits: {usd: lots}",
        "limits: {usd: -1}",
        "limits: lots",
        "escalate: {caps: maybe}",
        "models: {cheap: {model: m, base_url: nowhere}}",
    ],
)
def test_the_schema_flags_mistakes(text):
    assert not EDITOR.is_valid(YAML(typ="safe").load(ONE + text))


def test_the_research_team_calls_a_rumour_unconfirmed():
    rumour, owned = "The final bill could reach $700,000.", "An unconfirmed report says the bill could reach $700,000."
    with Script(researcher=[call("search_documents", query="final bill"), rumour, owned]) as script:
        assert script.run("What will the final bill be?", EXAMPLES / "research")["answer"] == owned


def test_the_research_team_writes_its_briefing_from_checked_findings():
    facts = {"deck beams did": "14 beams have rot.", "repair cost?": "It costs $480,000.", "closed?": "For 11 weeks."}

    def research(request):
        asked = next(words for words in facts if words in request.text)
        searched = request.body["messages"][-1]["role"] == "tool"
        return facts[asked] if searched else call("search_documents", query=asked)

    briefing = " ".join(facts.values())
    with Script(researcher=research, writer=[briefing]) as script:
        assert script.run("Write a briefing", EXAMPLES / "research")["answer"] == briefing
    assert all(fact in script.requests[-1].text for fact in facts.values())


def test_a_patch_that_failed_its_tests_comes_with_the_command_that_undoes_it(tmp_path):
    cli("init", tmp_path, "--example", "coding")
    team, code = tmp_path / "team.yaml", tmp_path / "project/bills.py"
    before, workers = code.read_text(), team.read_text().partition("\nworkers:")[2]
    with Script(coder=[call("patch_file", path="bills.py", old="* people", new="* 0"), *["Mended."] * 3]) as script:
        team.write_text(f"models: {{cheap: {{model: gpt-5-mini, base_url: '{script.url}'}}}}\nworkers:{workers}")
        said = cli("run", "Make the failing test pass", "--team", team).stderr
        assert "* 0" in code.read_text()
        command = said.partition("To undo the reversible ones: signoff ")[2].splitlines()[0]
        assert cli(*command.split()).exit_code == 0
    assert code.read_text() == before
