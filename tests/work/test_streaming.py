"""What each client is shown of an answer that is released before its review, on scripted models."""

import asyncio
import json
import os
import pty
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from starlette.testclient import TestClient
from test_completions import Served, user
from test_late_review import FAIL, PASS, after

import signoff
from signoff.policies.language.shown import Shown
from signoff.prompts.phrases import Phrases
from signoff.runs.services import Services
from signoff.server.app import build
from signoff.testing import Script

DISREGARD, RETRACTION = Phrases()("draft"), Phrases()("retraction")
ANSWER = "We are open from Monday to Friday."
VERDICTS = pytest.mark.parametrize(("opinion", "retractions"), [(PASS, 0), (FAIL, 1)])
ASKED = {"messages": [user("When are you open?")]}


def team(shop, script, mode="async"):
    return shop.team(
        script.url, workers={"writer": {"does": "Writes", "review": {"mode": mode, "rubric": "Is right."}}}
    )


@pytest.mark.parametrize(
    ("attempts", "reply", "read"),
    [
        ([], "Yes.", "Yes."),
        (["Yes.\n"], "Yes.", "Yes.\n"),
        (["Yes."], "Yes.\n\nSources: a", "Yes.\n\nSources: a"),
        (["Yes."], "It was approved.\n\nYes.", "Yes.\n\nIt was approved."),
        (["Ye", "Yes."], "Yes.", f"Ye\n\n{DISREGARD}\n\nYes."),
        (["Done."], "Shall I?", f"Done.\n\n{DISREGARD}\n\nShall I?"),
        (["went wrong"], "Something went wrong", f"went wrong\n\n{DISREGARD}\n\nSomething went wrong"),
        (["Yes."], RETRACTION, f"Yes.\n\n{RETRACTION}"),
    ],
)
def test_a_client_that_appends_reads_no_answer_twice_and_no_draft_unmarked(attempts, reply, read):
    shown = Shown(Phrases())
    sent = [shown.add(letter, not place) for attempt in attempts for place, letter in enumerate(attempt)]
    assert "".join(sent) + shown.rest(reply) == read


@VERDICTS
def test_the_messages_stream_has_tokens_under_the_replys_id(shop, opinion, retractions):
    async def listen(graph):
        return [event async for event in graph.astream(ASKED, stream_mode=["messages", "values"])]

    with Script(writer=ANSWER, reviewer=opinion) as script:
        events = asyncio.run(listen(signoff.build_graph(team(shop, script))))
    chunks = [event[0] for mode, event in events if mode == "messages"]
    text, reply = "".join(chunk.content for chunk in chunks), events[-1][1]["messages"][-1]
    assert len(chunks) > 3 and {chunk.id for chunk in chunks} == {reply.id}
    assert (text.count(ANSWER), text.count(RETRACTION)) == (1, retractions)
    assert text.endswith(reply.content) and (ANSWER in reply.content) != retractions
    assert chunks[-1].response_metadata["outcome"] == reply.response_metadata["outcome"]


def test_with_sync_review_the_messages_stream_has_the_reply_alone(shop):
    with Script(writer=ANSWER, reviewer=PASS) as script:
        events = list(signoff.build_graph(team(shop, script, "sync")).stream(ASKED, stream_mode="messages"))
    assert [(message.type, message.content) for message, _ in events] == [("ai", ANSWER)]


@pytest.mark.filterwarnings("ignore:.*v3")
def test_the_newer_event_protocol_gets_the_reply_whole(shop):
    with Script(writer=ANSWER, reviewer=PASS) as script:
        run = signoff.build_graph(team(shop, script)).stream_events(ASKED, version="v3")
        assert [str(message.text) for message in run.messages] == [ANSWER]


@VERDICTS
def test_openais_client_reads_before_the_verdict_and_keeps_its_thread(shop, opinion, retractions):
    read, text = threading.Event(), ""
    with Script(writer=ANSWER, reviewer=after(read, opinion)) as script:
        served = Served(team(shop, script), script)
        try:
            for chunk in served.ask(ASKED["messages"], stream=True):
                if (text := text + (chunk.choices[0].delta.content or "")) == ANSWER:
                    read.set()
            # With the first message cut off, only the reply's own words lead to the thread.
            following = served.ask([{"role": "assistant", "content": text}, user("And in May?")])
        finally:
            served.stop()
    assert (text.count(ANSWER), text.count(RETRACTION)) == (1, retractions)
    assert following.signoff["thread"] == chunk.signoff["thread"]
    assert following.choices[0].message.content.count(ANSWER) == 1 - retractions


@VERDICTS
def test_the_console_gets_pieces_and_then_the_turn_as_it_stands(shop, opinion, retractions):
    with Script(writer=ANSWER, reviewer=opinion) as script:
        client = TestClient(build(Services.open(team(shop, script))), "http://127.0.0.1")
        events = map(json.loads, client.post("/console/api/chat/a", json={"text": "When?"}).text.splitlines())
    [turn] = client.get("/console/api/chat/a").json()["turns"]
    assert [event["blocks"] for event in events if event["type"] == "draft"][-1] == [{"tag": "p"}, ANSWER, None]
    assert (turn["answer"].count(ANSWER), turn["answer"].count(RETRACTION)) == (1 - retractions, retractions)


@VERDICTS
def test_a_terminal_shows_the_answer_once_and_before_the_verdict(shop, opinion, retractions):
    read, text, (ours, theirs) = threading.Event(), "", pty.openpty()
    with Script(writer=ANSWER, reviewer=after(read, opinion)) as script:
        command = [sys.executable, "-m", "signoff", "run", "When?", "--team", team(shop, script)]
        with subprocess.Popen(command, stdout=theirs, stderr=theirs), os.fdopen(ours, "rb", 0) as terminal:
            os.close(theirs)
            with suppress(OSError):  # which is how a terminal ends
                while more := terminal.read(4096):
                    if ANSWER in (text := text + more.decode(errors="replace")):
                        read.set()
    assert (text.count(ANSWER), text.count(RETRACTION)) == (1, retractions)
