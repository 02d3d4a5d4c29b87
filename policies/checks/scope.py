"""The `scope` check: a worker keeps to the identifiers, the exclusions and the write scope that it was handed."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from types import UnionType

from signoff.domain.contracts import TOOL_SCOPE, Report, Task, ToolCall, named_scopes
from signoff.policies.checks.protocol import BuiltIn, Case, Unseen
from signoff.policies.language.addresses import addresses
from signoff.policies.language.mentions import SHORT, mentions, names, shape
from signoff.policies.language.text import clip

_ID_ARGUMENT = re.compile(
    r"(?!new_)(?:(?:\w+_)?(?:id|uuid|sku|iban|email|recipient)|to|order|reservation|booking|ticket|invoice|account"
    r"|customer|user|(?:order|reservation|booking|ticket|invoice|account|flight|tracking)_(?:number|no|code|ref))s?"
)
_ID_VALUE = re.compile(r"(?!\d{4}-\d\d-\d\d)(?=.*\d)#?(?:[\w-]{3,64}|\w\w?)|[\w.+-]{1,64}@[\w.-]{3,100}")
_COUNT_ARGUMENT = re.compile(r"to|(?!\w*(?:id|sku|_number|_no|_code|_ref)s)\w+s")
_PATH_ARGUMENT = re.compile(r"(?:\w+_)?(?:path|file|filename|filepath|file_name)s?")
_READ_FROM = re.compile(r"(?:source|src|from|input|template)_")
_ALL_BUT = re.compile(r"\b(?:other|except|but|besides|apart|outside|only|than|unless)\b", re.IGNORECASE)
_NO_CHANGE = re.compile(r"\b(?:do not|don't|never|no) (?!read|open|look|access|use|touch)", re.IGNORECASE)
_SAYS_SO = re.compile(r"\b(?:instead|closest|nearest|did you mean|rather than|in place of|typo|new)\b", re.IGNORECASE)
_RELATED = re.compile(
    r"\b(?:other|another|similar|duplicates?|related|next|previous|before|after|replace\w*|like|same|which|later"
    r"|earlier|alternatives?|instead|change|not)\b",
    re.IGNORECASE,
)


def in_scope(path: str, scopes: Sequence[str]) -> bool:
    """Whether a folder or a pattern holds the path. `*` stays within a folder and `**` does not. Links are not read."""
    parts = _parts(path)
    return any(_holds(_parts(scope), parts) for scope in named_scopes(scopes))


def _parts(path: str) -> list[str]:
    normal = posixpath.normpath(path.replace("\\", "/"))
    return [] if normal == "." else normal.split("/")


def _holds(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    if parts and (parts[0] in ("", "..", "~") or parts[0].endswith(":")) and pattern[:1] != parts[:1]:
        return False  # No wildcard leads out of the folder.
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_holds(pattern[1:], parts[skip:]) for skip in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _holds(pattern[1:], parts[1:])


def _defaulted(call: ToolCall) -> set[str]:
    """The names that the model left to the tool's defaults, such as a fresh id. None, if it used other names too."""
    if call.sent is None:
        return set()
    written, final = ({name for name, _ in _leaves("", args, object)} for args in (call.sent, call.args))
    return final - written if written <= final else set()


def _identifies(name: str, value: str) -> bool:
    """`tickets=2` and `to=5` are more likely a count than an identifier."""
    count = len(value) <= SHORT and value.isdecimal() and _COUNT_ARGUMENT.fullmatch(name)
    return bool(_ID_ARGUMENT.fullmatch(name) and _ID_VALUE.fullmatch(value) and not count)


def _leaves(name: str, value: object, kinds: type | UnionType = str | int) -> Iterator[tuple[str, str]]:
    """Every plain value, with the snake-case name of the key that holds it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(re.sub("(?<=[a-z])(?=[A-Z])", "_", str(key)).lower(), inner, kinds)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(name, inner, kinds)
    elif isinstance(value, kinds):
        yield name, str(value)


def _touches(call: ToolCall, arguments: Sequence[tuple[str, str]], exclusion: str, goal: str) -> bool:
    if exclusion in (call.tool, TOOL_SCOPE + call.tool):
        return True
    if _ALL_BUT.search(exclusion) and " " in exclusion:  # "any order other than 1042"
        return False
    tokens = [token.strip("`'\"(),;").rstrip(".") for token in exclusion.split()]
    paths = [token for token in tokens if token and (len(tokens) == 1 or re.search(r"/|\w\.\w|\*\.", token))]
    for name, value in arguments:
        if value.casefold() == exclusion.casefold() or (_PATH_ARGUMENT.fullmatch(name) and in_scope(value, paths)):
            return True
        # "The address on order 1042" does not put the goal's own order out of bounds.
        named = _identifies(name, value) and names(exclusion, value.lstrip("#"))
        if named and (not names(goal, value) or len(tokens) <= 2):
            return True
    return False


def _regrouped(value: str, texts: Sequence[str]) -> bool:
    """An account's or a telephone's number is the same however its digits are grouped."""
    keys = {one.key for one in addresses(value) if one.kind == "account" and one.text == value}
    return bool(keys) and any(one.kind == "account" and one.key in keys for text in texts for one in addresses(text))


def _unfounded(name: str, value: str, call: ToolCall, case: Case) -> Iterator[str]:
    goal = case.task.goal
    if names(goal, value) or names(case.edits, value) or any(names(text, value) for _, text in reversed(case.ran)):
        return
    # A refusal quotes the call, which must not vouch for the same call made again.
    sources = [one for one in case.sources if one.kind != "instructions" or one.ref not in case.effects]
    holders = [source for source in sources if names(source.text, value)]
    if any(source.kind in ("tool", "context") for source in holders):
        return
    handled = " ".join([str(call), *(str(done) for done, _ in case.ran if case.acts(done))])
    for label, wanted in mentions(goal):
        together = any(names(source.text, wanted) for source in holders if source.text != case.request)
        if label in name and shape(wanted) == shape(value) and not names(handled, wanted) and not together:
            yield f"Your goal is about {label} {wanted}, but `{name}` is {value}. Use {wanted}, or ask the user."
            return
    said = (case.request, *case.constraints)
    given = [*said, *(one.text for one in sources), *(text for _, text in case.ran)]
    if not holders and not any(names(text, value) for text in said) and not _regrouped(value, given):
        unfounded = f"`{name}` is {value}, which nobody gave you and no tool returned. Look it up, or ask the user."
        yield Unseen(f"`{name}` has {value}, which") if case.pictures else unfounded


class Scope(BuiltIn):
    """Finds an identifier that nobody gave, a step beyond the handoff's bounds, and a silent substitution."""

    place = 40
    allows = True
    advice = "tell it to keep to the identifiers and exclusions that it is handed"

    def minds(self, read: ToolCall, task: Task) -> bool:
        return bool(task.exclusions)

    def on_answer(self, report: Report, case: Case) -> Iterator[str]:
        goal, answer = case.task.goal, report.answer
        wanted = mentions(goal) if report.status == "done" and not report.substituted else []
        if not wanted or any(names(answer, value) for _, value in wanted):
            return
        if _SAYS_SO.search(answer) or _RELATED.search(goal):
            return
        for label, other in mentions(answer):
            if names(case.edits, other):
                continue
            for value in (value for kind, value in wanted if kind == label and shape(value) == shape(other)):
                # A look-up of the goal's own identifier may lead to another: its replacement, or a connecting flight.
                if not any(names(str(call), value) and names(text, other) for call, text in case.ran):
                    yield (
                        f"Your goal is about {label} {value}, but your answer is about {label} {other}. "
                        f"Answer for {value}, or say that you used {other} instead, and why."
                    )
                    return

    def on_call(self, call: ToolCall, case: Case) -> Iterator[str]:
        acts = case.acts(call)
        if not acts and not case.task.exclusions:
            return
        arguments = list(_leaves("", call.args))
        for exclusion in case.task.exclusions:
            if (acts or not _NO_CHANGE.search(exclusion)) and _touches(call, arguments, exclusion, case.task.goal):
                yield f'This call touches what you must leave alone: "{clip(exclusion, 40)}". Do the work without it.'
        scopes, defaulted = case.task.files, _defaulted(call)
        for name, value in arguments if acts else ():
            if scopes and _PATH_ARGUMENT.fullmatch(name) and not _READ_FROM.match(name) and not in_scope(value, scopes):
                yield f"{clip(value, 40)} is outside your write scope. Write only to: {', '.join(scopes)}."
            coined = call.tool.startswith("create_") and name in ("id", f"{call.tool.removeprefix('create_')}_id")
            if _identifies(name, value) and not coined and name not in defaulted:
                yield from _unfounded(name, value.removeprefix("#"), call, case)


check = Scope()
