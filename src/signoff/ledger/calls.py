"""Model calls and what they cost. A call holds its worst case of the run's budget until it is settled."""

import time
from dataclasses import dataclass
from typing import cast

from signoff.domain.contracts import Json
from signoff.domain.errors import Halted, Paused
from signoff.domain.records import Cost, Run
from signoff.ledger import spending
from signoff.ledger.actions import HELD
from signoff.ledger.days import Days
from signoff.ledger.entries import RecordingStore

_CHARGE = "UPDATE runs SET usd = usd + :usd, tokens = tokens + :tokens WHERE id = :run"
_LIVE = f"status, (SELECT status FROM handoffs WHERE id = :handoff), {HELD}"
_ACCOUNT = "RETURNING team, requester, context, limits"


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """Cached ones included."""
    cached_tokens: int = 0
    output_tokens: int = 0
    """Reasoning included."""
    usd: float | None = None
    estimated: bool = False
    outage: bool = False
    """A worst case for a call that no model seems to have worked on. It does not count against a day's cap."""

    @property
    def columns(self) -> Json:
        return {name: value for name, value in vars(self).items() if name != "outage"}


@dataclass(frozen=True)
class Spend:
    usd: float
    tokens: int
    calls_open: int


def _require_live(status: str, work: str | None, held: bool, *, pausable: bool) -> None:
    if status != "running" or work not in (None, "working", "reported", "accepted"):
        raise Halted("The work was stopped.")
    if held and pausable and work == "working":
        raise Paused("The run is paused.")


class Calls(RecordingStore):
    def reserve(self, run: Run, agent: str, handoff: str, model: str, worst: Usage) -> int | None:
        """Records a call before it starts. None if its worst case does not fit in what is left of the run.

        Raises DayFull if it does not fit in what is left of the day.
        """
        usd, tokens = worst.usd or 0, worst.input_tokens + worst.output_tokens
        with self._db.atomic(run.id):
            fits = self._db.row(
                f"{_CHARGE} AND tokens + :tokens <= :most_tokens AND (:usd = 0 OR usd + :usd <= :most_usd)"
                f" {_ACCOUNT}, {_LIVE}",
                run=run.id,
                handoff=handoff,
                usd=usd,
                tokens=tokens,
                most_tokens=run.limits.tokens,
                most_usd=1e18 if run.limits.usd is None else run.limits.usd,
            )
            if not fits:
                self.check_live(run.id, handoff, pausable=True)
                return None
            _require_live(*fits[-3:], pausable=True)  # which rolls the charge back
            Days(self._db).reserve(fits, now := time.time(), usd, tokens)
            call = self._entries.add(run.id, "call", agent, {"model": model, "reserved": worst.columns}, handoff)
            whose = {"id": call, "run": run.id, "agent": agent, "handoff": handoff, "model": model}
            held = worst.columns | {"cached_tokens": 0, "estimated": 1}
            self._db.insert("calls", **whose, **held, status="open", at=now)
            return call

    def check_live(self, run: str, handoff: str = "", *, pausable: bool = False) -> None:
        """Raises Halted if the run or the handoff has been stopped."""
        [row] = self._db.rows(f"SELECT {_LIVE} FROM runs WHERE id = :run", run=run, handoff=handoff)
        _require_live(*row, pausable=pausable)

    def settle(self, call: int, used: Usage, error: str = "", *, run: str = "") -> None:
        """Replaces the reservation by what was used. A call that is never settled stays charged in full."""
        run = run or self._db.rows("SELECT run FROM calls WHERE id = :id", id=call)[0].run
        with self._db.atomic(run):
            [held] = self._db.rows("SELECT * FROM calls WHERE id = :id", id=call)
            self._db.rows(
                "UPDATE calls SET status = :status, input_tokens = :input_tokens, cached_tokens = :cached_tokens,"
                " output_tokens = :output_tokens, usd = :usd, estimated = :estimated WHERE id = :id",
                **used.columns
                | {"id": call, "status": "failed" if error else "done", "estimated": int(used.estimated)},
            )
            usd = (used.usd or 0) - (held.usd or 0)
            tokens = used.input_tokens + used.output_tokens - held.input_tokens - held.output_tokens
            [account] = self._db.rows(f"{_CHARGE} {_ACCOUNT}", run=run, usd=usd, tokens=tokens)
            body = {"call": call, "model": held.model, **used.columns} | ({"error": error} if error else {})
            self._entries.add(held.run, "usage", held.agent, body, held.handoff)
            if used.outage:
                usd, tokens = -(held.usd or 0), -held.input_tokens - held.output_tokens
            Days(self._db).correct(account, held.at, usd, tokens)

    def abandon(self, run: str) -> None:
        """Nobody will settle this run's open calls."""
        with self._db.atomic(run):
            self._db.rows("UPDATE calls SET status = 'lost' WHERE run = :run AND status = 'open'", run=run)

    def spend(self, run: str) -> Spend:
        [row] = self._db.rows(
            "SELECT usd, tokens, (SELECT COUNT(*) FROM calls WHERE run = :run AND status = 'open') FROM runs"
            " WHERE id = :run",
            run=run,
        )
        return Spend(*row)

    def spent_by(self, requester: str) -> tuple[float, int]:
        """Dollars and tokens."""
        [(usd, tokens)] = self._db.rows("SELECT SUM(usd), SUM(tokens) FROM runs WHERE requester = :who", who=requester)
        return usd or 0, int(tokens or 0)

    def costs(
        self,
        *,
        run: str | None = None,
        thread: str | None = None,
        since: float = 0,
        supervision: bool = False,
        team: str = "",
    ) -> list[Cost]:
        """By agent and model, in the order of their first calls. `thread` is a thread's name."""
        found = spending.lines(self._db, spending.Which(since, team=team, run=run or "", thread=thread or ""))
        rows = spending.by_agent([line for line in found if line.supervises or not supervision], and_model=True)
        return [
            cast(Cost, {name: value for name, value in row.items() if name in Cost.__annotations__}) for row in rows
        ]
