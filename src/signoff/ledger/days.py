"""What a team and each of its users have spent in a day. Nothing is counted for a cap that the team has not set."""

import json
import time
from typing import NamedTuple

from signoff.domain.contracts import Json, digest
from signoff.domain.errors import Halted
from signoff.ledger.database import Row, Store
from signoff.team.schema import DayCap

DAY = 86_400
DAY_FULL = "The next model call could pass the day's limit."


class DayFull(Halted):
    def __init__(self, key: str, cap: float, *, may_ease: bool) -> None:
        super().__init__(f"{DAY_FULL} Raise `limits.{key}`, now {cap:.12g}, or wait until midnight UTC.")
        self.may_ease = may_ease
        """Other calls are open, and will give back what they do not use."""


class _Account(NamedTuple):
    key: str
    whose: str
    """A digest of the team and, for `user_day`, the user."""
    cap: DayCap


def _accounts(run: Row) -> list[_Account]:
    """Always in this order, which is that of their locks."""
    limits: Json = json.loads(run.limits)
    accounts = []
    if cap := limits.get("day"):
        accounts.append(_Account("day", digest([run.team]), DayCap(**cap)))
    if cap := limits.get("user_day"):
        user = str(json.loads(run.context).get("user", run.requester))
        accounts.append(_Account("user_day", digest([run.team, user]), DayCap(**cap)))
    return accounts


class Days(Store):
    """Used inside a run's transaction. A `run` is a row with its team, requester, context and limits."""

    def reserve(self, run: Row, at: float, usd: float, tokens: int) -> None:
        """Raises DayFull, which rolls the transaction back, if this would pass a cap."""
        for account in _accounts(run):
            total, cap = self._add(account, at, usd, tokens), account.cap
            if cap.tokens is not None and total.tokens > cap.tokens:
                raise DayFull(f"{account.key}.tokens", cap.tokens, may_ease=self._busy(run, account))
            if cap.usd is not None and usd and total.usd > cap.usd:
                raise DayFull(f"{account.key}.usd", cap.usd, may_ease=self._busy(run, account))

    def correct(self, run: Row, at: float, usd: float, tokens: int) -> None:
        """`at` is when the call began: it counts on that day, even if it ends on the next."""
        for account in _accounts(run):
            self._add(account, at, usd, tokens)

    def _add(self, account: _Account, at: float, usd: float, tokens: int) -> Row:
        with self._db.atomic(account.whose):
            return self._db.row(
                "INSERT INTO days (whose, day, usd, tokens) VALUES (:whose, :day, :usd, :tokens)"
                " ON CONFLICT (whose, day) DO UPDATE SET usd = days.usd + excluded.usd,"
                " tokens = days.tokens + excluded.tokens RETURNING usd, tokens",
                whose=account.whose,
                day=int(at // DAY),
                usd=usd,
                tokens=tokens,
            )

    def _busy(self, run: Row, account: _Account) -> bool:
        """Whether a live process has a call open on this account. A dead one gives nothing back."""
        others = self._db.rows(
            "SELECT team, requester, context, limits FROM runs WHERE status = 'running' AND lease > :now"
            " AND team = :team AND EXISTS (SELECT 1 FROM calls WHERE run = runs.id AND calls.status = 'open')",
            now=time.time(),
            team=run.team,
        )
        return any(one.whose == account.whose for other in others for one in _accounts(other))
