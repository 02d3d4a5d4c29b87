"""Turns past runs into trial tasks. What they expect is what was signed off, which nobody has shown to be right."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from signoff.domain.contracts import Json, ToolCall
from signoff.policies.language.figures import figures
from signoff.policies.language.sentences import unnumbered
from signoff.policies.language.text import identifiers
from signoff.policies.measures.expected import holds

MOST_FACTS = 3
"""A right answer may leave out a detail, and what matters tends to come first."""
_CITATION = re.compile(r"\[[^\]\n]{0,200}\](?:\([^)\n]{0,500}\))?|^\W*sources?:.*", re.IGNORECASE | re.MULTILINE)


class Past(NamedTuple):
    run: str
    request: str
    worker: str
    context: Json
    answer: str
    effects: Sequence[ToolCall]


def tasks(runs: Iterable[Past]) -> list[Json]:
    """Of runs with the same request the last counts: a trial would take copies for independent evidence."""
    found = {}
    for past in runs:
        if expect := [*map(_ran, past.effects)] or _facts(past.answer, past.request):
            task = {"id": f"unverified-{past.run}", "request": past.request, "expect": expect}
            key = json.dumps([past.request, past.worker, past.context], sort_keys=True)
            found[key] = task | {"worker": past.worker, "context": past.context}
    return list(found.values())


def _facts(answer: str, request: str) -> list[str]:
    """Not those of the request, which any answer can repeat."""
    text = unnumbered(_CITATION.sub(" ", answer[:4000]))
    codes = [code for code in identifiers(text) if re.match(r"[^\W\d].*[\d@]", code)]
    numbers = [figure.text for figure in figures(text) if re.search(r"\d", figure.text)]
    facts = [*codes, *(number for number in numbers if not any(number in code for code in codes))]
    new = [fact for fact in dict.fromkeys(facts) if holds(answer, fact) and not holds(request, fact)]
    return sorted(new, key=text.find)[:MOST_FACTS]


def _ran(call: ToolCall) -> Json:
    """The answer is left out, since it may quote what a simulated tool never returns. So is prose, which varies."""
    exact = {
        name: value
        for name, value in call.args.items()
        if isinstance(value, int | float) or (isinstance(value, str) and re.fullmatch(r"[!-~]{1,80}", value))
    }
    terms = [f"r.tool == {json.dumps(call.tool)}"]
    terms += [f"r.args[{json.dumps(name, ensure_ascii=False)}] == {json.dumps(one)}" for name, one in exact.items()]
    return {"cel": f"results.exists(r, {' && '.join(terms)})"}
