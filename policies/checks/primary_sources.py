"""The `primary_sources` check: where the stakes are high, a secondary source is not enough."""

import re
from collections.abc import Iterator

from signoff.domain.contracts import Report
from signoff.policies.checks.protocol import BuiltIn, Case
from signoff.policies.language.figures import figures
from signoff.policies.language.index import indexed
from signoff.policies.language.sentences import content, is_statement, sentences, words
from signoff.policies.language.text import clip

_OWNED_UP = re.compile(r"\bun(?:confirmed|verified)\b|(?:not|n't) (?:been |be )?(?:confirm|verif)", re.IGNORECASE)


class PrimarySources(BuiltIn):
    """Finds a claim that rests only on a tool with `rank: secondary`."""

    place = 50
    on = "listed or consequential"
    allows = True
    advice = "tell it to cite primary sources, and see that it has some"

    def on_answer(self, report: Report, case: Case) -> Iterator[str]:
        secondary = [(source.ref, indexed(source.text)) for source in case.sources if source.rank == "secondary"]
        if not secondary:
            return
        # A report only repeats the sources behind it.
        primary = [indexed(one.text) for one in case.sources if one.rank == "primary" and one.kind != "report"]
        for sentence in sentences(report.answer):
            found = words(sentence)
            if not is_statement(sentence, found) or _OWNED_UP.search(sentence):
                continue
            stems = content(found)
            unconfirmed = stems.difference(*(source.stems for source in primary))
            exact = [one for one in figures(sentence) if one.kind != "word" and not any(s.states(one) for s in primary)]
            for ref, source in secondary:
                if any(map(source.states, exact)) or len(unconfirmed & source.stems) >= max(2, len(stems) / 2):
                    yield (
                        f'"{clip(sentence, 40)}" rests only on {ref}, a secondary source. '
                        "Find it in a primary source, leave it out, or say in that sentence that it is unconfirmed."
                    )
                    break


check = PrimarySources()
