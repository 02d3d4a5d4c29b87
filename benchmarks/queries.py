"""Cost and audit queries on a large ledger, in SQLite and in a PostgreSQL that this starts and deletes.

A few runs go through the real graph on scripted models. SQL then copies them under new ids, over 100 days. The copies
keep their originals' hashes and would not verify, so the run that is verified is a real one. The root chain is real.
"""

import argparse
import math
import os
import runpy
import statistics
import tempfile
import time
from pathlib import Path

from signoff.domain.records import Caller
from signoff.graphs import api
from signoff.ledger import Ledger, history, move
from signoff.ledger.entries import link
from signoff.ledger.verify import verify
from signoff.observe.audit_trail import audit_trail
from signoff.runs.services import Services
from signoff.team import loader
from signoff.testing import Script, call, plan

DAYS, REPEATS = 100, 5
TEAM = """
models:
  cheap: {model: gpt-5-mini, base_url: URL}
  strong: {model: gpt-5, base_url: URL}
without: [classifier]
workers:
  writer: {does: Writes short texts}
  billing: {does: Issues refunds, tools: [{python: "till:refund"}]}
"""
TILL = 'def refund(order: str, amount: float) -> str:\n    """Refund an order."""\n    return "Refunded."\n'
# By table: the ids that get a copy's number appended, the entry numbers that are shifted, and the times.
COPIED = {
    "runs": ("id thread thread_name", "entry", "started ended"),
    "entries": ("run thread", "id", "at"),
    "calls": ("run", "id", "at"),
    "handoffs": ("id run", "plan entry report", ""),
    "actions": ("id run thread", "entry result", ""),
}


def play(ledger, folder):
    """Two plain answers and an approved refund, in one thread. Returns the refund's run."""
    routes = [plan(("writer", "Write")), plan(("writer", "Write")), plan(("billing", "Refund 25"))]
    billing = [call("refund", order="1042", amount=25), "I have refunded it."]
    with Script(
        router=routes, writer="Thank you.", billing=billing, reviewer={"verdict": "pass", "confidence": 1}
    ) as s:
        (folder / "team.yaml").write_text(TEAM.replace("URL", f'"{s.url}"'))
        (folder / "till.py").write_text(TILL)
        runner = api.Runner(Services.of(loader.load(folder / "team.yaml"), ledger))
        for request in ("Write a note of thanks", "Write another", "Refund 25 on order 1042"):
            result = runner.run(request, api.order_for(None, {"user": "ann"}), "main")
        return runner.decide(result["approvals"][0]["id"], Caller(name="lead"), True)["run"]


def fill(db, entries):
    [(size,)] = db.rows("SELECT MAX(id) FROM entries")
    copies = math.ceil(entries / size) - 1
    numbers = f"WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < {copies})"
    for table in (table for table in move.tables(db) if table.name in COPIED):
        named, shifted, dated = map(str.split, COPIED[table.name])
        columns = {column.name: f't."{column.name}"' for column in table.columns}
        columns |= {name: f"t.{name} || '-' || n" for name in named}
        columns |= {name: f"t.{name} + n * {size}" for name in shifted}
        columns |= {name: f"t.{name} - n * {DAYS * 86_400 / copies}" for name in dated}
        with db.atomic("fill"):
            db.rows(
                f"INSERT INTO {table.name} ({', '.join(columns)}) {numbers}"
                f" SELECT {', '.join(columns.values())} FROM copy CROSS JOIN {table.name} t"
            )
    seals = db.rows("SELECT * FROM seals ORDER BY id")
    chain, rows = seals[-1].chain, []
    for copy in range(1, copies + 1):
        for seal in seals:
            chain = link(chain, run := f"{seal.run}-{copy}", seal.seq, seal.head)
            rows.append(f"({len(seals) + len(rows) + 1}, '{run}', {seal.seq}, '{seal.head}', '{chain}')")
    with db.atomic("fill"):
        for start in range(0, len(rows), 2000):
            db.rows(f"INSERT INTO seals (id, run, seq, head, chain) VALUES {', '.join(rows[start : start + 2000])}")
    if db.driver.dialect == "postgresql":
        db.rows("VACUUM ANALYZE")  # as autovacuum would have, in a ledger that grew over months


def measure(where, folder, entries):
    ledger = Ledger(where)
    db, costs, run = ledger.db, ledger.calls.costs, play(ledger, folder)
    fill(db, entries)
    counts = {name: db.rows(f"SELECT COUNT(*) FROM {name}")[0][0] for name in ("entries", "runs", "calls", "seals")}
    print(db.driver.dialect, counts, f"load average {os.getloadavg()[0]:.1f}", flush=True)
    queries = {
        "costs": costs,
        "costs --since 24h": lambda: costs(since=time.time() - 86_400),
        "costs --run RUN": lambda: costs(run=run),
        "costs --thread ID": lambda: costs(thread="main"),
        "audit": lambda: history.recent(db, 20),
        "audit RUN --full": lambda: audit_trail(ledger, run, full=True),
        "audit --verify RUN": lambda: not verify(db, run).problems,
    }
    times = {}
    for name, query in queries.items():
        for _ in range(REPEATS):
            start = time.perf_counter()
            assert query(), name
            times.setdefault(name, []).append((time.perf_counter() - start) * 1000)
    db.close()
    return {name: f"{statistics.median(ms):,.1f} ms | {max(ms):,.1f} ms" for name, ms in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--entries", type=int, default=1_000_000)
    entries = max(parser.parse_args().entries, 1000)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SIGNOFF_HOME"] = folder
        sqlite = measure(Path(folder, "ledger.sqlite"), Path(folder), entries)
    start_postgres = runpy.run_path(str(Path(__file__).parents[1] / "tests/databases.py"))["postgres"]
    with tempfile.TemporaryDirectory() as folder, start_postgres() as server:
        os.environ["SIGNOFF_HOME"] = folder
        postgres = measure(server.new_database(), Path(folder), entries)
    print("| query | SQLite: median | slowest | PostgreSQL: median | slowest |\n|---|--:|--:|--:|--:|")
    for name in sqlite:
        print(f"| `{name}` | {sqlite[name]} | {postgres[name]} |")


if __name__ == "__main__":
    main()
