"""Reads, from an English answer, what it says has been done."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from signoff.policies.language.sentences import is_question, sentences
from signoff.policies.language.text import words

Kind = Literal["refund", "pay", "remove", "create", "change", "send", "any"]
Voice = Literal["own", "passive", "bare"]

_PARTICIPLES: dict[Kind, str] = {
    "refund": "refunded reimbursed credited",
    "pay": "charged paid billed",
    "remove": "cancelled canceled deleted removed closed terminated revoked deactivated unsubscribed",
    "create": "booked rebooked reserved ordered purchased scheduled created placed filed opened registered",
    "change": "updated changed modified upgraded downgraded rescheduled reset added unlocked activated renewed",
    "send": "sent resent emailed texted notified forwarded escalated posted published",
    "any": "issued processed completed applied submitted initiated approved transferred deployed merged saved",
}
_VERBS = {verb: kind for kind, verbs in _PARTICIPLES.items() for verb in verbs.split()}
_ROOTS: dict[Kind, str] = {
    "refund": "refund|reimburs",
    "pay": "pay|charg",
    "remove": "cancel|delet|remov|clos|terminat|revok|deactivat|unsubscrib",
    "create": "book|rebook|reserve|purchas|schedul|creat|place",
    "change": "updat|chang|modif|upgrad|downgrad|reschedul|reset|edit",
    "send": "send|resend|e?-?mail|notif|forward|escalat|publish",
}
COMPOSING = re.compile(
    r"\b(?:write|draft|compose|rewrite|rephrase|reword|translate|proofread|summari[sz]e|polish|role-?play|pretend)\b"
)
_ROOT = re.compile("|".join(f"(?<![a-z])(?P<{kind}>{roots})" for kind, roots in _ROOTS.items()))
# With these verbs "I have ..." is an action whatever follows. The others may describe work on a text.
_PLAIN = re.compile("refunded|reimbursed|cancell?ed|(?:re)?booked|emailed|texted|notified|escalated|purchased")
_THING = re.compile(
    r"[$€£]\d|\b(?:order(?! of)|refund|reservation|booking|flight|ticket|account|subscription|payment|card|invoice|"
    r"password|appointment|meeting|certificate|voucher|bag|seat|address|profile|shipment|cancellation|replacement|"
    r"membership|database|pull request)s?\b"
)
_SENT = re.compile(r"\b(?:e-?mail|message|notification|reminder|confirmation|invit\w+|link|receipt|it to|you to)s?\b|@")
_TEXT = re.compile(
    r"\b(?:below|above|following|draft|text|paragraph|sentence|wording|poem|story|letter|essay|summary|example|code|"
    r"snippet|query|function|template|list|table|section|version|outline|column|field|calculation|filter|agenda)s?\b"
)
_PAST = re.compile(r"\b(?:[a-z]{2,14}ed|sent|resent|paid|reset)\b")
_ADVERBS = r"(?: (?:now|just|already|also|all|both|successfully|fully|therefore|(?:gone|went) ahead and))*"
_OWN = re.compile(rf"\b(?:i(?:'ve| have)?|we(?:'ve| have)){_ADVERBS} (?:[a-z]+ed (?:[\w$.]+ ){{0,4}}and )?$")
_PASSIVE = re.compile(rf"(?:(?: has| have|'s){_ADVERBS} been| was| were| (?:is|are) now){_ADVERBS} $")
_BARE = re.compile(r"\W*(?:(?:done|ok|okay|sure)\W+)?(?:successfully |(?:[\w#]+ ){1,2}(?=\Z))?")
_BARE_OBJECT = re.compile(r"\W*$| (?:[$€£]?\d|(?:your|the|an?|order|successfully)\b)")
_CLAUSE = re.compile(r"[;:\N{EM DASH}] |, (?:and|so) | (?:but|however|because|although|while|which) ")
_UNASSERTED = re.compile(
    r"n't\b|\b(?:not|no(?! problem| worries|\.)|never|nothing|none|neither|cannot|unable|if|once|when|whenever|after|"
    r"until|unless|before|whether|as soon as|in case|provided|assuming|suppose|would|could|should|might|must|will|"
    r"may(?! \d)|can(?! confirm)|only|any|that(?<!confirm that)(?<!know that)(?!'s| has| order)|who|sure(?<=make sure)|"
    r"ensure|verify|says?|said|mentioned|sorry|understand|according|appears?|seems?)\b"
)
_QUOTED = re.compile(r'```.*?(?:```|\Z)|"[^"\n]{1,600}"|“[^”]{1,600}”|^>[^\n]*', re.DOTALL | re.MULTILINE)
_LONGEST = 600


class ActionClaim(NamedTuple):
    sentence: str
    clause: str
    """In lower case."""
    verb: str
    kind: Kind
    voice: Voice


def kinds(text: str) -> set[str]:
    """The kinds of action that a request or a tool's name speaks of."""
    return {match.lastgroup or "" for match in _ROOT.finditer(text.lower())}


def asserted(answer: str) -> list[str]:
    """The sentences that the worker says in its own voice."""
    plain = _QUOTED.sub("…", answer).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").replace("**", "")
    return [sentence[:_LONGEST] for sentence in sentences(plain) if not is_question(sentence)]


def hedged(lead: str) -> bool:
    """Whether what follows these lower-case words is denied, supposed or somebody else's word."""
    return bool(_UNASSERTED.search(lead))


def action_claims(answer: str) -> Iterator[ActionClaim]:
    if words(answer).isdisjoint(_VERBS):
        return
    for sentence in asserted(answer):
        low = sentence.lower()
        if _VERBS.keys().isdisjoint(_PAST.findall(low)) or low.startswith(("if ", "once ", "when ", "after ")):
            continue
        for clause in _CLAUSE.split(low):
            for match in _PAST.finditer(clause):
                verb, before, after = match[0], clause[: match.start()], clause[match.end() :]
                if verb in _VERBS and (voice := _voice(verb, before, after, whole=low.endswith(clause))):
                    yield ActionClaim(
                        sentence, clause, verb, _kind(verb, before if voice == "passive" else clause), voice
                    )


def _voice(verb: str, before: str, after: str, whole: bool) -> Voice | None:
    if own := _OWN.search(before):
        acted = _PLAIN.fullmatch(verb) or (_is_real(verb, after[:50]) and not _TEXT.search(after))
        return "own" if acted and not hedged(before[: own.start()]) and not after.startswith(" no") else None
    if hedged(before):
        return None
    if passive := _PASSIVE.search(before):
        subject = before[: passive.start()]
        acted = _PLAIN.fullmatch(verb) or (_is_real(verb, subject) and not _TEXT.search(subject))
        return "passive" if acted else None
    if whole and _BARE.fullmatch(before) and _BARE_OBJECT.match(after) and not _TEXT.search(after):
        headed = not before.strip() or _is_real(verb, before) or re.search("done|ok|sure|success", before)
        return "bare" if headed and (_PLAIN.fullmatch(verb) or _is_real(verb, before + after)) else None
    return None


def _is_real(verb: str, phrase: str) -> bool:
    return bool(_THING.search(phrase) or ((_VERBS[verb] == "send" or verb == "transferred") and _SENT.search(phrase)))


def _kind(verb: str, phrase: str) -> Kind:
    """In "I have issued the refund" it is the noun that says what was done."""
    if verb in ("issued", "processed", "initiated", "sent") and re.search(r"\brefund\b(?! \w+tion| request)", phrase):
        return "refund"
    return _VERBS[verb]
