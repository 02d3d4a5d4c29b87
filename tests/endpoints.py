"""What scripted endpoints answer, and a gateway to call them through."""

import json
import random
import threading
import time
from collections import defaultdict
from itertools import count

import pytest

from signoff.domain.contracts import Message, new_id
from signoff.domain.records import Caller, Ending
from signoff.ledger import open_ledger
from signoff.models import gateway
from signoff.models import gateway as gateway_module
from signoff.models.dialects import Offer, Prompt
from signoff.team.schema import Team
from signoff.testing import Response, plan

PRICE = {"input": 1, "output": 4}
USAGE = {"prompt_tokens": 50, "completion_tokens": 10}
HELLO = Prompt([Message(role="system", text="Be brief."), Message(role="user", text="Hello")])
WITH_TOOL = Prompt(HELLO.messages, [Offer("lookup", "Look an order up.", {"type": "object"})])
LOOKUP = {"id": "a", "function": {"name": "lookup", "arguments": '{"order": "1042"}'}}


@pytest.fixture(autouse=True)
def fresh_door(monkeypatch):
    monkeypatch.setattr(gateway, "BACKOFF", 0)
    monkeypatch.setattr(gateway_module, "_lacking", defaultdict(set))


def refusal(status, message="No", headers=None):
    return Response(status, {"error": {"message": message}}, headers or {})


def whole(content=None, finish="stop", usage=USAGE, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return Response(body={"choices": [choice], "usage": usage})


def chunk(finish=None, usage=None, **delta):
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}], 'usage': usage})}\r\n\r\n"


def stream(*events):
    return Response(body=iter(events))


def cut(*events):
    yield from events
    raise ConnectionError


class Line:
    """A gateway with one run. Its calls are made as the agent `writer`."""

    def __init__(self, url, **model):
        cheap = {"model": "mine", "base_url": url, "price": PRICE} | model
        team = Team(models={"cheap": cheap}, workers={"writer": {"does": "Writes"}})
        self.ledger = open_ledger()
        self.run = self.ledger.runs.start(new_id(), Caller(name="test"), "Hello", "", team.limits, "")
        self.gateway = gateway.ModelGateway(team, self.ledger)

    def call(self, prompt=HELLO, on_text=None):
        return self.gateway.call(gateway.Speaker(self.run, "writer"), "cheap", prompt, on_text)

    @property
    def cost(self):
        [row] = self.ledger.calls.costs(run=self.run.id)
        return row

    def stop(self):
        self.ledger.runs.release(self.run.id, Ending(status="stopped", reason="Stopped."), told=True)


def team_at(shop, url, models, **sections):
    entries = {name: {"model": name, "base_url": url, "price": PRICE} | model for name, model in models.items()}
    return shop.team(models=entries, **sections)


def trickle(piece):
    for _ in count():
        time.sleep(0.02)
        yield piece


class Hostile:
    """Keeps the usage that it reported for each request: None for none, and zeros for one that it turned away."""

    GARBAGE = ("<html>", "", "null", '{"choices": [{"message": 5}]}', '{"choices": "x"}', "data: {\n\n", "[" * 5000)
    FAULTS = ("429", "500", "stall", "trickle", "cut", "garbage", "paid garbage", "no usage", "bad usage", *[""] * 5)

    def __init__(self, seed):
        self.dice, self.reported, self.played, self.over = random.Random(seed), [], set(), threading.Event()

    def __call__(self, request):
        fault, used = self.dice.choice(self.FAULTS), (self.dice.randint(1, 99), self.dice.randint(1, 99))
        self.played.add(fault)
        self.reported.append(used if fault in ("", "paid garbage") else (0, 0) if fault == "429" else None)
        usage = dict(zip(USAGE, used, strict=True))
        usage = {"no usage": None, "bad usage": usage | {"completion_tokens": -5}}.get(fault, usage)
        if fault.isdigit():
            return refusal(int(fault), headers={"retry-after-ms": "5"})
        if fault == "stall":
            self.over.wait(20)
        if fault in ("stall", "trickle"):
            return Response(body=trickle(" "))
        if fault == "cut":
            return Response(body=cut(chunk(content="Half") if request.body.get("stream") else '{"choices": ['))
        if "garbage" in fault:
            return Response(body=self.dice.choice(self.GARBAGE) if fault == "garbage" else {"usage": usage})
        if request.agent == "router":
            said = {"content": json.dumps(plan(("orders", "Total of order 1042")))}
        else:
            said = {"content": "The total is 178."} if "delivered" in request.text else {"tool_calls": [LOOKUP]}
        return stream(chunk("stop", usage, **said)) if request.body.get("stream") else whole(usage=usage, **said)
