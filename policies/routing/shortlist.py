"""Which workers a routing model is shown, when a team has more than its prompt has room for."""

from collections import Counter
from collections.abc import Mapping

from signoff.policies.language.text import tokens, words
from signoff.team.schema import Worker

LEAST = 10
"""The fewest tokens that say what a worker does."""


def shortlist(workers: Mapping[str, Worker], wanted: str, budget: int) -> list[str]:
    """All of them if they fit. Else those that share the rarest words with `wanted`, in the team's order."""
    # A name is sent twice: in the list and in the reply's schema.
    cost = {name: tokens(name) * 2 + 3 + LEAST for name in workers}
    if sum(cost.values()) <= budget:
        return list(workers)
    asked = words(wanted)
    shared = {name: words(" ".join([name, one.does, *one.examples[:50]])) & asked for name, one in workers.items()}
    spread = Counter(word for found in shared.values() for word in found)
    kept = set[str]()
    for name in sorted(workers, key=lambda name: -sum(1 / spread[word] for word in shared[name])):
        if (budget := budget - cost[name]) < 0 and kept:
            break
        kept.add(name)
    return [name for name in workers if name in kept]
