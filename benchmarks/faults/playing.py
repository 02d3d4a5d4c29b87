"""Feeds the cases to the cluster, sets the faults off among them, and says how far it has come."""

import asyncio
import sys
import time
from collections import Counter, deque
from contextlib import suppress
from itertools import chain, islice, takewhile
from random import Random

import evidence
import workload
from people import PATIENCE, Customer, Servers
from staff import Handover
from strikes import Strikes, schedule

PROGRESS = 30


def tell(text):
    with suppress(OSError):  # whoever was reading may have gone
        print(time.strftime("%T"), text, file=sys.stderr, flush=True)


class Play:
    def __init__(self, options, cluster, keys, model, interrupts):
        """`interrupts` grows with each signal. After one no case begins, and after two none is waited for."""
        self._options, self._model, self._interrupts = options, model, interrupts
        self._servers, self._under_way = Servers(cluster.urls, keys), set()
        self.strikes = Strikes(cluster, options.out, self._under_way)
        self._outcomes, self._errors, self._capped = Counter(), 0, False

    async def run(self):
        feeding, began = asyncio.create_task(self._feed()), time.monotonic()
        watching, due = asyncio.create_task(self._watch()), began + PROGRESS
        while not (feeding.done() or watching.done() or self._interrupts[1:]):
            await asyncio.wait([feeding], timeout=1)
            if time.monotonic() > due or feeding.done():
                due += PROGRESS
                self._progress(time.monotonic() - began)
        for task in (feeding, watching):
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        await self._servers.close()

    async def _watch(self):
        while True:
            await asyncio.sleep(5)
            await self.strikes.revive()

    def _progress(self, seconds):
        ended, runs = self._outcomes.total(), self._options.runs
        left = f", about {max(runs - ended, 0) * seconds / ended / 60:.0f} min left" if ended else ""
        so_far = f"{dict(self._outcomes)}, {self.strikes.count} faults, {self._errors} errors met"
        tell(f"{ended} of {runs} runs in {seconds:.0f} s{left}: {so_far}")

    async def _feed(self):
        options, random = self._options, Random(self._options.seed)
        planned, spare = workload.cases(options.runs, random)
        faults, slots = deque(schedule(options, len(planned), random)), asyncio.Semaphore(options.at_once)
        # The team's cap rests on an estimate. Where that is too high, more requests follow until the cap is met.
        spare = takewhile(lambda _: not self._capped, islice(spare, options.runs // 5))
        async with asyncio.TaskGroup() as group:
            striking = None
            for place, case in enumerate(chain(planned, spare)):
                while faults and faults[0][0] <= place and not self._interrupts:
                    if striking:
                        await striking
                    striking = group.create_task(self.strikes.strike(*faults.popleft()[1:]))
                await slots.acquire()
                if self._interrupts:
                    tell("Interrupted: the cases under way are seen through. Interrupt again to leave them.")
                    break
                self._under_way.add(case.number)
                group.create_task(self._see_through(case)).add_done_callback(lambda _: slots.release())

    async def _see_through(self, case):
        folder = self._options.out
        self._model.kinds[case.number] = case.kind
        evidence.add(folder, "cases", vars(case))
        try:
            async with asyncio.timeout(PATIENCE):
                customer = Customer(self._servers, case, folder)
                first = await customer.begin()
                if case.kind == "handed over":
                    await Handover(self._servers, case, customer, self.strikes.replying).play(first)
            case.state = "finished"
        except Exception as error:  # it counts as lost, and the others go on
            case.state = "given up"
            case.errors.append(repr(error))
            tell(f"Gave up on order {case.number} ({case.kind}): {case.errors[-2:]}")
        finally:
            evidence.add(folder, "cases", vars(case))
            self._under_way.remove(case.number)
        outcomes = [request["outcome"] or "none" for request in case.requests]
        self._outcomes.update(outcomes)
        self._errors += len(case.errors)
        self._capped |= "stopped" in outcomes and case.user != workload.HEAVY
