"""Refunds, questions and handovers on two servers that are killed, while PostgreSQL and Redis crash.

The models are scripted. Ctrl-C ends the run early, and tallies what it has.
"""

import argparse
import asyncio
import json
import os
import signal
import sys
import time
import traceback
import warnings
from contextlib import closing
from pathlib import Path

import evidence
import staff
import workload
from model import Model
from playing import Play, tell
from tally import Tally

from signoff.ledger import Ledger
from signoff.server.cluster import programs
from signoff.server.cluster.local import Cluster
from signoff.testing.endpoint import Endpoint

NOT_INHERITED = ("LANGFUSE_", "LANGSMITH_", "LANGCHAIN_", "OPENAI_", "SIGNOFF_")
programs.PATIENCE = 600  # for a program to start or stop, on a machine that is busy with the others
warnings.filterwarnings("ignore", "Request failed, attempting reconnect")  # the SDK's, for each request at each kill


def play(options):
    folder, model, interrupts = options.out, Model(options.out), []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: interrupts.append(number))
    (folder / "effects.jsonl").touch()
    tell(f"Starting the cluster in {folder}.")
    with (
        closing(Endpoint(model)) as endpoint,
        Cluster(workload.write_team(folder, endpoint.url, options.runs), folder / "cluster", servers=2) as cluster,
    ):
        ledger = Ledger(cluster.database_url)
        with closing(ledger.db):
            keys = {name: ledger.keys.add(name, "approver") for name in ("approver", *staff.NAMES)}
            keys["shop"] = ledger.keys.add("shop", "user", frontend=True)
        playing = Play(options, cluster, keys, model, interrupts)
        began, cpu = time.monotonic(), time.process_time()
        try:
            asyncio.run(playing.run())
        except Exception:  # what has been played is still worth its tally
            tell(traceback.format_exc())
        evidence.add(folder, "cpu", {"clients and scripted models": time.process_time() - cpu})
        ended = {"seconds": round(time.monotonic() - began), "load average": round(os.getloadavg()[2], 1)}
        evidence.add(folder, "run", ended | {"interrupted": bool(interrupts)})
        playing.strikes.stop_all()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def tally(folder):
    tell(f"Tallying. To do that again: --tally --out {folder}")
    postgres = programs.Postgres(folder / "cluster")
    try:
        postgres.start()
        ledger = Ledger(postgres.url)
        with closing(ledger.db):
            return Tally(folder, ledger).report()
    finally:
        postgres.stop()


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder that keeps the evidence and the logs")
    parser.add_argument("--tally", action="store_true", help="play nothing, and tally what --out has")
    parser.add_argument("--runs", type=int, default=5000, help="customers' requests")
    parser.add_argument("--kills", type=int, help="of a server (default: one for every 125 runs)")
    parser.add_argument("--restarts", type=int, help="of PostgreSQL, and of Redis (default: one for every 500 runs)")
    parser.add_argument("--at-once", type=int, default=16, help="conversations under way")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.out = options.out.resolve()
    options.kills = max(options.runs // 125, 1) if options.kills is None else options.kills
    options.restarts = max(options.runs // 500, 1) if options.restarts is None else options.restarts
    if options.tally != (options.out / "run.jsonl").exists():
        used = "has a run already: add --tally, or delete it"
        parser.error(f"{options.out} {'has no run to tally' if options.tally else used}.")
    if not 0 < 5 * (options.kills + 2 * options.restarts) <= options.runs:
        parser.error("Give at least one fault, and five runs for each.")
    return options


if __name__ == "__main__":
    options = read_options()
    for name in [name for name in os.environ if name.startswith(NOT_INHERITED)]:
        del os.environ[name]
    os.environ["SIGNOFF_HOME"] = str(options.out)
    if not options.tally:
        options.out.mkdir(parents=True, exist_ok=True)
        planned = {"runs planned": options.runs, "at once": options.at_once, "seed": options.seed}
        evidence.add(options.out, "run", planned | {"caps": workload.caps(options.runs)})
        play(options)
    report = tally(options.out)
    (options.out / "report.json").write_text(text := json.dumps(report, indent=2))
    print(text)
    sys.exit(any(report["violations"].values()) or not report["complete"])
