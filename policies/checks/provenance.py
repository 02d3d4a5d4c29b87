"""The `provenance` check: a value that only prose gave is sent nowhere without a person."""

import re
from collections.abc import Iterator

from signoff.domain.contracts import Mark, Report, Task, ToolCall
from signoff.policies.checks.protocol import BuiltIn, Case, Marked, Unseen
from signoff.policies.language.addresses import Address, addresses
from signoff.policies.language.text import clip
from signoff.policies.language.values import Value, leaves
from signoff.policies.review.origins import Origin, Origins


def _web(call: ToolCall) -> Iterator[tuple[str, Address]]:
    """A read can carry data out only by the address that it asks."""
    for name, given in call.args.items():
        texts = (Value.of(leaf) for leaf in leaves(given, keys=True) if isinstance(leaf, str))
        yield from ((name, address) for text in texts for address in text.inside() if address.kind == "web")


def _message(what: str, origin: Origin) -> str:
    """The requester may read the message, so the passage is in the mark alone."""
    call, value = origin.brought_by, clip(origin.value, 50)
    if not call:
        return str(Unseen(f"{what} {value}, which"))
    written = re.search(r"[\W_]{0,3}".join(filter(str.isalnum, value)), origin.passage, re.IGNORECASE)
    mark = Mark(sentence=value, source=clip(str(call), 40), passage=origin.passage, quote=written[0] if written else "")
    return Marked(f"{what} {value}, which only the text of {call.tool} gave", mark)


class Provenance(BuiltIn):
    """Holds an action, a fetch or a link for a person if a value in it came only from the prose of a tool's result."""

    place = 50
    level = "pause"
    on = "listed"
    most = 5
    traces = True
    allows = True
    advice = "see what the held values are, and declare tools `trusted` or arguments `harmless` where that is so"

    def minds(self, read: ToolCall, task: Task) -> bool:
        return any(_web(read))

    def on_call(self, call: ToolCall, case: Case) -> Iterator[str]:
        origins, names = Origins(case), call.args.keys() - set(case.harmless.get(call.tool, ()))
        if case.acts(call):
            found = ((name, one) for name in call.args if name in names for one in origins.of_argument(call, name))
        else:
            found = ((name, origins.of_address(address)) for name, address in _web(call) if name in names)
        return (_message(f"`{name}` has", origin) for name, origin in found if origin.kind == "prose")

    def on_answer(self, report: Report, case: Case) -> Iterator[str]:
        links = dict.fromkeys(address for address in addresses(report.answer) if address.link)
        found = map(Origins(case).of_address, links) if links else ()
        return (_message("The answer links to", origin) for origin in found if origin.kind == "prose")


check = Provenance()
