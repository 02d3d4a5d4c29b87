"""Who takes how much of a run's cost."""

from collections import defaultdict
from collections.abc import Sequence

from signoff.domain.records import Cost
from signoff.team.schema import SUPERVISORS, Team


def alerts(costs: Sequence[Cost], team: Team) -> list[str]:
    limits, supervisors = team.alerts, (*SUPERVISORS, team.reader)
    spent: dict[str, float] = defaultdict(float)
    for row in costs:
        if row["usd"] is None:
            return []  # a share of an unknown total is unknown
        spent[row["agent"]] += row["usd"]
    total = sum(spent.values())
    if not total or total < limits.from_usd:
        return []
    shares = [(agent, usd, limits.agent_share) for agent, usd in spent.items()]
    shares.append(("Supervision", sum(spent.get(agent, 0) for agent in supervisors), limits.supervision_share))
    return [
        f"{who} took {usd / total:.0%} of this run's ${total:.4f}, and the alert is set at {most:.0%}."
        for who, usd, most in shares
        if most is not None and usd / total > most
    ]
