"""What the nodes of one team work with."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from signoff.domain.contracts import Effect, Json
from signoff.ledger import Ledger, open_ledger
from signoff.models.gateway import ModelGateway
from signoff.observe import tracing
from signoff.policies.review import consent, rules
from signoff.prompts.phrases import Phrases
from signoff.runs.effects import Executor, Undoer, execute, undo
from signoff.team import loader
from signoff.team.schema import Rule, Team
from signoff.tools.base import Tool


class InForce(NamedTuple):
    rules: list[Rule]
    version: str
    """What a verdict names: the digest of the team file's rules, or with a published set `NAME@NUMBER+DIGEST`."""


@dataclass(frozen=True)
class Services:
    loaded: loader.Loaded
    ledger: Ledger
    gateway: ModelGateway
    execute: Executor = execute
    """Runs a tool. Replace it to run a team with no real effects."""
    undo: Undoer = undo

    @classmethod
    def of(cls, loaded: loader.Loaded, ledger: Ledger) -> "Services":
        services = cls(loaded, ledger, ModelGateway(loaded.team, ledger))
        services.prepare()
        return services

    def prepare(self) -> None:
        tracing.watch(self.ledger, self.team)
        self.in_force()  # so that no run begins without the rules that its team names

    @classmethod
    def open(cls, team: object) -> "Services":
        return cls.of(loader.opened(team), open_ledger())

    @property
    def team(self) -> Team:
        return self.loaded.team

    def in_force(self) -> InForce:
        """Published rules may change at any moment, so one verdict asks once."""
        own, name = self._own_rules, self.team.published_rules
        if not name or not self.team.uses("published_rules"):
            return own
        published = self.ledger.rule_sets.in_force(name)
        return InForce([*own.rules, *rules.of_set(name, published.rules)], f"{published.label}+{own.version}")

    @cached_property
    def _own_rules(self) -> InForce:
        own = rules.of_team(self.team)
        return InForce(own, rules.version(own))

    @property
    def rules(self) -> list[Rule]:
        return self.in_force().rules

    @property
    def policy(self) -> str:
        return self.in_force().version

    def always_confirms(self, tool: str) -> bool:
        return consent.always(self.rules, tool, before_approvers=self.team.consent == "read")

    def phrases(self, context: Json) -> Phrases:
        return self.team.speaking(context.get("language"))

    def effects(self, worker: str) -> dict[str, Effect]:
        return {name: tool.effect for name, tool in self.tools(worker).items()}

    def tools(self, worker: str) -> dict[str, Tool]:
        return self.loaded.tools.get(worker, {})
