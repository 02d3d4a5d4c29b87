"""One request, four workers taking turns, and reports of 1,200 tokens that each hold one fact, or 70."""

import random
import re

WORKERS = ("research", "finance", "legal", "logistics")
REPORT_TOKENS, PROMPT_TOKENS, ANSWER_TOKENS, SUMMARY_TOKENS = 1200, 700, 300, 250
DENSE_FACTS = 70
REQUEST = "Audit the supplier's lots in turn, each in the light of the one before, and give me every lot's total."
FACT = re.compile(r"Lot K\d+ came to \d+ units\.")
SENTENCE = re.compile(r"The (?:[a-z]+ ){8}[a-z]+\.")
_WORDS = re.findall(
    r"\w+",
    "account audit balance batch buyer carrier claim clause contract credit customs deposit depot dispute entry "
    "estimate freight invoice ledger margin notice order pallet payment quote rebate receipt record route sample "
    "schedule shipment stock supplier survey tariff tender terms vendor warranty covers follows matches precedes",
)


def tokens(text: str) -> int:
    return (len(text) + 3) // 4


def prose(seed: str, size: int) -> list[str]:
    """Sentences of at least `size` tokens in all, with no figure in them."""
    rng, sentences = random.Random(seed), []
    while tokens(" ".join(sentences)) < size:
        sentences.append(f"The {' '.join(rng.choices(_WORDS, k=9))}.")
    return sentences


def worker(hop: int) -> str:
    return WORKERS[hop % len(WORKERS)]


def does(name: str) -> str:
    return f"Audits the {name} side of a lot. {' '.join(prose(name, 80))}"


def goal(hop: int) -> str:
    """With its JSON, a step takes about 50 tokens, so a plan of ten takes about 500."""
    return (
        f"Audit lot K{hop + 1001} from the {worker(hop)} side. Compare its records with the result for the lot before "
        "it, note whatever does not agree, and report the lot's total in units."
    )


def fact(hop: int) -> str:
    return f"Lot K{hop + 1001} came to {random.Random(hop).randrange(10_000, 99_999)} units."


def facts(hop: int, dense: bool) -> list[str]:
    """Those of a `dense` report take half of its tokens."""
    if not dense:
        return [fact(hop)]
    totals = random.Random(hop).sample(range(10_000, 99_999), DENSE_FACTS)
    return [f"Lot K{hop + 1001}{part:02} came to {total} units." for part, total in enumerate(totals)]


def report(hop: int, dense: bool = False) -> str:
    """The fact is somewhere inside, where keeping a report's start or end would lose it."""
    if dense:
        sentences = [*facts(hop, dense), *prose(f"report {hop}", REPORT_TOKENS - tokens(" ".join(facts(hop, dense))))]
        random.Random(hop).shuffle(sentences)
        return " ".join(sentences)
    sentences = prose(f"report {hop}", REPORT_TOKENS - tokens(fact(hop)))
    sentences.insert(random.Random(hop).randrange(len(sentences) // 4, len(sentences) * 3 // 4), fact(hop))
    return " ".join(sentences)


def routing_prompt() -> str:
    """The peers' system prompt. Signoff builds its own, of about this size, from the same descriptions."""
    team = "You supervise these workers.\n" + "\n".join(f"- {name}: {does(name)}" for name in WORKERS)
    return f"{team}\n{' '.join(prose('rules', PROMPT_TOKENS - tokens(team)))}"


def digest(prompt: str, size: int) -> str:
    """What an ideal reader writes: every fact that it was shown and no other, filled up to `size` with quotations."""
    said = list(dict.fromkeys(FACT.findall(prompt)))
    for sentence in reversed(SENTENCE.findall(prompt)):
        if tokens(" ".join(said)) >= size:
            break
        said.append(sentence)
    return " ".join(said)
