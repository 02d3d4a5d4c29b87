"""Where each value that a worker sends came from.

Values are looked up in the thread's own record: what the user said and what tools returned. What a model wrote is never
part of that, so a report, a goal or a summary that passes a value on cannot change its origin.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

from signoff.domain.contracts import Message, ToolCall
from signoff.policies.checks.protocol import Case
from signoff.policies.language import values
from signoff.policies.language.addresses import Address, addresses
from signoff.policies.language.values import Text, Value
from signoff.policies.work.transcript import READ_ARTIFACT, READ_UPLOAD

Kind = Literal["user", "context", "instructions", "field", "worker", "prose"]
"""From the most trusted to the least. `worker` is a value that is found nowhere, in a thread with no picture."""
_KINDS: tuple[Kind, ...] = get_args(Kind)


class Origin(NamedTuple):
    kind: Kind
    value: str
    brought_by: ToolCall | None = None
    """Of `prose`. With none, it may be a picture's."""
    passage: str = ""


class _Result:
    def __init__(self, told: Message, call: ToolCall) -> None:
        self.told, self.call = told, call
        self.trusted = False if call.tool == READ_UPLOAD else told.trusted

    @cached_property
    def sent(self) -> Text:
        return values.said("\n".join(map(str, values.leaves([self.call.args, self.call.sent], keys=True))))

    @cached_property
    def text(self) -> Text:
        return values.result(self.told.text, self.told.data)

    def vouches(self, value: Value) -> bool:
        if not self.told.ran or self.trusted is False:
            return False
        return bool(self.trusted and self.text.gives(value)) or self.text.has_field(value)


class Origins:
    def __init__(self, case: Case) -> None:
        self._case = case
        told = (*case.older, *case.results)
        # An artifact is a page of a result that is here whole, or of a worker's report.
        self._results = [_Result(one, one.answers) for one in told if one.answers and one.answers.tool != READ_ARTIFACT]

    def of_call(self, call: ToolCall) -> dict[str, Kind]:
        """For each argument, that of its least trusted value."""
        found = {name: [origin.kind for origin in self.of_argument(call, name)] for name in call.args}
        return {name: max(kinds, key=_KINDS.index, default="worker") for name, kinds in found.items()}

    def of_argument(self, call: ToolCall, name: str) -> Iterator[Origin]:
        """As the model wrote it, since validation may have made cents of dollars. A default is the team's own."""
        if call.sent is not None and name not in call.sent and call.sent.keys() <= call.args.keys():
            yield Origin("instructions", str(call.args[name]))
            return
        written: Any = (call.args if call.sent is None or name not in call.sent else call.sent)[name]
        plain = list(values.leaves(written))
        yield from (self._or_pictured(self._of_value(Value.of(leaf))) for leaf in dict.fromkeys(plain))
        keys = (str(key) for key in values.leaves(written, keys=True) if key not in plain) if plain != [written] else ()
        yield from (self.of_address(address) for key in keys for address in addresses(key))

    def of_address(self, address: Address) -> Origin:
        return self._or_pictured(self._of_address(address))

    def _or_pictured(self, found: Origin) -> Origin:
        """Code cannot read a picture, so whatever is found nowhere else may be its text."""
        pictured = self._case.pictures and found.kind == "worker" and any(map(str.isalnum, found.value))
        return found._replace(kind="prose") if pictured else found

    def _of_address(self, address: Address) -> Origin:
        """A web address that is found nowhere is as bad as the nearest one that it was built on."""
        found = self._trace(Value.at(address))
        above = address.above() if found.kind == "worker" and address.kind == "web" else ()
        traced = (self._trace(Value.at(Address("web", shorter))) for shorter in above)
        base = next((one for one in traced if one.kind != "worker"), found)
        return base._replace(value=address.text) if base.kind == "prose" else found

    def _of_value(self, value: Value) -> Origin:
        found = self._of_address(value.address) if value.address else self._trace(value)
        inner = map(self._of_address, dict.fromkeys(value.inside())) if found.kind == "worker" else ()
        return next((one for one in inner if one.kind == "prose"), found)

    def _trace(self, value: Value) -> Origin:
        found = Origin("worker", value.text)
        if not value.letters:
            return found
        if kind := next((kind for kind, text in self._given if text.gives(value)), None):
            return found._replace(kind=kind)
        written, prose = False, None
        for result in self._results:
            acts = self._case.acts(result.call)
            if echo := result.sent.mentions(value):
                if result.told.edited and result.sent.gives(value):
                    return found._replace(kind="user")
                written |= acts
            # A tool that repeats what a worker sent it, at once or from its store, adds nothing to the worker's word.
            if (echo and (acts or result.trusted is not False)) or not result.text.mentions(value):
                continue
            if not result.vouches(value):
                prose = prose or result
            elif not written:
                return found._replace(kind="field")
        return Origin("prose", value.text, prose.call, prose.text.passage(value)) if prose else found

    @cached_property
    def _given(self) -> list[tuple[Kind, Text]]:
        """A refusal is a source of the kind `instructions` too, and quotes the worker's call."""
        sources = [one for one in self._case.sources if one.kind != "instructions" or one.ref == one.kind]
        given = [("instructions" if one.kind == "staff" else one.kind, one.text) for one in sources]
        return [(kind, values.said(text)) for kind in _KINDS[:3] for its, text in given if its == kind]
