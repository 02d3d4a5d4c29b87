"""The append-only record. Each run has a hash chain over salted digests, so content can go while the chain holds."""

import hashlib
import json
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel

from signoff.domain.contracts import Json, Message, Reasoning, ToolResult
from signoff.ledger import packing
from signoff.ledger.database import Database, Row

log = logging.getLogger(__name__)
Kind = Literal[
    "request",
    "pin",
    "picture",
    "pixels",
    "consent",
    "route",
    "handoff",
    "handover",
    "message",
    "call",
    "usage",
    "report",
    "verdict",
    "choice",
    "action",
    "result",
    "summary",
    "review",
    "question",
    "signature",
    "alert",
    "notice",
    "status",
    "trial",
    "erasure",
]
REASONING = "reasoning"
SUMMED_EVERY = 25
"""Seals. So whoever reads the summaries first has few runs to catch up on."""
_HEADS = 2000
_SELECT = "SELECT id, run, at, kind, agent, handoff, body FROM entries WHERE body IS NOT NULL AND "
_TOOL_RESULT = """kind = 'message' AND SUBSTR(body, 1, 14) = '{"role":"tool"'"""
"""As the index `tool_results` has it."""


@dataclass(frozen=True)
class Entry:
    id: int
    run: str
    at: float
    kind: Kind
    agent: str
    handoff: str
    body: Json
    reasoning: Json | None = field(default=None, repr=False)
    """A model's, stored with its message. It is no part of the body, so nothing that shows entries shows it."""


def link(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def seal_link(before: str, run: str, seq: int, head: str) -> str:
    """`link` for ids and hashes, which need no escaping, at a third of its cost. Verifying a run hashes every seal."""
    return hashlib.sha256(f'["{before}", "{run}", {seq}, "{head}"]'.encode()).hexdigest()


def salted(salt: str, body: str) -> str:
    return hashlib.sha256((salt + body).encode()).hexdigest()


class Entries:
    def __init__(self, db: Database, summarize: Callable[[], None]) -> None:
        self._db, self._summarize = db, summarize
        self._heads: dict[str, tuple[int, str]] = {}
        self.watcher: Callable[[Entry], None] | None = None
        """Is given each entry once it is committed."""
        self._listeners: dict[Kind, dict[str, Callable[[Entry], None]]] = {}

    def listen(self, name: str, listener: Callable[[Entry], None], *kinds: Kind) -> None:
        """Gives it the entries of these kinds once they are committed. It replaces an earlier one of that name."""
        for kind in kinds:
            self._listeners[kind] = self._listeners.get(kind, {}) | {name: listener}

    def _tell(self, entry: Entry) -> None:
        for name, listener in self._listeners[entry.kind].items():
            try:
                listener(entry)
            except Exception as error:  # no run fails with what only looks on
                log.error("An entry is missing from the %s (%s).", name, type(error).__name__)

    def add(
        self,
        run: str,
        kind: Kind,
        agent: str,
        body: BaseModel | Json,
        handoff: str = "",
        *,
        quotes: int = 0,
        reasoning: Reasoning | None = None,
    ) -> int:
        """A contract's defaults are not stored, so to change one would change what old entries say.

        `quotes` is the entry of a result that this message repeats.
        """
        if isinstance(body, Message | ToolResult):
            text = packing.packed(body, quotes, self._stored(quotes) if quotes else None)
        else:
            text = body.model_dump_json(exclude_defaults=True) if isinstance(body, BaseModel) else json.dumps(body)
        if reasoning:
            text = f'{text[:-1]},"{REASONING}":{reasoning.model_dump_json()}}}'
        salt = secrets.token_hex(16)
        digest = salted(salt, text)
        with self._db.atomic(run):
            at = time.time()
            thread, seq, chain = self._advance(run, at, kind, agent, handoff, digest)
            values: dict[str, Any] = {"run": run, "thread": thread, "seq": seq, "at": at, "kind": kind, "agent": agent}
            values |= {"handoff": handoff, "digest": digest, "chain": chain, "salt": salt, "body": text}
            entry = self._db.insert("entries", "id", **values).id
            written = partial(Entry, entry, run, at, kind, agent, handoff)
            if watcher := self.watcher:
                self._db.after_commit(lambda: watcher(written(self._body(kind, json.loads(text)))))
            if kind in self._listeners:
                self._db.after_commit(partial(self._tell, written(self._body(kind, json.loads(text)))))
        return int(entry)

    def _advance(self, run: str, *parts: object) -> tuple[str, int, str]:
        """The run's thread, and the new entry's number and link. A head that this process wrote saves a statement."""
        known = self._heads.pop(run, None)
        while True:
            [(seq, head)] = [known] if known else self._db.rows("SELECT seq, head FROM runs WHERE id = :run", run=run)
            chain = link(head, run, seq + 1, *parts)
            if won := self._db.row(
                "UPDATE runs SET seq = seq + 1, head = :chain, stale = 1"
                " WHERE id = :run AND seq = :seq AND head = :head RETURNING thread",
                run=run,
                seq=seq,
                head=head,
                chain=chain,
            ):
                if len(self._heads) > _HEADS:
                    self._heads.clear()
                self._heads[run] = seq + 1, chain
                return won.thread, seq + 1, chain
            known = None

    def _stored(self, entry: int) -> Json:
        row = self._db.row(_SELECT + "id = :id", id=entry)
        return dict(json.loads(row.body)) if row else {}

    def _body(self, kind: Kind, body: Json) -> Json:
        if kind in ("message", "result"):
            body.pop(REASONING, None)
            return packing.unpacked(body, lambda entry: self._stored(entry).get("text", ""))
        return body

    def _entry(self, row: Row) -> Entry:
        stored = json.loads(row.body)
        reasoning = stored.get(REASONING) if row.kind == "message" else None
        return Entry(row.id, row.run, row.at, row.kind, row.agent, row.handoff, self._body(row.kind, stored), reasoning)

    def result(self, entry: int) -> ToolResult | None:
        row = self._db.row(_SELECT + "id = :id", id=entry)
        return ToolResult(**self._entry(row).body) if row else None

    def alert(self, run: str, agent: str, text: str) -> None:
        """A notice for whoever runs the team. A run gets each text once."""
        with self._db.atomic(run):
            if text not in self.alerts(run):
                self.add(run, "alert", agent, {"text": text})

    def alerts(self, run: str) -> list[str]:
        return list(dict.fromkeys(entry.body["text"] for entry in self.of_run(run, "alert")))

    def seal(self, run: str) -> None:
        """Links the run's head into the root chain, so that the loss of a whole run shows."""
        with self._db.atomic(run):
            [(seq, head)] = self._db.rows("SELECT seq, head FROM runs WHERE id = :run", run=run)
            with self._db.atomic("seals"):  # held until the transaction ends
                number, chain = self._db.row("SELECT id, chain FROM seals ORDER BY id DESC LIMIT 1") or (0, "")
            self._db.insert("seals", id=number + 1, run=run, seq=seq, head=head, chain=seal_link(chain, run, seq, head))
            if (number + 1) % SUMMED_EVERY == 0:
                self._db.after_commit(self._sum_up)

    def _sum_up(self) -> None:
        try:
            self._summarize()
        except Exception as error:  # the run has ended well, and the next reader tries again
            log.error("The summaries of runs are behind (%s).", type(error).__name__)

    def newest(self) -> int:
        [(entry,)] = self._db.rows("SELECT MAX(id) FROM entries")
        return int(entry or 0)

    def get(self, entry: int, thread: str) -> Entry | None:
        row = self._db.row(_SELECT + "id = :id AND thread = :thread", id=entry, thread=thread)
        return self._entry(row) if row else None

    def of_run(self, run: str, kind: Kind | None = None) -> list[Entry]:
        which = "run = :run AND kind = :kind" if kind else "run = :run"
        return [self._entry(row) for row in self._db.rows(f"{_SELECT}{which} ORDER BY seq", run=run, kind=kind)]

    def latest(self, run: str, kind: Kind) -> Json:
        row = self._db.row(_SELECT + "run = :run AND kind = :kind ORDER BY seq DESC LIMIT 1", run=run, kind=kind)
        return self._entry(row).body if row else {}

    def of_thread(
        self, thread: str, kind: Kind, agent: str = "", *, after: int = 0, most: int = 10**9, but: str = ""
    ) -> list[Entry]:
        """The newest `most` entries after the entry `after`, oldest first, `but` for those of one run."""
        whose = ("AND agent = :agent" if agent else "") + (" AND run <> :but" if but else "")
        rows = self._db.rows(
            f"{_SELECT}thread = :thread AND kind = :kind {whose} AND id > :after ORDER BY id DESC LIMIT :most",
            thread=thread,
            kind=kind,
            agent=agent,
            after=after,
            most=most,
            but=but,
        )
        return [self._entry(row) for row in reversed(rows)]

    def pins(self, thread: str, *, since: int, most: int) -> Sequence[Row]:
        """The ids and the bodies of the newest, as they are stored. They are many, and are read at every turn."""
        return self._db.rows(
            "SELECT id, body FROM entries WHERE thread = :thread AND kind = 'pin' AND agent = 'intake'"
            " AND id >= :since AND body IS NOT NULL ORDER BY id DESC LIMIT :most",
            thread=thread,
            since=since,
            most=most,
        )[::-1]

    def tool_results(self, thread: str, most: int = 10**9, *, before: int = 2**62) -> list[tuple[str, Message]]:
        """The newest tool messages, oldest first, each with its worker."""
        rows = self._db.rows(
            f"{_SELECT}thread = :thread AND {_TOOL_RESULT} AND id < :before ORDER BY id DESC LIMIT :most",
            thread=thread,
            before=before,
            most=most,
        )
        return [(row.agent, message(self._entry(row))) for row in reversed(rows)]

    def transcript(self, thread: str, worker: str, handoff: str) -> list[Message]:
        rows = self._db.rows(
            _SELECT + "thread = :thread AND kind = 'message' AND agent = :worker AND handoff = :handoff"
            " AND id > COALESCE((SELECT entry FROM handoffs WHERE handoffs.id = :handoff), 0) ORDER BY id",
            thread=thread,
            worker=worker,
            handoff=handoff,
        )
        return [message(self._entry(row)) for row in rows]


class RecordingStore:
    """The statements about a table whose changes are also entries."""

    def __init__(self, db: Database, entries: Entries) -> None:
        self._db = db
        self._entries = entries


def message(entry: Entry) -> Message:
    return Message(**entry.body, reasoning=entry.reasoning, id=entry.id, handoff=entry.handoff)
