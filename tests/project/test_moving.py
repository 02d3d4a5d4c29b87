"""The page on moving from langgraph-supervisor, run as it stands against a scripted endpoint."""

import re
import runpy
from pathlib import Path

from signoff.testing import Response, Script, plan

PAGE = (Path(__file__).parents[2] / "docs/moving.md").read_text(encoding="utf-8")


def responded(item):
    """For this model, LangChain uses OpenAI's Responses API."""
    usage = {"input_tokens": 50, "output_tokens": 10, "total_tokens": 60}
    whole = {"id": "r1", "object": "response", "model": "gpt-6-luna", "status": "completed", "usage": usage}
    return Response(body=whole | {"output": [item]})


def test_the_pages_agents_run_under_supervision(tmp_path, monkeypatch, capsys):
    for name, text in re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL):
        (tmp_path / name).write_text(text, encoding="utf-8")
    cancel = {"type": "function_call", "call_id": "c1", "name": "cancel_booking", "arguments": '{"code": "HX204"}'}
    text = {"type": "output_text", "text": "It is cancelled.", "annotations": []}
    done = {"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": [text]}
    # An agent's own client does not say whose call it is.
    lines = {"router": [plan(("changes", "Cancel HX204"))], "": [responded(cancel), responded(done)]}
    with Script(**lines) as script:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("OPENAI_BASE_URL", script.url)
        monkeypatch.setenv("OPENAI_API_KEY", "scripted")
        runpy.run_path("main.py")
    card, answer = capsys.readouterr().out.splitlines()
    assert "cancel_booking" in card and answer == "It is cancelled."
    assert "Cancelled HX204." in str(script.requests[-1].body["input"])
    assert script.requests[-1].body["max_output_tokens"] == 4096
