"""The `grounded` check: what an answer states must come from its sources."""

from signoff.domain.contracts import Report
from signoff.policies.checks.protocol import BuiltIn, Case
from signoff.policies.grounding.assessment import assess

_MEND = "Use only what the sources say, or say that you could not find it."


class Grounded(BuiltIn):
    """Finds a number, date, quotation or statement with no source."""

    place = 10
    on = "listed"
    most = 4
    vouches = True
    advice = "tell it to state only what its tools return, and see that they can find what is asked"

    def on_answer(self, report: Report, case: Case) -> list[str]:
        found = assess(report.answer, case.sources, empty_handed=not any(told.sources for told in case.own))
        faults = dict.fromkeys(fault for sentence in found.sentences for fault in sentence.faults)
        return [f"{fault} {_MEND}" for fault in faults][: self.most]


check = Grounded()
