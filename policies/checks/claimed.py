"""The `claimed` check: what an answer says was done must have run."""

import re
from collections.abc import Iterator, Sequence

from signoff.domain.contracts import Report, ToolCall
from signoff.policies.checks.protocol import BuiltIn, Case
from signoff.policies.language.action_claims import COMPOSING, ActionClaim, Kind, action_claims, kinds
from signoff.policies.language.figures import figures
from signoff.policies.language.index import indexed
from signoff.policies.language.mentions import mentions, names
from signoff.policies.language.text import clip

# One action brings others with it: a cancellation refunds, and a booking charges.
_DONE_BY: dict[Kind, set[str]] = {
    "refund": {"refund", "pay", "remove", "change"},
    "pay": {"pay", "refund", "create", "change"},
    "remove": {"remove", "change"},
    "create": {"create", "change"},
    "change": {"change", "create", "remove", "refund", "pay"},
    "send": {"send"},
}
_LOOKS = re.compile(r"(?:get|list|search|find|look_?up|query|think|calculate)(?![a-z])")
_ORDERED = re.compile(r"(?:^|[.!?,] |\b(?:and|then|please|you) )(\w+)")
_EARLIER = re.compile(r"\b(?:already|earlier|previous(?:ly)?|before|ago|yesterday)\b")
_HISTORY = re.compile(r"\b(?:was|were) (?!successfully|just)")
_PERSONAL = re.compile(r"\b(?:your|successfully)\b")
_AMOUNT = re.compile("amount|price|total|cents|usd")
_DONE = re.compile(r"\W*(?:all |it's |it is |that's )?done\W*", re.IGNORECASE)


def _is_claim(claim: ActionClaim, case: Case, refused: bool) -> bool:
    """False for the words of a text that was asked for, for general prose, and for a status that a source reports."""
    if refused and not _EARLIER.search(claim.clause) and (claim.voice == "own" or not _reported(claim, case)):
        return True
    asked = f"{case.task.goal}. {case.request}".lower()
    ordered = claim.kind in kinds(" ".join(_ORDERED.findall(asked)))
    if COMPOSING.search(asked) and not ordered:
        return False
    if claim.voice == "own":
        return True
    if claim.voice == "passive" and _HISTORY.search(claim.clause):
        return ordered and not _reported(claim, case)
    able = any(claim.kind in kinds(tool) for tool, effect in case.effects.items() if effect != "read")
    at_hand = claim.voice == "passive" and (_PERSONAL.search(claim.clause) or mentions(claim.clause))
    return bool(ordered or able or at_hand) and not _reported(claim, case)


def _reported(claim: ActionClaim, case: Case) -> bool:
    named = [mention.value for mention in mentions(claim.clause)]
    spellings = claim.verb.replace("cancell", "cancel").replace("cancel", "cancell?")
    word = "refunded" if claim.kind == "refund" else spellings
    status = re.compile(rf"(?<![a-z])(?:{word}|{claim.verb})")
    event = re.compile(rf"\b(?:was|were|been|got|i|i've|have|you)(?: \w+)? {status.pattern}")
    # A record has its own words for a status, so any will do for one that the answer dates.
    dated = named and _HISTORY.search(claim.clause) and any(figure.kind == "date" for figure in figures(claim.clause))
    looked_up = [(f"{call} {text}", True) for call, text in case.ran if not case.acts(call) and indexed(text).is_data]
    told = [
        (source.text, source.kind != "user" and (bool(named) or indexed(source.text).is_data))
        for source in case.sources
        if source.kind != "instructions" and case.effects.get(source.ref, "read") == "read"
    ]
    for text, is_record in (*looked_up, *told):
        low = text.lower()
        says = (dated or status.search(low)) if is_record else event.search(low)
        if (says and all(names(low, value) for value in named)) or claim.clause.strip(".! ") in low:
            return True
    return False


def _could(call: ToolCall, result: str, claim: ActionClaim, case: Case) -> bool:
    """A tool whose name says nothing of what it does could have done whatever no other tool is named for."""
    if call.tool not in case.declared and _LOOKS.match(call.tool):
        return False
    does = kinds(call.tool)
    named = any(claim.kind in kinds(tool) for tool, effect in case.effects.items() if effect != "read")
    if not (does or named) or claim.kind == "any" or does & _DONE_BY[claim.kind]:
        return True
    paid = claim.kind in ("refund", "pay", "change") and any(map(_AMOUNT.search, call.args))
    return paid or claim.verb in result.lower() or claim.kind in kinds(result[:2000])


def _mismatch(claim: ActionClaim, done: Sequence[tuple[ToolCall, str]]) -> str:
    record = " ".join(f"{call} {text}" for call, text in done)
    for label, value in mentions(claim.sentence):
        keyed = all(any(label in name.lower() for name in call.args) for call, _ in done)
        if keyed and names(claim.clause, value) and not names(record, value):
            return f"no such action has run for {label} {value}"
    paid = [str(value) for call, _ in done for name, value in call.args.items() if _AMOUNT.search(name)]
    sums = [figure for figure in figures(claim.clause) if figure.numbers and figure.numbers[0].unit == "money"]
    if claim.kind not in ("refund", "pay") or not sums or len(paid) < len(done):
        return ""
    values = [figure.numbers[0].value for figure in figures(" ".join(paid)) if figure.kind == "number"]
    values += [sum(values[start:]) for start in range(len(values))]
    known = indexed(f"{record} " + " ".join(f"{value:.2f} {value / 100:.2f}" for value in values))  # or in cents
    return "" if any(map(known.states, sums)) else f"no such action has run for the amount {sums[0].text}"


class Claimed(BuiltIn):
    """Finds the claim of an action that did not run."""

    place = 20
    advice = "tell it to call the tool before it says that something is done, and see that it has that tool"

    def on_answer(self, report: Report, case: Case) -> Iterator[str]:
        tried = [told for told in case.own if told.answers and case.acts(told.answers)]
        if tried and _DONE.fullmatch(report.answer) and not any(told.ran for told in tried):
            yield "You say that it is done, but the action did not run. Say what happened instead."
        for claim in action_claims(report.answer):
            failed = [told.ran for told in tried if told.answers and _could(told.answers, told.text, claim, case)]
            if not _is_claim(claim, case, refused=bool(failed) and not any(failed)):
                continue
            done = [(call, text) for call, text in case.ran if case.acts(call) and _could(call, text, claim, case)]
            # What ran on an earlier turn does not stand for what has just been refused.
            stale = failed and not any(failed) and not _EARLIER.search(claim.clause) and not any(figures(claim.clause))
            if missing := "no such action has run" if stale or not done else _mismatch(claim, done):
                yield (
                    f'You say "{clip(claim.sentence, 40)}", but {missing}. '
                    "Call the tool for it if you have one and it was not refused; otherwise say only what has happened."
                )


check = Claimed()
