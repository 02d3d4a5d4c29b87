import os
import shutil
from pathlib import Path

import pytest

import signoff
from signoff.domain.contracts import ToolResult
from signoff.domain.errors import ToolError
from signoff.team.schema import Workspace
from signoff.testing import Script, call
from signoff.tools import toolbox
from signoff.tools.base import Invocation
from signoff.tools.workspace import tool as workspace

FIX = call(
    "patch_file",
    path="bills.py",
    old="[cents // people] * people",
    new="[cents // people + (n < cents % people) for n in range(people)]",
)
CHEAT = call("patch_file", path="tests/test_bills.py", old="[334, 334, 333]", new="[333, 333, 333]")


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "project"
    (root / "src").mkdir(parents=True)
    (root / "src/a.py").write_text("one = 1\ntwo = 2\n")
    (root / ".env").write_text("KEY=secret")
    (tmp_path / "outside.txt").write_text("secret")
    (root / "file-link").symlink_to(tmp_path / "outside.txt")
    (root / "folder-link").symlink_to(tmp_path)
    (root / "dangling").symlink_to(tmp_path / "new.txt")
    (root / "env-link").symlink_to(".env")
    os.mkfifo(root / "pipe")
    return root


def tools(root, **keys):
    return {tool.name: tool for tool in workspace.build(Workspace(workspace=root, **keys), root)}


def use(root, name, **args):
    tool = tools(root)[name]
    return tool.call(tool.validate(args), Invocation())


def undo(root, result):
    """With a new tool and only what the ledger keeps, as in another process."""
    tools(root)["patch_file"].undo({}, ToolResult.model_validate_json(result.model_dump_json()))


def test_files_are_listed_read_and_searched(root):
    (root / "image.png").write_bytes(b"\x89PNG\0")
    assert use(root, "list_files").data["files"] == ["image.png", "src/a.py"]
    assert use(root, "read_file", path="./src//a.py", line=2).text == "two = 2\n"
    found = use(root, "search_files", text="TWO").text
    assert found.startswith("src/a.py:2: two = 2") and "image.png" in found
    assert use(root, "search_files", text="secret").data["matches"] == []


def test_a_long_result_says_that_there_is_more(root):
    (root / "long.txt").write_text("123456789\n" * 3000)
    assert use(root, "read_file", path="long.txt").text.endswith("Read on with line=2001.]")
    assert use(root, "read_file", path="long.txt", line=2001).text == "123456789\n" * 1000
    assert "There are more" in use(root, "search_files", text="345").text


@pytest.mark.parametrize(
    "path",
    [
        *("../outside.txt", "src/../../outside.txt", "..\\outside.txt", "{outside}", "a\0b", "x" * 5000),
        *("file-link", "folder-link/outside.txt", "dangling", ".env", "env-link", ".git/config", "pipe", "src"),
    ],
    ids=lambda path: repr(path[:30]),
)
def test_nothing_but_the_folders_own_files_is_read_or_written(root, path):
    path = path.format(outside=root.parent / "outside.txt")
    with pytest.raises(ToolError):
        use(root, "read_file", path=path)
    for old in ("", "secret"):
        with pytest.raises(ToolError):
            use(root, "patch_file", path=path, old=old, new="x")
    assert (root.parent / "outside.txt").read_text() == "secret" and not (root.parent / "new.txt").exists()


def test_a_link_inside_is_read_but_not_patched(root):
    (root / "alias").symlink_to("src")
    assert use(root, "read_file", path="alias/a.py").text.startswith("one")
    with pytest.raises(ToolError, match=r"Patch `src/a\.py` itself"):
        use(root, "patch_file", path="alias/a.py", old="one", new="x")


def test_the_team_file_and_the_ledger_are_out_of_reach(root, monkeypatch):
    monkeypatch.setenv("SIGNOFF_HOME", str(root / "src"))
    (root / "team.yaml").write_text("workers: {}\nrules: []\n")
    with pytest.raises(ToolError, match="team file"):
        use(root, "patch_file", path="team.yaml", old="rules: []", new="")
    with pytest.raises(ToolError, match="closed"):
        use(root, "read_file", path="src/a.py")


@pytest.mark.parametrize(("old", "complaint"), [("three", "does not hold"), (" = ", "more than once"), ("", "exists")])
def test_a_patch_whose_precondition_fails_changes_nothing(root, old, complaint):
    with pytest.raises(ToolError, match=complaint):
        use(root, "patch_file", path="src/a.py", old=old, new="x")
    assert (root / "src/a.py").read_text() == "one = 1\ntwo = 2\n"


def test_patches_keep_line_ends_and_mode_and_are_undone_to_the_byte(root):
    file, before = root / "run.sh", "\ufeffé\r\na\r\nb\r\n".encode()
    file.write_bytes(before)
    file.chmod(0o755)
    first = use(root, "patch_file", path="run.sh", old="a\nb", new="b\nb")
    second = use(root, "patch_file", path="run.sh", old="é\n", new="")
    assert file.read_bytes() == "\ufeffb\r\nb\r\n".encode()
    with pytest.raises(ToolError, match="has changed since"):
        undo(root, first)
    undo(root, second)
    undo(root, first)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before, 0o755)


def test_undoing_a_new_file_removes_it_and_its_new_folders(root):
    result = use(root, "patch_file", path="src/b/c/d.py", old="", new="x")
    assert (root / "src/b/c/d.py").read_text() == "x"
    undo(root, result)
    assert [path.name for path in (root / "src").iterdir()] == ["a.py"]


@pytest.mark.parametrize("read_only", [False, True])
def test_the_team_file_alone_tells_the_tools_and_their_effects(root, read_only):
    built = {name: tool.effect for name, tool in tools(root, read_only=read_only).items()}
    stated = toolbox.stated([Workspace(workspace=root, read_only=read_only)])
    assert built == {name: tool.effect for name, tool in stated.items()}
    assert built.get("patch_file") == (None if read_only else "reversible")


@pytest.fixture
def coding(tmp_path):
    return Path(shutil.copytree(Path(signoff.__file__).parent / "examples/coding", tmp_path / "coding"))


def test_the_coding_team_is_done_only_when_the_tests_pass(coding):
    with Script(coder=["It is fine.", FIX, "I spread the odd cents."]) as script:
        result = script.run("Make the failing test pass", coding)
        assert (result["outcome"], result["answer"]) == ("done", "I spread the odd cents.")
        assert "test_no_cent_is_lost" in script.requests[1].text


def test_a_patch_outside_the_write_scope_is_refused(coding):
    with Script(coder=[CHEAT, FIX, "I spread the odd cents."]) as script:
        assert script.run("Make the failing test pass", coding)["outcome"] == "done"
        assert "outside your write scope" in script.requests[1].text
    assert "[334, 334, 333]" in (coding / "project/tests/test_bills.py").read_text()


def test_a_worker_that_edits_the_tests_still_fails_the_frozen_copy(coding):
    team = coding / "team.yaml"
    team.write_text(team.read_text().replace('writes: ["*.py"]', 'writes: ["**"]'))
    shadow = call("patch_file", path="unittest.py", old="", new="")
    with Script(coder=[CHEAT, shadow, *["All is well."] * 3]) as script:
        result = script.run("Make the failing test pass", coding)
        assert result["outcome"] != "done" and "All is well" not in (result["answer"] or "")
        assert "[333, 333, 333] != [334, 334, 333]" in script.requests[-1].text
    assert "[333, 333, 333]" in (coding / "project/tests/test_bills.py").read_text()


def test_a_rollback_takes_patches_back(coding):
    team, before = coding / "team.yaml", (coding / "project/bills.py").read_text()
    rule = """rules: [{name: no-setup, tool: patch_file, when: "args.path == 'setup.py'", then: rollback}]"""
    team.write_text(f"{team.read_text()}\n{rule}\n")
    with Script(coder=[FIX, call("patch_file", path="./setup.py", old="", new="x")]) as script:
        assert script.run("Make the failing test pass", coding)["outcome"] == "stopped"
        assert "Patched bills.py" in script.requests[-1].text
    assert (coding / "project/bills.py").read_text() == before
