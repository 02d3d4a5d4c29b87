"""The team's own checks, from the team file to their findings."""

import json
import os
import sys

import pytest
from filelock import FileLock
from ruamel.yaml import YAML

from signoff.domain.errors import TeamError
from signoff.review import probes
from signoff.review.probes import folder, function
from signoff.team.loader import load


class Bench:
    def __init__(self, base):
        self.base = base

    def write(self, name, text):
        (self.base / name).parent.mkdir(parents=True, exist_ok=True)
        (self.base / name).write_text(text)

    def load(self, *checks):
        YAML().dump({"workers": {"a": {"does": "Works", "checks": list(checks)}}}, self.base / "team.yaml")
        return load(self.base / "team.yaml")

    def freeze(self, *checks):
        self.frozen = json.loads(json.dumps(probes.freeze(self.load(*checks).team.workers["a"].checks, self.base)))
        return self

    def grade(self, answer="Hello", **facts):
        found, self.settled = probes.findings(self.frozen, ({"answer": answer} | facts).get, self.base)
        return found

    def levels(self, answer="Hello", **facts):
        return [finding.level for finding in self.grade(answer, **facts)]


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "team" / "repo").mkdir(parents=True)
    return Bench(tmp_path / "team")


def test_names_are_kept_and_skipped(bench):
    assert (bench.freeze("grounded").frozen, bench.grade(), bench.settled) == (["grounded"], [], False)


def test_a_condition_sees_the_data_and_fails_with_the_teams_words(bench):
    bench.freeze({"cel": "data.total > 0", "name": "positive", "message": "Give a total.", "then": "pause"})
    assert bench.grade(data={"total": 1}) == []
    [found] = bench.grade(data={"total": 0})
    assert (found.rule, found.level, found.message) == ("positive", "pause", "Give a total.")


@pytest.mark.parametrize(
    ("then", "level"), [("log", "log"), ("alert", "alert"), ("pause", "deny"), ("rollback", "rollback")]
)
def test_a_check_that_errors_is_never_a_pass(bench, then, level):
    assert bench.freeze({"cel": "data.total > 0", "then": then}).levels(data={}) == [level]


def test_a_schema_is_read_at_load_and_finds_the_json_in_an_answer(bench):
    bench.write("s.json", '{"required": ["total"]}')
    bench.freeze({"schema": {"file": "s.json"}})
    bench.write("s.json", "{}")
    assert bench.grade('Here:\n```json\n{"total": 1}\n```') == []
    assert "'total' is a required" in bench.grade("{}")[0].message
    assert "must be JSON" in bench.grade("No.")[0].message


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f(answer, /, *, worker): return answer == 'Hello' and worker == 'a'", None),
        ("def f(extra=1, **facts): assert facts['answer'] == 'Hello'", None),
        ("async def f(answer): return f'Not {answer}.'", "Not Hello."),
        ("def f(): return False", "does not pass"),
        ("def f(): return ''", "does not pass"),
        ("def f(): return 1", "returned a int"),
        ("def f(): raise KeyError('x')", "KeyError"),
        ("def f(): raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_function_gets_what_it_names_and_passes_only_with_true_or_none(bench, code, message):
    bench.write("mine.py", code)
    found = bench.freeze({"python": "mine:f"}).grade(worker="a")
    assert [message in finding.message for finding in found] == ([True] if message else [])


def test_a_slow_function_fails(bench, monkeypatch):
    monkeypatch.setattr(function, "SECONDS", 0.05)
    bench.write("mine.py", "import time\ndef f(): time.sleep(5)")
    assert bench.freeze({"python": "mine:f"}).levels() == ["deny"]


@pytest.mark.parametrize("changed", ["mine.py", "real.py"])
def test_a_function_whose_source_changed_after_the_handoff_fails(bench, changed):
    bench.write("real.py", "def f(): return True")
    bench.write("mine.py", "from real import f")
    assert bench.freeze({"python": "mine:f"}).grade() == []
    bench.write(changed, "def f(): return None")
    assert "has changed" in bench.grade()[0].message


def test_a_command_gets_the_answer_as_data_and_settles(bench):
    answer = "$(exit 1); 'é\" `false`"
    bench.write("repo/expected", answer)
    bench.freeze({"command": 'cmp - expected && cmp "$SIGNOFF_ANSWER" expected', "folder": "repo"})
    assert (bench.grade(answer), bench.settled) == ([], True)
    assert (bench.levels("other"), bench.settled) == (["deny"], False)
    assert (bench.freeze({"command": "true", "settles": False}).grade(), bench.settled) == ([], False)


def test_a_failing_command_gives_the_tail_of_its_output(bench):
    [found] = bench.freeze({"command": "seq 100000; echo broken >&2; exit 3"}).grade()
    assert found.message.startswith("The command exited with 3.")
    assert found.message.endswith("100000\nbroken")
    assert len(found.message) < 2100


def test_no_command_runs_once_a_cheaper_check_has_denied(bench):
    bench.freeze({"command": f"touch {bench.base}/ran"}, {"cel": "answer == 'Hello'"})
    assert (bench.levels("Bye"), (bench.base / "ran").exists()) == (["deny"], False)
    assert (bench.levels(), (bench.base / "ran").exists()) == ([], True)


def test_a_command_has_no_keys_and_leaves_the_folder_alone(bench, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    for name in ("repo/.env", "repo/sub/.env.local", "repo/.git/config", "outside"):
        bench.write(name, "hunter2")
    bench.write("repo/kept", "as it was")
    for link, target in (("out", "outside"), ("env", "repo/.env"), ("in", "repo/kept")):
        (bench.base / "repo" / link).symlink_to(bench.base / target)
    script = 'echo new > in; cat kept .env sub/.env.local .git/config out env; echo "$SHOP_KEY $HOME =$PATH"; false'
    [found] = bench.freeze({"command": script, "folder": "repo", "frozen": "e*"}).grade()
    assert "hunter2" not in found.message
    assert "\nnew\n" in found.message
    assert "signoff-probe-" in found.message
    assert f"={os.path.dirname(sys.executable)}:" in found.message  # noqa: PTH120
    assert (bench.base / "repo/kept").read_text() == "as it was"


def test_frozen_files_are_put_back_and_added_ones_removed(bench):
    bench.write("repo/tests/check.sh", "grep -q fixed code && test ! -e tests/extra && test ! -e a/conftest.py")
    bench.freeze({"command": "sh tests/check.sh", "folder": "repo", "frozen": ["tests", "**/conftest.py"]})
    for name in ("tests/check.sh", "tests/extra", "a/conftest.py", "code"):
        bench.write(f"repo/{name}", "true")
    assert bench.levels() == ["deny"]
    bench.write("repo/code", "fixed")
    assert bench.levels() == []


def test_a_link_in_place_of_a_frozen_folder_changes_nothing(bench):
    bench.write("repo/tests/check.sh", "false")
    bench.freeze({"command": "sh tests/check.sh", "folder": "repo", "frozen": "tests/*.sh"})
    (bench.base / "repo/tests").rename(bench.base / "repo/fake")
    bench.write("repo/fake/check.sh", "true")
    (bench.base / "repo/tests").symlink_to("fake")
    assert "exited with 1" in bench.grade()[0].message


def test_a_time_out_kills_the_commands_children_too(bench):
    lock = bench.base / "lock"
    bench.write("repo/child.py", f"import fcntl, time\nfcntl.flock(f := open({str(lock)!r}, 'w'), 2)\ntime.sleep(60)")
    bench.freeze({"command": "echo begun; python child.py & wait", "folder": "repo", "timeout": 0.5, "then": "pause"})
    [found] = bench.grade()
    assert (found.level, "did not end in 0.5 s" in found.message) == ("deny", True)
    with FileLock(lock, timeout=20) as held:
        assert held.is_locked


def test_a_folder_over_a_limit_fails_closed(bench, monkeypatch):
    bench.write("repo/big", "x" * 100)
    checks = bench.load({"command": "true", "folder": "repo", "frozen": "big"}).team.workers["a"].checks
    monkeypatch.setattr(folder, "MAX_FROZEN_BYTES", 10)
    monkeypatch.setattr(folder, "MAX_BYTES", 10)
    bench.frozen = probes.freeze(checks, bench.base)
    assert "Freeze fewer" in bench.grade()[0].message
    assert "smaller `folder`" in bench.freeze({"command": "true", "folder": "repo"}).grade()[0].message


@pytest.mark.parametrize(
    ("check", "fix"),
    [
        ({"cel": "answr != ''"}, "Did you mean `answer`?"),
        ({"cel": "1 +"}, "not valid CEL"),
        ({"python": "mine:god"}, "Did you mean `good`?"),
        ({"python": "mine:good"}, "needs `text`"),
        ({"schema": {"file": "none.json"}}, "does not exist"),
        ({"schema": {"file": "mine.py"}}, "is not JSON"),
        ({"schema": {"type": "thing"}}, "not a valid JSON Schema"),
        ({"schema": {"$ref": "other.json"}}, "none is fetched"),
        ({"command": " "}, "is empty"),
        ({"command": "true", "folder": "rep"}, "Did you mean `repo`?"),
        ({"command": "true", "folder": "mine.py"}, "not a folder"),
        ({"command": "true", "frozen": "tests"}, "Add `folder`"),
        ({"command": "true", "folder": "repo", "frozen": "../mine.py"}, "matches no file"),
        ({"comand": "true"}, "Did you mean `command`?"),
        ("grouned", "Did you mean `grounded`?"),
    ],
)
def test_a_check_that_cannot_run_is_reported_with_its_line_and_fix(bench, check, fix):
    bench.write("mine.py", "def good(text): pass")
    bench.write("team.yaml", f"workers:\n  a:\n    does: Works\n    checks:\n      - {json.dumps(check)}\n")
    with pytest.raises(TeamError, match=r"team\.yaml:5: ") as raised:
        load(bench.base / "team.yaml")
    assert fix in str(raised.value)


def test_an_async_check_can_keep_a_client_that_is_tied_to_its_loop(bench):
    code = "import asyncio\nloops = set()\nasync def f():\n    loops.add(asyncio.get_running_loop())\n"
    bench.write("mine.py", f"{code}    return len(loops) == 1")
    bench.freeze({"python": "mine:f"})
    assert bench.grade() == bench.grade() == []
