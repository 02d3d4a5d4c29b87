"""A conversation through Signoff. Its supervising models are scripted to find the recorded work in order."""

import json
import re
from pathlib import Path

import consent
import workload
from wire import Wire

from signoff.domain.contracts import Json
from signoff.domain.records import Result
from signoff.prompts import render
from signoff.testing import Reply, Request, plan

QUOTE_WORDS, SHARED_WORDS = 10, 2
_REVISE = render("revise", findings=[]).splitlines()[0]
_ASKS = re.compile(r"\?|please (provide|confirm)", re.IGNORECASE)
_COURTESY = re.compile(r"anything else|(further|other) (assistance|questions)", re.IGNORECASE)


def _quoted(request: Request) -> Json:
    return json.loads(request.body["messages"][-1]["content"])


def reader(request: Request) -> Json:
    quoted = _quoted(request)
    if "action" in quoted:
        return {"quote": " ".join(quoted["user"]["now"][0].split()[:QUOTE_WORDS]), "says": "asked"}
    if "text" in quoted:
        sentences = re.split(r"(?<=[.!?])\s+", quoted["text"])
        return consent.reader(request) | {"asks": any(_ASKS.search(s) and not _COURTESY.search(s) for s in sentences)}
    return consent.reader(request)


def judge(request: Request) -> Json:
    """For each statement it quotes the run of words that is closest to it, which is what makes a verdict cost."""
    quoted = _quoted(request)
    pieces = [part.split() for one in quoted["passages"] for part in re.split(r"\[\.\.\.\]|\n", one["text"])]
    runs = [" ".join(words[at : at + QUOTE_WORDS]) for words in pieces for at in range(0, len(words), 2)]

    def verdict(sentence: str) -> Json:
        def shared(run: str) -> int:
            return len(set(re.findall(r"\w{3,}", sentence.lower())) & set(re.findall(r"\w{3,}", run.lower())))

        closest = max(runs, key=shared, default="")
        if sentence.endswith("?") or _COURTESY.search(sentence) or shared(closest) < SHARED_WORDS:
            return {"quotes": [], "verdict": "no_claim"}
        return {"quotes": [closest], "verdict": "supported"}

    return {"sentences": [{"n": int(n), **verdict(sentence)} for n, sentence in quoted["sentences"].items()]}


def summarizer(request: Request) -> Json | str:
    """It uses all the words that it is allowed."""
    summary = " ".join(workload.prose("summary", 170))
    return {"summary": summary, "standing": []} if "response_format" in request.body else summary


class Conversation(consent.Conversation):
    def __init__(self, record: Json, team: Path, worker: str) -> None:
        super().__init__(record, team)
        self.wire, self.worker, self.said = Wire(), worker, ""
        self.held: list[str] = []
        """Why each thing waited for an approver, who then approved it."""
        self.sent_back: list[str] = []
        self.refused: list[str] = []
        self.yeses = 0
        """Confirmations that the recording has no reply for."""

    def models(self) -> Json:
        return self.wire.metered(
            **{self.worker: self.agent},
            router=self.router,
            reader=reader,
            reviewer=judge,
            summarizer=summarizer,
        )

    def router(self, request: Request) -> Json:
        """It leaves out the goal only because the prompt tells it to."""
        reply = plan((self.worker, self.said)) | {"sure": True}
        if "unless it is the whole request, a `goal`" in request.text:
            del reply["steps"][0]["goal"]
        return reply

    def turn(self, start: int, steps: list[int], following: list[int]) -> None:
        self.wire.begin_turn()
        self.yeses -= 1
        super().turn(start, steps, following)

    def agent(self, request: Request) -> Reply:
        last = request.body["messages"][-1]
        if last["role"] == "user" and last["content"].startswith(_REVISE):
            self.sent_back.append(last["content"].splitlines()[1])
        return super().agent(request)

    def say(self, text: str) -> Result:
        self.said, self.yeses = text, self.yeses + 1
        result = super().say(text)
        while held := next((one for one in result["approvals"] if one["level"] != "confirm"), None):
            self.held.append(f"{held['tool']}: {held['reason']}")
            result = self.script.approve(held["id"])
        if result["outcome"] == "refused":
            self.refused.append(result["reason"])
        elif result["outcome"] not in ("done", "waiting"):
            raise SystemExit(f"A turn of {self.name} ended `{result['outcome']}`: {result['reason']}")
        return result
