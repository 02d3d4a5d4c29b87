"""The `grounded` check: what an answer states must come from its sources.

This is code's part. `review/grounding.py` asks the judge, where the check has one.
"""

from collections.abc import Iterator

from signoff.domain.contracts import Report
from signoff.policies.checks.protocol import BuiltIn, Case, Marked, Unseen
from signoff.policies.grounding import judging
from signoff.policies.grounding.assessment import assess, faultless
from signoff.policies.grounding.passages import Passages
from signoff.policies.language.text import clip


class Grounded(BuiltIn):
    """Finds a number, date, quotation or statement with no source."""

    place = 10
    on = "listed"
    most = 4
    vouches = True
    allows = True
    judged = True
    advice = "tell it to state only what its tools return, and see that they can find what is asked"

    def on_answer(self, report: Report, case: Case) -> Iterator[str]:
        if faultless(report.answer, case.sources, empty_handed=case.empty_handed):
            return
        has_judge = report.status != "progress" and any(terms.judge != "never" for terms in case.terms.values())
        found = assess(report.answer, case.sources, empty_handed=case.empty_handed).sentences
        faulty = [one for one in found if one.faults and (one.sure or not has_judge)][: self.most]
        if not faulty:
            return
        passages, seen = Passages(case.sources, case.request, [one.text for one in faulty]), set[str]()
        for sentence in faulty:
            mark, short = judging.mark(sentence.text, passages), clip(sentence.text, 60)
            if case.pictures:
                yield Unseen(f'Some of "{short}"', mark)
                continue
            for fault in (fault for fault in sentence.faults if fault not in seen):
                where = "" if short[:40] in fault else f' You wrote: "{short}"'
                yield Marked(judging.told(fault + where, mark), mark)
            seen.update(sentence.faults)


check = Grounded()
