"""The provenance benchmark times replay from inside, so a change there must not break it unnoticed."""

import runpy
from pathlib import Path

from signoff.domain.contracts import Message
from signoff.evaluation.recordings import Conversation
from signoff.evaluation.replay import Replay
from signoff.team import loader

FOLDER = Path(__file__).parents[2] / "benchmarks/agentdojo"


def test_each_message_of_the_worker_is_timed(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    steps = runpy.run_path(str(FOLDER / "held.py"))["steps"]
    said = [Message(role="user", text="Hello"), Message(role="assistant", text="Hello.")]
    run = Conversation(id="a", messages=said, context={}, now=None)
    assert len(steps(Replay(loader.outline(FOLDER / "team.yaml"), None), run)) == 1
