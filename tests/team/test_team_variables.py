"""`${NAME}` and `.env`. Runs are on scripted models."""

import os
from unittest import mock

import pytest

from signoff.domain.errors import TeamError
from signoff.team.loader import load
from signoff.testing import Script

ONE = "workers:\n  a:\n    does: Things\n"


@pytest.fixture
def write(tmp_path):
    def write(text=ONE, env=None, folder="team", encoding="utf-8"):
        (tmp_path / folder).mkdir(exist_ok=True)
        if env is not None:
            (tmp_path / folder / ".env").write_bytes(env.encode(encoding))
        (tmp_path / folder / "team.yaml").write_text(text)
        return tmp_path / folder / "team.yaml"

    with mock.patch.dict(os.environ, SET="a: [b] ${EMPTY}", EMPTY=""):
        yield write


def refusal(path):
    with pytest.raises(TeamError) as raised:
        load(path)
    return str(raised.value).replace(f"{path.parent}/", "")


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("<${SET}>", "<a: [b] ${EMPTY}>"),
        ("${UNSET:-http://x:1} ${EMPTY:-y}${UNSET:-}", "http://x:1 y"),
        ("$${SET} $$ $SET $5", "${SET} $$ $SET $5"),
        ("Up to ${context.limit} or ${item}", "Up to ${context.limit} or ${item}"),
    ],
)
def test_a_variable_is_filled_in_once_as_text(write, written, read):
    assert load(write(f"{ONE}    instructions: {written}\n")).team.workers["a"].instructions == read


def test_a_number_or_a_switch_may_be_a_variable(write):
    team = load(write(ONE + 'limits: {usd: "${USD}"}\nescalate:\n  caps: ${CAPS:-true}', "USD=0.25")).team
    assert (team.limits.usd, team.escalate.caps) == (0.25, True)


@pytest.mark.parametrize(
    ("value", "says"),
    [
        ("${UNSET}", "`UNSET` is not set"),
        ("${EMPTY}", "`EMPTY` is empty"),
        ("${SET", "Write a variable as"),
        ("${SET-x}", "Write a variable as"),
        ("${UNSET:-${SET}}", "Write a variable as"),
        ("{usd: ${SET}}", "needs quotes"),
    ],
)
def test_a_variable_that_cannot_be_filled_in_is_named_once_with_its_line(write, value, says):
    [problem] = refusal(write(f"{ONE}limits: {value}\n")).splitlines()
    assert problem.startswith("team.yaml:4: ")
    assert says in problem


def test_code_stays_as_it_is_written(write):
    loaded = load(
        write(
            ONE
            + """\
    output: {type: string, pattern: '[${UNSET}]'}
    checks:
      - command: for f in *; do echo ${f} ${SET:-x} $${f}; done
      - cel: "!answer.contains('${UNSET}')"
routes: [{match: '\\${UNSET}', to: a}]
rules: [{name: r, when: "worker == '${SET}'", then: log}]
"""
        )
    )
    worker = loaded.team.workers["a"]
    assert worker.checks[0].command == "for f in *; do echo ${f} ${SET:-x} $${f}; done"
    assert "${UNSET}" in worker.checks[1].cel and "${UNSET}" in worker.output["pattern"]
    assert loaded.team.routes[0].matches("${UNSET}")
    [warning] = loaded.warnings
    assert ":9: `${SET}` is not filled in" in warning


@pytest.mark.parametrize("secret", ["swordfish", "./dir/swordfish/", "swordfish:open", "swordfish\n`x`", "zq"])
@pytest.mark.parametrize(
    "use",
    [
        "    stakes: ${V}",
        "    checks: ['${V}']",
        "    instructions: {file: 'x${V}'}",
        "    tools: [{documents: '${V}'}]",
        "    tools: [{python: '${V}'}]",
        "routes: [{match: x, to: '${V}'}]",
        "rules: [{name: r, tool: '${V}', then: log}]",
        "limits: {usd: '${V}'}",
    ],
)
def test_a_variables_value_is_never_shown(write, use, secret):
    os.environ["V"] = secret
    said = refusal(write(ONE + use))
    assert "swordfish" not in said
    assert "zq" not in said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_env_file_serves_keys_and_the_real_environment_wins(write, encoding):
    env = 'OPENAI_API_KEY=k\r\n# Mine\r\nexport LANGFUSE_HOST = "a b"\r\nSET=file\r\nSIGNOFF_CACHE=elsewhere\r\n'
    loaded = load(write(env=env, encoding=encoding))
    assert loaded.team.model("cheap").model == "gpt-6-luna"
    assert (os.environ["LANGFUSE_HOST"], os.environ["SET"]) == ("a b", "a: [b] ${EMPTY}")
    assert os.environ.get("SIGNOFF_CACHE") != "elsewhere"
    assert ".env:5: `SIGNOFF_CACHE` is ignored" in loaded.warnings[0]


def test_the_env_file_serves_api_key_env(write):
    team = ONE + "models: {cheap: {model: m, api_key_env: MY_KEY}}"
    assert "is not set" in load(write(team)).warnings[0]
    assert load(write(team, "MY_KEY=k")).warnings == []


@pytest.mark.parametrize("line", ["KEY: swordfish", "swordfish", 'KEY="swordfish'])
def test_a_bad_line_of_the_env_file_is_named_and_not_shown(write, line):
    assert refusal(write(env=f"A=1\n\n{line}\n")) == ".env:3: This is not `NAME=value`. Mend it, and close any quote."


def test_an_edited_env_file_is_read_again_but_two_teams_never_swap_keys(write):
    load(write(env="MY_KEY=old"))
    load(write(env="MY_KEY=new"))
    assert "another value" in refusal(write(env="MY_KEY=other", folder="second"))
    assert os.environ["MY_KEY"] == "new"


def test_a_command_gets_neither_the_env_file_nor_its_variables(write):
    check = """    checks: [{command: 'test -e team.yaml && test ! -e .env && test -z "${MY_KEY}"', folder: .}]"""
    with Script(a="Hello.") as script:
        assert script.run("Greet me", write(ONE + check, "MY_KEY=k"))["outcome"] == "done"
