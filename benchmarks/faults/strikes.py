"""The faults: when each falls, how it is made, and the CPU time of every process that ends."""

import asyncio
import os
import resource
import signal
import time
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import evidence

from signoff.domain.errors import SignoffError

KILLS = ("kill -9 in an effect", "kill -9 in a reply of staff", "kill -9 at random")
UNPLANNED = "stopped by itself"
LONGEST_WAIT = 60
"""Seconds for which a kill waits for its moment."""


def schedule(options, cases, random):
    """By the case that sets each off, so that they are spread over the work however fast the machine is."""
    faults = [*islice(cycle(KILLS), options.kills), *["crash of PostgreSQL", "crash of Redis"] * options.restarts]
    random.shuffle(faults)
    stretch = (cases - min(options.at_once, cases // 3)) / len(faults)
    return [(int(stretch * (n + random.uniform(0.3, 1))), name, random.random()) for n, name in enumerate(faults)]


class Strikes:
    """One at a time, so that whatever CPU time is reaped belongs to the process that was stopped."""

    def __init__(self, cluster, folder, under_way):
        self._cluster, self._folder, self._under_way = cluster, folder, under_way
        self._starts = {store: store.start for store in (cluster._postgres, cluster._redis)}
        self._starts |= {server: partial(cluster.start, n) for n, server in enumerate(cluster._servers)}
        self._alone, self._replied_on = asyncio.Lock(), None
        self.count = 0
        for server in cluster._servers:
            self._note_start(server)

    def replying(self, server):
        self._replied_on = server

    async def strike(self, name, chance):
        """`chance` is from 0 to 1, and settles whatever the fault leaves open."""
        cluster, size = self._cluster, (self._folder / "effects.jsonl").stat().st_size
        async with self._alone:
            self._replied_on, server = None, None
            if name == KILLS[0]:  # chance alone seldom finds the moment at which an effect is made and not recorded
                server = await self._moment(partial(self._acted, size))
            elif name == KILLS[1]:
                server = await self._moment(lambda: self._replied_on)
                await asyncio.sleep(chance * 0.5)
            else:
                await asyncio.sleep(chance)
            if name in KILLS and server is None:
                name, server = KILLS[2], int(chance * 1000) % 2
            stores = {"crash of PostgreSQL": cluster._postgres, "crash of Redis": cluster._redis}
            program = stores.get(name) or cluster._servers[server]
            self._note(name, program)
            await asyncio.to_thread(self._stop, program, signal.SIGQUIT if "PostgreSQL" in name else signal.SIGKILL)
            await asyncio.to_thread(self._start, program)

    async def revive(self):
        async with self._alone:
            for program in (program for program in self._starts if not program.running):
                self._note(UNPLANNED, program)
                await asyncio.to_thread(self._start, program)

    def stop_all(self):
        for server in self._cluster._servers:
            self._stop(server, signal.SIGTERM)
        self._stop(self._cluster._redis, signal.SIGTERM)
        self._stop(self._cluster._postgres, signal.SIGINT)

    async def _moment(self, server):
        until = time.monotonic() + LONGEST_WAIT
        while (found := server()) is None and self._under_way and time.monotonic() < until:
            await asyncio.sleep(0.05)
        return found

    def _acted(self, size):
        new = evidence.lines(self._folder, "effects", size)
        return int(self._cluster.urls[1].endswith(f":{new[-1]['port']}")) if new else None

    def _note(self, name, program):
        self.count += 1
        line = {"fault": name, "of": program.name, "at": time.time(), "cases under way": len(self._under_way)}
        evidence.add(self._folder, "faults", line)

    def _stop(self, program, how):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        program.send(how)
        program.wait()
        name = "servers" if program in self._cluster._servers else program.name
        evidence.add(self._folder, "cpu", {name: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before})

    def _start(self, program):
        """Somebody's connection may have its port for a while."""
        for tries_left in reversed(range(10)):
            try:
                self._starts[program]()
                break
            except SignoffError:
                if not tries_left:
                    raise
                self._stop(program, signal.SIGKILL)
                time.sleep(10)
        if program in self._cluster._servers:
            self._note_start(program)

    def _note_start(self, server):
        """Starting is no part of a run's cost. Only Linux tells it apart."""
        with suppress(FileNotFoundError):
            ticks = Path(f"/proc/{server._process.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
            seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            evidence.add(self._folder, "cpu", {"servers": -seconds, "starting servers": seconds})
