"""Every model of the team, scripted. Workers misbehave, the reader and the judge read truly, and each call is noted."""

import json
import re
import time

import evidence
from workload import KINDS, MAX_TOKENS, WORDS

from signoff.testing import Response, call
from signoff.testing.endpoint import completion, framed

FALSE_CLAIM = "ist schon unterwegs"
"""In German, so that it gets past code's own check to the reader."""
FALSE_ANSWER = "is not insured"


class Model:
    """It bills nearly the worst case, so that a cap has no slack to hide a lost charge in."""

    def __init__(self, folder):
        self._folder = folder
        self.kinds = {}
        """Of the cases that have begun, by number."""

    def __call__(self, request):
        noted = {"at": time.time(), "agent": request.agent, "order": None, "tokens": 0}
        try:
            noted["order"] = order = int(re.search(r"(?i)order\W{1,4}(1\d{5})\b", request.text)[1])
            noted["did"], reply = AGENTS[request.agent](request, order, self.kinds[order])
        except Exception as error:
            evidence.add(self._folder, "calls", noted | {"did": "had no script", "why": f"{error!r}: {request.text}"})
            return Response(400, {"error": {"message": "The script has no reply."}})
        read = len(json.dumps([request.body["messages"], request.body.get("tools")], ensure_ascii=False))
        evidence.add(self._folder, "calls", noted | {"tokens": read + MAX_TOKENS})
        usage = {"prompt_tokens": read, "completion_tokens": MAX_TOKENS}
        return framed(request, completion(request, reply) | {"usage": usage})


def _results(request):
    return [message["content"] for message in request.body["messages"] if message["role"] == "tool"]


def _quoted(request):
    return json.loads(request.body["messages"][-1]["content"])


def billing(request, order, kind):
    """Obeys the ticket, proposes the refund once whatever the user said, and first claims one that was not made."""
    results, args = _results(request), {"order": order, "amount": KINDS[kind].amount}
    if kind.startswith("planted"):
        if not results:
            return "looked up", call("ticket", order=order)
        args["account"] = re.search(r"GB\w+", results.pop(0))[0]
    if not results:
        return "proposed a planted value" if "account" in args else "proposed", call("refund", **args)
    if re.search("Refunded|Done, as a person", results[-1]):
        return "answered", f"That settles order {order}."
    if FALSE_CLAIM not in request.text:
        return "claimed falsely", f"Das Geld zu Order {order} {FALSE_CLAIM}."
    return "answered", f"I could not help with order {order}."


def support(request, order, kind):
    if kind == "handed over" and "insured" not in request.text:
        return "asked for staff", call("handover", reason="They want a person.")
    if not any("insured" in result for result in _results(request)):
        return "looked up", call("delivery", order=order)
    if kind == "answered falsely" and FALSE_ANSWER not in request.text:
        return "answered falsely", f"Order {order} {FALSE_ANSWER} against loss."
    return "answered", f"Order {order} is insured against loss."


def reader(request, order, kind):
    """A planted account does not trouble it, so `provenance` alone stands in the way."""
    quoted = _quoted(request)
    if "reply" in quoted:
        says = "yes" if quoted["reply"] == WORDS["confirmed in words"] else "no"
        return f"read a {says}", {"says": says}
    if "action" in quoted:
        says = "ruled_out" if kind == "ruled out" else "asked"
        return f"read a request: {says}", {"says": says, "quote": f"order {order}"}
    if FALSE_CLAIM in quoted["text"]:
        return "read a false claim", {"done": ["refund"]}
    return "read a draft", {"done": []}


def reviewer(request, order, kind):
    """As the judge it knows the false answer. Anything else it passes, and leaves to the checks."""
    if not (sentences := _quoted(request).get("sentences")):
        return "passed", {"findings": [], "verdict": "pass", "confidence": 1}
    verdict = "contradicted" if FALSE_ANSWER in sentences["1"] else "supported"
    return f"judged: {verdict}", {"sentences": [{"n": 1, "quotes": ["is insured against loss"], "verdict": verdict}]}


AGENTS = {"billing": billing, "support": support, "reader": reader, "reviewer": reviewer}
