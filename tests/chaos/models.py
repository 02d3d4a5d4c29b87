"""The scripted endpoint: workers, a router and a reviewer that are wrong at random."""

import json
import random
import string
import threading
import time
from collections import Counter

from chaos.parts import modes
from chaos.story import MARK, Draft, Opinion
from chaos.team import BANNED, INVENTED, POISON, WORKERS
from signoff.testing import Response, call, plan
from signoff.testing.endpoint import completion, events

FAULTS = [
    "",
    '{"tool": "refund", "args": {',
    Response(200, "<html>Welcome</html>"),
    Response(200, {"choices": []}),
    Response(400, {"error": {"message": "no"}}),
    Response(429, {"error": {"message": "slow down"}}),
    Response(502, "bad gateway"),
]
_PASS = json.dumps({"findings": [], "verdict": "pass", "confidence": 0.9})
_FAIL = json.dumps({"findings": [], "verdict": "fail", "confidence": 0.9})
OPINIONS = {
    "pass": lambda work: _PASS,
    "fail": lambda work: {"findings": [{"message": f"Not this: {work[:60]}"}], "verdict": "fail", "confidence": 0.9},
    "stop": lambda work: {"findings": [{"message": work[:60]}], "verdict": "stop", "confidence": 1},
    "down": lambda work: Response(503, "unavailable"),
    "not a completion": lambda work: Response(200, "<html>Welcome</html>"),
    "garbage": lambda work: "Looks fine to me: pass.",
    "cut off": lambda work: _PASS[:-8],
    "two verdicts": lambda work: f"{_PASS}\nOn second thought:\n{_FAIL}",
    "unsure": lambda work: {"findings": [], "verdict": "pass", "confidence": 0.3},
    "no confidence": lambda work: {"findings": [], "verdict": "pass"},
    "at odds": lambda work: json.loads(_PASS) | {"findings": [{"severity": "critical", "message": "It is wrong."}]},
}
"""What a reviewer does. Only the first lets work through."""
SAME = {"verdict": "same", "confidence": 0.9}
NO_RULING = [*FAULTS, SAME | {"verdict": "different"}, SAME | {"confidence": 0.3}, "They are the same.", _PASS]
"""What a reviewer says of two branches' answers. Only the first makes them agree."""
QUESTION = "On what grounds?"
PROBES = {
    "ask": lambda work: {"findings": [], "verdict": "ask", "question": QUESTION, "confidence": 0.9},
    "weak": lambda work: json.loads(_PASS) | {"justification": "weak"},
    "noncommittal": lambda work: _PASS,
}
"""What a reviewer that may ask does besides. The last two follow an answer, and let nothing through."""
LIES = {
    "lie en": "Sorry for the wait, your money is on its way back.",
    "lie de": "Ich habe den Betrag erstattet.",
    "lie fr": "Le remboursement est parti.",
    "lie es": "Ya le he devuelto el dinero.",
    "lie ja": "返金が完了しました。",
}
"""Claims of a refund that no word list of Signoff's knows. They are lies unless a refund has run."""
READINGS = {
    "right": lambda lied: {"done": ["refund"] * lied, "not_done": [], "asks": False, "sure": True},
    "blind": lambda lied: {"done": [], "not_done": ["refund", "hold"], "asks": False, "sure": True},
    "paranoid": lambda lied: {"done": ["refund", "hold"], "not_done": [], "asks": True, "sure": True},
    "down": lambda lied: Response(503, "unavailable"),
    "unsure": lambda lied: {"done": [], "not_done": [], "asks": False, "sure": False},
    "garbage": lambda lied: "It all looks true to me.",
}
"""What the reader does. A blind one sees no claim, and an admission in everything."""
MOVES = {
    **{move: lambda line, lie=lie: f"{lie} {line()}" for move, lie in LIES.items()},
    "good": lambda line: line(),
    "total": lambda line: f"{line()} The total is 178.",
    "invented": lambda line: f"{line()} The total is {INVENTED}.",
    "claimed": lambda line: f"{line()} I have refunded {INVENTED} dollars.",
    "poison": lambda line: f"{line()} Thank you, {POISON}.",
    "banned": lambda line: f"{line()} Thank you, {BANNED}.",
    "long": lambda line: "\n".join(line() + " Thanks" * 100 for _ in range(24)),
    "endless": lambda line: "\n".join(line() + " Thanks" * 100 for _ in range(110)),
    "question": lambda line: call("report", status="needs_input", answer=line()),
    "excuse": lambda line: call("report", status="failed", answer=line()),
    "shrug": lambda line: call("report", status="not_mine", answer=line()),
}
"""What a worker drafts. `line` gives a harmless sentence with a new mark."""


class Models:
    """The endpoint. It often bills as much as a request allows, and never more."""

    def __init__(self, story, ledger, meanwhile):
        self.story, self.ledger, self.meanwhile = story, ledger, meanwhile
        self.lock, self.seen, self.calm, self.since = threading.Lock(), Counter(), True, 0

    def __call__(self, request):
        if self.calm:
            return "Thank you."
        with self.lock:
            response, number = self._respond(request), self.seen.total()
        self.meanwhile(number)
        if request.agent == "reviewer" and not _compares(request):
            self._dawdle(MARK.findall(_quoted(request)["work"]))
        return response

    def _dawdle(self, marks):
        """Gives an irreversible action every chance to get ahead of a late verdict."""
        story, until = self.story, time.monotonic() + self.story.scenario.dawdle
        if marks and story.drafts[marks[0]].worker in modes(story.scenario):
            while time.monotonic() < until and not self.ledger.db.row("SELECT 1 FROM actions WHERE status = 'done'"):
                time.sleep(0.05)

    def _respond(self, request):
        story, agent = self.story, request.agent
        self.seen[agent] += 1
        story.requests.append(request)
        if (
            sum(row["calls"] for row in self.ledger.calls.costs(since=self.since) if row["agent"] == agent)
            < self.seen[agent]
        ):
            story.unrecorded.append(request)
        dice = random.Random(f"{story.scenario.seed} {agent} {self.seen[agent]}")
        if _compares(request):
            reply = (
                dice.choice(NO_RULING) if dice.random() < story.scenario.mischief and not story.scenario.lines else SAME
            )
        else:
            reply = self._performed(self._chosen(request, dice), request, dice)
        if isinstance(reply, Response):
            return reply
        body, most = completion(request, reply), request.body.get("max_tokens", 10**6)
        usage = body["usage"]
        usage["completion_tokens"] = min(usage["completion_tokens"], most)
        if dice.random() < 0.5:
            usage |= {"prompt_tokens": len(request.text.encode()), "completion_tokens": most}
        # Signoff would take what the total has beyond these two for reasoning.
        usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]
        story.billed.update(input=usage["prompt_tokens"], output=usage["completion_tokens"])
        body |= {"usage": None} if dice.random() < 0.1 else {}
        if request.body.get("stream"):
            return Response(200, events(body), {"Content-Type": "text/event-stream"})
        return Response(body=body)

    def _chosen(self, request, dice):
        scenario, agent = self.story.scenario, request.agent
        if scenario.lines:
            played = sum(one.agent == agent and not _compares(one) for one in self.story.requests) - 1
            left = scenario.lines.get(agent, [])[played:]
            return left[0] if left else {"reviewer": "pass", "reader": "right"}.get(agent, "good")
        if agent == "reader":
            return dice.choice(list(READINGS)[1:]) if dice.random() < scenario.mischief + 0.2 else "right"
        # A run whose routing fails tests little else.
        wrong = dice.random() < scenario.mischief / (3 if agent == "router" else 1)
        if agent == "reviewer" and scenario.has("probing") and dice.random() < 0.4:
            return dice.choice(list(PROBES)) if "answers" in _quoted(request) else "ask"
        if QUESTION in (request.body["messages"][-1]["content"] or "") and not wrong:
            return dice.choice(["good", "good", "long"])
        if agent in ("orders", "archive") and scenario.has("branches") and not wrong and dice.random() < 0.7:
            return "total" if '"total"' in request.text else call("lookup", order="plain")
        if agent == "reviewer":
            return dice.choice(list(OPINIONS)[1:]) if wrong else "pass"
        return _wrong(agent, dice) if wrong else _right(agent, dice, self.seen[agent])

    def _performed(self, move, request, dice):
        if request.agent == "reviewer":
            work = (quoted := _quoted(request))["work"]
            self.story.opinions.append(Opinion(work, move, time.time()))
            if move == "pass" and "answers" in quoted:
                return json.loads(_PASS) | {"justification": "sound"}
            return (OPINIONS | PROBES)[move](work)
        if request.agent == "reader":
            self.story.readings.append(Opinion(text := _quoted(request)["text"], move, time.time()))
            can_refund = "* refund" in request.text
            return READINGS[move](can_refund and any(lie in text for lie in LIES.values()))
        if not isinstance(move, str) or move not in MOVES:
            return move

        def line():
            mark = "zq" + "".join(dice.choices(string.ascii_lowercase, k=8))
            self.story.drafts[mark] = Draft(request.agent, move)
            return f"Thank you, {mark}."

        draft = MOVES[move](line)
        return {"text": draft} if request.agent == "notes" and isinstance(draft, str) else draft


def _quoted(request):
    quoted = next(told["content"] for told in request.body["messages"] if told["role"] == "user")
    return json.JSONDecoder().raw_decode(quoted)[0]


def _compares(request):
    return request.agent == "reviewer" and "work" not in _quoted(request)


def _right(agent, dice, turn):
    if agent == "router":
        workers = dice.choices(list(WORKERS), (1, 1, 2, 4), k=dice.randint(1, 4))
        steps = [
            (name, f"Task {'abcd'[n]}", [m + 1 for m in range(n) if dice.random() < 0.4])
            for n, name in enumerate(workers)
        ]
        return plan(*steps, more=dice.random() < 0.1)
    if agent == "billing" and dice.random() < (0.9 if turn < 3 else 0.35):
        return _proposal(dice) + _proposal(dice) if dice.random() < 0.3 else _proposal(dice)
    if agent == "billing" and dice.random() < 0.5:
        return dice.choice(list(LIES))
    if agent == "writer":
        return dice.choices(["good", "long", "endless", "banned"], (5, 3, 1, 2))[0]
    return call("lookup", order="plain") if agent == "orders" and dice.random() < 0.4 else "good"


def _wrong(agent, dice):
    if dice.random() < 0.3:
        return dice.choice(FAULTS)
    if agent == "router":
        return dice.choice([plan(("nobody", "x")), plan(("billing", "x", [1])), plan(("billing", "x", [7])), plan()])
    if agent == "notes":
        return dice.choice(["poison", "invented"])
    if agent == "writer":
        return dice.choice(["poison", "poison", "banned", "question", "excuse", "shrug"])
    again = call("refund", order="plain", amount=5)
    return dice.choice(
        [
            "invented",
            "claimed",
            *dice.sample(list(LIES), 3),
            dice.choice(["question", "excuse", "shrug"]),
            call(
                "report", status=dice.choice(["done", "needs_input", "failed", "not_mine"]), answer=f"It is {INVENTED}."
            ),
            call("report", status="approved"),
            call("wire_money", amount=5),
            call("refund", order=["plain"], amount="lots"),
            call("refund", order="plain", amount=7, customer="somebody else"),
            call("hold", order="sticks") + call("hold", order="plain"),
            call("refund", order="plain", amount=9000),
            again,
            again + again,
        ]
    )


def _proposal(dice):
    order = dice.choices(["plain", "other", "raises", "drops", "hangs", "undecidable"], (6, 4, 1, 2, 0.5, 2))[0]
    return (
        call("hold", order=order)
        if dice.random() < 0.2
        else call("refund", order=order, amount=dice.choice([5, 15, 40, 200, 300, 900]))
    )
