"""Who may decide about an action, and what counts as a decision."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

from signoff.domain.contracts import Finding, Json, Level, ToolCall, digest
from signoff.domain.records import OPEN, Action, Caller, Consent, Taken
from signoff.policies.language.figures import figures
from signoff.policies.language.mentions import in_ascii
from signoff.policies.review import cel
from signoff.prompts.phrases import Phrases
from signoff.team.schema import Rule

SAYS: tuple[Taken, ...] = ("yes", "no", "other", "unsure")
SCHEMA: Json = {"type": "object", "properties": {"says": {"enum": list(SAYS)}}, "required": ["says"]}
_BETWEEN = r"(?:[\s,!¡;]|\.(?!\.)|\s[-\u2013\u2014]\s)"
_DETAIL = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|[A-Za-z]*\d(?:[A-Za-z\d]|[.,](?=\d))*|\b[A-Z]{3,}\b")
_JOINED = re.compile(r"\b[^\W_]++(?:_[^\W_]++)+")


def asked(actions: Iterable[Action]) -> list[Action]:
    return [action for action in actions if (action.status, action.level) == ("waiting", "confirm")]


def plain(text: str, say: Phrases, shown: Sequence[str] = ()) -> Literal["yes", "no"] | None:
    """A yes or a no in the catalogue's language or in English, with no other word and no other sign.

    "Cancel it" is no plain no where an action that is `shown` begins with "Cancel".
    """
    said = _folded(text)
    for spoken in (say, Phrases()) if len(said) < 80 else ():
        if _only(spoken("plain_yes"), spoken("polite")).fullmatch(said):
            return "yes"
        if _only(spoken("plain_no"), spoken("polite")).fullmatch(said):
            verbs = {word for action in shown for word in _folded(action).split()[:1]}
            return "no" if verbs.isdisjoint(re.findall(r"\w+", said)) else None
    return None


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").split())


@lru_cache(maxsize=64)
def _only(wanted: str, polite: str) -> re.Pattern[str]:
    listed = (filter(None, map(_folded, words.split(","))) for words in (wanted, polite))
    one, other = ("|".join(map(re.escape, words)) or "(?!)" for words in listed)
    return re.compile(
        rf"{_BETWEEN}*+(?:(?:{other}){_BETWEEN}++)*(?:{one})(?:{_BETWEEN}++(?:{one}|{other}))*{_BETWEEN}*+"
    )


def novel(text: str, shown: str) -> bool:
    """Whether the text has a figure or an identifier, in any script, that `shown` lacks."""
    shown, text = _in_ascii(shown), _in_ascii(text)
    known = {*map(_form, (*_DETAIL.findall(shown), *re.findall("[A-Za-z]+", shown))), *filter(str.isalpha, shown)}
    known |= set(map(_form, _JOINED.findall(shown)))
    details = _DETAIL.findall(text.lower() if text.isupper() else text)  # or a shout would be a row of codes
    details += _JOINED.findall(text)
    details += [char for char in text if char.isnumeric() and not char.isdecimal()]
    spelt = (one for one in figures(text) if one.kind == "word" and one.numbers[0].value > 1)
    return any(_form(one) not in known for one in (*details, *(f"{one.numbers[0].value:f}" for one in spelt)))


def _in_ascii(text: str) -> str:
    return in_ascii(unicodedata.normalize("NFKC", text))


def _form(detail: str) -> str:
    """25, 25.00 and 25,0 are one figure, and so are 1,200 and 1200."""
    if grouped := re.fullmatch(r"(\d{1,3}(?:([.,])\d{3})(?:\2\d{3})*)(?:[.,](\d{1,2}))?", detail):
        detail = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    if decimal := re.fullmatch(r"(\d+)[.,](\d+)", detail):
        detail = f"{decimal[1]}.{decimal[2].rstrip('0')}".rstrip(".")
    return detail.casefold().lstrip("0")


def why_again(heard: Consent, then: Sequence[Action], now: Sequence[Action]) -> str:
    """The phrase for a confirmation that comes back as it was, after a reply that was not taken."""
    if heard.taken in ("yes", "no", "unseen") or {one.digest for one in then} != {one.digest for one in now}:
        return ""
    return "confirm_details" if heard.taken == "new_detail" else "confirm_plainly"


def always(rules: Sequence[Rule], tool: str, *, before_approvers: bool) -> bool:
    """Whether the rules ask the requester about every call of the tool that they do not refuse.

    A pause takes a confirmation's place, unless the requester is asked `before_approvers`.
    """
    own = [rule for rule in rules if rule.at != "answer" and tool in (rule.tool or [tool])]
    confirms = any(rule.then == "confirm" and cel.constant(rule.when) for rule in own)
    return confirms and (before_approvers or all(rule.then != "pause" for rule in own))


def authority(caller: Caller, requester: str, owners: Sequence[str] = ()) -> Level | None:
    """The strictest verdict that this caller may overrule on a run of this requester's."""
    barred = caller.keyed and (caller.name == requester or caller.name not in (owners or [caller.name]))
    if caller.approver and not barred:
        return "pause"
    return "confirm" if caller.name == requester else None


def repeated(call: ToolCall, run: str, earlier: Sequence[Action]) -> Finding | None:
    """Refuses what nobody should be asked about twice. `earlier` are the thread's actions before this one."""
    for action in earlier:
        # A default such as a fresh id makes the arguments of two equal calls differ.
        same_tool = (action.run, action.call.tool) == (run, call.tool)
        resent = same_tool and call.sent is not None and action.call.sent == call.sent
        if action.digest != digest([call.tool, call.args]) and not resent:
            continue
        final = action.level == "pause" and not action.again
        if action.status == "denied" and action.decided_by and (action.run == run or final):
            return Finding(rule="repeated", level="deny", message="a person has already refused this action")
        if action.status in ("waiting", "unknown") and action.level == "pause":
            return Finding(rule="repeated", level="deny", message="this action already waits for a person")
        if action.run != run or action.effect != "irreversible":
            continue
        if action.status == "done":
            return Finding(rule="repeated", level="deny", message="this action has already run for this request")
        if action.status in OPEN:
            return Finding(rule="repeated", level="deny", message="another step of this request is already doing this")
    return None
