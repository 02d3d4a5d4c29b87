"""The scripted model that every system talks to, and the meter. It runs in a process of its own, off the CPU bill."""

import json
from dataclasses import dataclass
from itertools import count
from multiprocessing.managers import BaseManager
from typing import Literal

import workload

from signoff.domain.contracts import Json
from signoff.testing import Request, Response, Script, plan

Router = Literal["plans", "unsure", "every hop", "one hop"]
"""How the model answers Signoff's router. An `unsure` cheap model writes a whole plan, and doubts it."""
Case = Literal["one fact", "dense", "careless"]
"""`careless` has the dense reports, and a model that leaves every tenth fact out of an answer."""
CHEAP, STRONG = "gpt-5-mini", "gpt-5"
# OpenAI caches a prefix of at least 1,024 tokens, in steps of 128.
CACHE_FROM, CACHE_STEP = 1024, 128


@dataclass(frozen=True)
class Call:
    agent: str
    model: str
    input: int
    cached: int
    output: int


class Endpoint:
    """Plays one run. Signoff names the caller in a header, and the peers are set up to send the same one."""

    def __init__(self, hops: int, router: Router, case: Case = "one fact") -> None:
        self._hops, self._router, self._hop, self._case = hops, router, 0, case
        self._meter = Meter()
        self._agents = {
            **dict.fromkeys(workload.WORKERS, self._work),
            "router": self._route,
            "supervisor": self._supervise,
            "synthesis": self._answer,
            "writer": self._answer,
            "reviewer": lambda _: {"content": json.dumps({"findings": [], "verdict": "pass", "confidence": 0.9})},
            "summarizer": lambda request: {"content": workload.digest(request.text, workload.SUMMARY_TOKENS)},
        }
        self._script = Script(**dict.fromkeys(self._agents, self._respond))

    def url(self) -> str:
        return self._script.url

    def close(self) -> list[Call]:
        self._script.__exit__()
        return self._meter.calls

    def _work(self, _: Request) -> Json:
        self._hop += 1
        return {"content": workload.report(self._hop - 1, self._case != "one fact")}

    def _answer(self, request: Request) -> Json:
        text, place = workload.digest(request.text, workload.ANSWER_TOKENS), count(1)
        if self._case == "careless":
            text = workload.FACT.sub(lambda fact: fact[0] if next(place) % 10 else "", text)
        return {"content": text}

    def _route(self, request: Request) -> Json:
        if self._router in ("plans", "unsure"):
            steps = [(workload.worker(hop), workload.goal(hop), [hop] if hop else []) for hop in range(self._hops)]
            reply = plan(*steps) | {"sure": self._router == "plans" or request.body["model"] == STRONG}
        elif self._hop < self._hops:
            reply = plan((workload.worker(self._hop), workload.goal(self._hop)), more=self._router == "every hop")
        else:
            reply = plan()
        if "minified JSON, and leave out each field that does not apply" not in request.text:
            return {"content": json.dumps(reply)}
        # It writes less only because the prompt tells it to.
        steps = [{name: value for name, value in step.items() if value} for step in reply["steps"]]
        rest = {name: value for name, value in reply.items() if (name, value) in (("more", True), ("sure", False))}
        return {"content": json.dumps({"steps": steps} | rest, separators=(",", ":"))}

    def _supervise(self, request: Request) -> Json:
        if self._hop == self._hops:
            return self._answer(request)
        name = workload.worker(self._hop)
        if any(tool["function"]["name"] == name for tool in request.body["tools"]):
            # A worker that is a tool sees only its task. The last fact is the least that it can be told.
            task = " ".join([workload.goal(self._hop), *workload.FACT.findall(request.text)[-1:]])
            function = {"name": name, "arguments": json.dumps({"task": task})}
        else:
            function = {"name": f"transfer_to_{name}", "arguments": "{}"}
        return {"content": None, "tool_calls": [{"id": f"call_{self._hop}", "type": "function", "function": function}]}

    def _respond(self, request: Request) -> Response:
        return self._meter.respond(request, self._agents[request.agent](request))


class Meter:
    """Counts each call's tokens as they cross the wire."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._prefixes: set[int] = set()

    def warm(self, body: Json) -> None:
        """As if the cache had been sent this request before."""
        self._cached(body["model"], _sent(body))

    def respond(self, request: Request, message: Json) -> Response:
        model, sent = request.body["model"], _sent(request.body)
        wrote = (message["content"] or "") + "".join(json.dumps(c["function"]) for c in message.get("tool_calls", ()))
        call = Call(request.agent, model, workload.tokens(sent), self._cached(model, sent), workload.tokens(wrote))
        self.calls.append(call)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        usage = {"prompt_tokens": call.input, "completion_tokens": call.output}
        return Response(
            body={
                "id": f"scripted-{len(self.calls)}",
                "object": "chat.completion",
                "created": 0,
                "model": model,
                "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}],
                "usage": usage | {"total_tokens": call.input + call.output},
            }
        )

    def _cached(self, model: str, sent: str) -> int:
        """The tokens that a cache which never misses would have."""
        prefix, hit, step = hash(model), 0, CACHE_STEP * 4
        for end in range(step, len(sent) + 1, step):
            prefix = hash((prefix, sent[end - step : end]))
            hit += CACHE_STEP * (prefix in self._prefixes)
            self._prefixes.add(prefix)
        return hit if hit >= CACHE_FROM else 0


def _sent(body: Json) -> str:
    return json.dumps([body.get("tools"), body.get("response_format"), body["messages"]], ensure_ascii=False)


class Host(BaseManager):
    """`host.Endpoint(...)` makes one in the host's process."""


Host.register("Endpoint", Endpoint)
