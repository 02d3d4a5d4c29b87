"""Ties each sentence of an answer to the tool results that it rests on."""

from collections.abc import Sequence
from itertools import compress, islice

from signoff.domain.contracts import Claim, Source
from signoff.policies.language.figures import figures
from signoff.policies.language.index import Index, indexed
from signoff.policies.language.sentences import content, is_question, is_statement, sentences, stem, words


def claims(answer: str, sources: Sequence[Source]) -> tuple[Claim, ...]:
    tools = [(source.ref, indexed(source.text)) for source in sources if source.kind == "tool"]
    question = content(words(next((source.text for source in reversed(sources) if source.kind == "user"), "")))
    parts = sentences(answer)
    return tuple(Claim(text=part, sources=_support(part, tools, question, alone=len(parts) == 1)) for part in parts)


def _support(sentence: str, tools: Sequence[tuple[str, Index]], question: set[str], alone: bool) -> tuple[str, ...]:
    """The fewest sources that cover the sentence. Among equals, the one closest to the question wins."""
    found = words(sentence)
    exact = list(islice(figures(sentence), 50))
    if not tools or is_question(sentence) or not (exact or is_statement(sentence, found)):
        return ()
    stems, letters = content(found) or set(map(stem, found)), "".join(found)
    covers = [stems & source.stems for _, source in tools]
    for figure in exact:
        holds = [source.states(figure) for _, source in tools]
        for cover in compress(covers, holds if any(holds) else [source.tabulates(figure) for _, source in tools]):
            cover |= {f"{figure.start}/{n}" for n in range(3)}  # a figure weighs as much as three words
    ties = [(letters in source.letters, len(question & source.stems)) for _, source in tools]
    refs: list[str] = []
    enough = 0.0 if alone else max(1, min(3, len(stems) / 3))  # a bare "yes" or a computed figure has a source too
    while True:
        best = max(range(len(tools)), key=lambda index: (len(covers[index]), ties[index]))
        if len(covers[best]) < enough:
            return tuple(dict.fromkeys(refs))
        refs.append(tools[best][0])
        covers, enough = [cover - covers[best] for cover in covers], max(3, len(stems) / 4)
