"""The page on moving from langgraph-supervisor and its example, run as they stand against a scripted endpoint."""

import json
import runpy
from uuid import uuid4

import manual
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import signoff
from signoff.testing import Response, Script, plan

EXAMPLE = manual.ROOT / "examples/two_agents.py"
AGENTS, BEFORE, AFTER = (block.text for block in manual.blocks(manual.ROOT / "docs/moving.md", "python"))
TOTAL = "Together they have 680 people."


def responded(item):
    """For this model, LangChain uses OpenAI's Responses API."""
    usage = {"input_tokens": 50, "output_tokens": 10, "total_tokens": 60}
    whole = {"id": uuid4().hex, "object": "response", "model": "gpt-6-luna", "status": "completed"}
    return Response(body=whole | {"usage": usage, "output": [item]})


def calls(name, **args):
    return responded({"type": "function_call", "call_id": name, "name": name, "arguments": json.dumps(args)})


def says(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return responded({"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": content})


RESEARCH = [calls("search", query="staff"), says("Lisbon has 412 and Osaka has 268.")]
MATH = [calls("add", a=412, b=268), says(TOTAL)]


@pytest.fixture
def scripted(monkeypatch):
    def start(own, **lines):
        script = Script(**lines, **{"": own})  # An agent's own client does not say whose call it is.
        monkeypatch.setenv("OPENAI_BASE_URL", script.url)
        monkeypatch.setenv("OPENAI_API_KEY", "scripted")
        return script

    return start


def test_the_page_shows_the_example():
    def lines(text):
        return sorted(filter(None, text.splitlines()))

    assert lines(AGENTS + AFTER) == lines(EXAMPLE.read_text(encoding="utf-8").partition("\n")[2])


def test_both_agents_work_on_the_request_with_their_own_tools(scripted, capsys):
    steps = plan(("research", "Find the staff of both offices"), ("math", "Add them up", [1]))
    with scripted([*RESEARCH, *MATH], router=[steps]) as script:
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out.strip().endswith(TOTAL)
    _, searched, handed, added = (one.body for one in script.requests if not one.agent)
    assert "Lisbon 412, Osaka 268" in str(searched["input"])
    assert "Osaka has 268" in str(handed["input"])
    assert ("680" in str(added["input"]), added["max_output_tokens"]) == (True, 4096)


def test_as_a_graph_a_tool_that_is_not_in_reads_waits_for_a_decision(scripted):
    with scripted(MATH, router=[plan(("math", "Add 412 and 268"))]):
        exec(AGENTS + AFTER.replace('"add", ', ""), made := {"__name__": "moved"})
        app = signoff.build_graph(made["team"], checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "t"}}
        [asked] = app.invoke({"messages": ["Add 412 and 268"]}, config)["__interrupt__"]
        state = app.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    assert (asked.value["action_requests"][0]["name"], TOTAL in state["messages"][-1].text) == ("add", True)


def test_the_supervisors_side_runs_too(scripted, capsys):
    pytest.importorskip("langgraph_supervisor", reason="It is in the `bench` extra.")
    with scripted([calls("transfer_to_research"), *RESEARCH, calls("transfer_to_math"), *MATH, says(TOTAL)]):
        exec(AGENTS + BEFORE, {"__name__": "__main__"})
    assert capsys.readouterr().out.strip() == TOTAL
