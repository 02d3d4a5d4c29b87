"""One run of one system: what went over the wire, what it stored, and the CPU that it took."""

import gc
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import workload
from endpoint import Call, Case, Host
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Durability
from systems import Setting, System

from signoff.models import prices
from signoff.team.schema import Model

_READERS = ("signoff.policies", "signoff.ledger", "signoff.routing", "signoff.work")


@dataclass(frozen=True)
class Measured:
    name: str
    calls: list[Call]
    facts: int
    """Of the reports' facts, those in the synthesis."""
    cpu: float
    stored: int
    answer: int
    """Its tokens."""

    @property
    def supervision(self) -> list[Call]:
        return [call for call in self.calls if call.agent not in workload.WORKERS]

    @property
    def tokens(self) -> int:
        return sum(call.input + call.output for call in self.supervision)

    @property
    def workers_input(self) -> int:
        return sum(call.input for call in self.calls if call.agent in workload.WORKERS)

    def usd(self, *, cached: bool = False) -> float:
        return sum(
            prices.usd(Model(model=call.model), call.input, call.cached if cached else 0, call.output)
            for call in self.supervision
        )


def measure(
    host: Host, system: System, hops: int, durability: Durability | None = None, case: Case = "one fact"
) -> Measured:
    """With a `durability` the graph gets a SQLite checkpointer. A system of one hop a turn takes `hops` turns."""
    endpoint = host.Endpoint(hops, system.router, case)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(Path(folder, "checkpoints.sqlite"), check_same_thread=False)) as connection,
    ):
        connection.execute("PRAGMA synchronous = NORMAL")  # as Signoff's ledger has it
        graph = system.build(Setting(endpoint.url(), hops, Path(folder), durability and SqliteSaver(connection)))
        config = {"configurable": {"thread_id": "audit"}, "recursion_limit": 10 * hops + 100}
        _forget_texts()
        gc.collect()
        began = time.process_time()
        for _ in range(hops if system.router == "one hop" else 1):
            state = graph.invoke({"messages": [("user", workload.REQUEST)]}, config, durability=durability)
        cpu = time.process_time() - began
        stored = sum(map(_size, Path(folder).glob("*.sqlite")))
    calls, answer = endpoint.close(), state["messages"][-1].text
    if (made := sum(call.agent in workload.WORKERS for call in calls)) != hops:
        raise SystemExit(f"{system.name} made {made} hops of {hops}, and said: {answer[:300]}")
    # Where review rejects a synthesis, Signoff gives the reports back whole. That is no credit to the synthesis.
    dense = case != "one fact"
    said = set() if workload.report(0, dense) in answer else set(workload.FACT.findall(answer))
    facts = sum(fact in said for hop in range(hops) for fact in workload.facts(hop, dense))
    return Measured(system.name, calls, facts, cpu, stored, workload.tokens(answer))


def _forget_texts() -> None:
    """Every run has the same reports, and what Signoff has kept of the last run's must not make this one cheaper."""
    for name, module in list(sys.modules.items()):
        for kept in vars(module).values() if name.startswith(_READERS) else ():
            if callable(kept) and hasattr(kept, "cache_info") and (kept.cache_info().maxsize or 0) > 16:
                kept.cache_clear()


def _size(database: Path) -> int:
    """With the write-ahead log folded in."""
    with closing(sqlite3.connect(database)) as connection:
        [(size,)] = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return size
