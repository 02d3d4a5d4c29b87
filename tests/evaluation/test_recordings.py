import json

import pytest

from signoff.domain.errors import SignoffError
from signoff.evaluation import recordings


def calling(name):
    return json.dumps({"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": name}}]}]})


def test_a_padded_tool_name_is_the_tools_name(tmp_path):
    (tmp_path / "log").write_text(calling(" refund\n"))
    assert recordings.read(tmp_path / "log")[0].messages[0].calls[0].tool == "refund"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (calling("refund\0"), "name` is blank or has a control character"),
        ('{"messages": [{"role": "assistant", "content": [{"type": "tool_use", "name": "x"}]}]}', "Anthropic's form"),
        (f"```json\n{calling('x')}\n```", "Markdown code fence"),
        (f"# Monday\n{calling('x')}", "no comments"),
        ('{"messages": [], }', "a comma with nothing after it"),
    ],
)
def test_a_log_that_cannot_be_judged_is_refused_with_the_cause(tmp_path, text, says):
    (tmp_path / "log").write_text(text)
    with pytest.raises(SignoffError, match=f"Line 1 .*{says}"):
        recordings.read(tmp_path / "log")
