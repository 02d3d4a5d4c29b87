"""Runs with effects on two servers that are killed, while PostgreSQL and Redis restart. The model is scripted."""

import argparse
import asyncio
import json
import os
import signal
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random

import tally
import workload
from people import People

from signoff.ledger import Ledger
from signoff.server.cluster.local import Cluster
from signoff.testing import Script

NOT_INHERITED = ("LANGFUSE_", "LANGSMITH_", "LANGCHAIN_", "OPENAI_", "SIGNOFF_")


def schedule(cluster, folder, options, random):
    """By the request that sets each off, so that all fall among the work however fast the machine is."""

    def kill(server):
        cluster._servers[server].send(signal.SIGKILL)
        cluster._servers[server].wait()
        cluster.start(server)

    def crash(store):
        store.stop(crash=True)
        store.start()

    def kill_in_an_effect():
        """Chance alone seldom finds the moment at which an effect is made and not yet recorded."""
        before, until = len(workload.effects(folder)), time.monotonic() + 20
        while not (new := workload.effects(folder)[before:]) and time.monotonic() < until:
            time.sleep(0.02)
        kill(int(bool(new) and cluster.urls[1].endswith(f":{new[0]['port']}")))

    faults = [(f"kill -9 of server {n}", partial(kill, n)) for n in random.choices((0, 1), k=options.kills // 2)]
    faults += [("kill -9 in an effect", kill_in_an_effect)] * (options.kills - len(faults))
    faults += [(f"restart of {store.name}", partial(crash, store)) for store in (cluster._postgres, cluster._redis)]
    random.shuffle(faults)
    stretch = options.runs * 0.85 / len(faults)  # the last requests only meet the team's cap
    return {int(stretch * (n + random.uniform(0.4, 1))): (*one, random.random()) for n, one in enumerate(faults)}


async def play(people, orders, faults, at_once):
    slots, under_way, struck = asyncio.Semaphore(at_once), set(), []

    async def strike(name, fault, delay):
        await asyncio.sleep(delay)
        struck.append({"fault": name, "requests under way": len(under_way)})
        print(struck[-1], file=sys.stderr)
        await asyncio.to_thread(fault)

    async def see_through(order):
        under_way.add(order.number)
        await people.see_through(order)
        under_way.remove(order.number)
        slots.release()

    async with asyncio.TaskGroup() as group:
        last = None
        for place, order in enumerate(orders):
            await slots.acquire()
            if place in faults:
                if last:
                    await last
                last = group.create_task(strike(*faults[place]))
            group.create_task(see_through(order))
    await people.close()
    return struck


def main(options, folder):
    for name in [name for name in os.environ if name.startswith(NOT_INHERITED)]:
        del os.environ[name]
    os.environ["SIGNOFF_HOME"] = str(folder)
    random, model = Random(options.seed), workload.Model()
    orders = workload.orders(options.runs, random)
    with (
        Script(billing=model) as script,
        Cluster(workload.write_team(folder, script.url, options.runs), folder / "cluster", servers=2) as cluster,
    ):
        ledger = Ledger(cluster.database_url)
        with closing(ledger.db):
            keys = ledger.keys.add("shop", "user", frontend=True), ledger.keys.add("approver", "approver")
            people, began = People(cluster.urls, *keys, folder), time.monotonic()
            struck = asyncio.run(play(people, orders, schedule(cluster, folder, options, random), options.at_once))
            seconds, seen = time.monotonic() - began, (orders, workload.effects(folder), model.bill, ledger)
            return tally.figures(*seen) | {
                "faults": struck,
                "decisions sent twice at once": people.pairs,
                "errors that clients met": people.errors,
                "seconds": round(seconds),
                "load average": round(os.getloadavg()[0], 1),
                "violations": tally.violations(*seen),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--kills", type=int, default=4, help="half at random, and half in an effect")
    parser.add_argument("--at-once", type=int, default=16, help="requests under way")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="a new folder, in which the logs and the tool's file are kept")
    options = parser.parse_args()
    if options.runs < 5 * (options.kills + 2):
        parser.error("Give at least five runs for each kill and each of the two restarts.")
    with tempfile.TemporaryDirectory() as scratch:
        if options.folder:
            options.folder.mkdir(parents=True)
        report = main(options, (options.folder or Path(scratch)).resolve())
    print(json.dumps(report, indent=2, default=repr))
    sys.exit(any(report["violations"].values()))
