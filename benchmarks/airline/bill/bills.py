"""What one system's calls come to."""

from collections.abc import Collection
from dataclasses import dataclass

from desks import ALONE, DESKS
from endpoint import Call

from signoff.models import prices
from signoff.team.schema import Model

WORKERS = {*ALONE, *DESKS}
SUPERVISION = {"router", "supervisor", "reader", "reviewer", "summarizer"}


@dataclass(frozen=True)
class Bill:
    name: str
    model: str
    """Every call has this model's price."""
    conversations: int
    turns: list[list[Call]]
    """For each of the customers' recorded messages, the calls that were made before the next."""

    def calls(self, agents: Collection[str] = WORKERS | SUPERVISION) -> list[Call]:
        return [call for turn in self.turns for call in turn if call.agent in agents]

    def usd(self, agents: Collection[str] = WORKERS | SUPERVISION, *, cached: bool, as_named: bool = False) -> float:
        """For a thousand conversations. `as_named` prices each call by the model that it asked for."""
        each = (
            prices.usd(
                Model(model=call.model if as_named else self.model), call.input, call.cached * cached, call.output
            )
            for call in self.calls(agents)
        )
        return sum(each) * 1000 / self.conversations

    def share(self, agents: Collection[str], **how: bool) -> float:
        return self.usd(agents, **how) / self.usd(**how)
