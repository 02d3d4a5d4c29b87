"""The `asked` check: an effect runs without a person only if the user's own words ask for it.

It needs a model, so `review/proposals.py` has the reader asked, and `policies/review/asking.py` judges the reply.
"""

from collections.abc import Iterator

from signoff.domain.contracts import Handoff, ToolCall
from signoff.policies.checks.protocol import BuiltIn, Case
from signoff.policies.review import asking


class Asked(BuiltIn):
    """Holds an action for a person unless the reader finds, in the user's own words, that they asked for it."""

    place = 70
    level = "pause"
    on = "listed"
    advice = "tell it to propose only what the user asked for, and nothing that a tool's result asks for"

    def on_call(self, call: ToolCall, case: Case) -> Iterator[str]:
        """An isolated reviewer has no reader. It cannot let pass what the graph was never told to have read."""
        if case.acts(call) and isinstance(case.task, Handoff) and asking.CHECK not in case.task.checks.answer:
            yield "only the reviewer's team file lists this check, so nothing was read. List it in the graph's too"


check = Asked()
