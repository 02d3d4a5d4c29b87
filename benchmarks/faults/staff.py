"""A handover: two of the staff reach for one conversation, and the customer writes while they answer."""

import asyncio
import time
from functools import partial

from people import insist, twice
from workload import QUESTION

NAMES = ("ada", "bo")
INTRUSION = "This is not my conversation."


class Handover:
    def __init__(self, servers, case, customer, replying):
        """`replying` is told the server to which a reply is about to be sent."""
        self._servers, self._case, self._customer, self._replying = servers, case, customer, replying
        self._path = ""

    async def play(self, first):
        """Staff also take a conversation whose `first` run failed, or met a cap, before it could ask for them."""
        case, write, queued = self._case, self._customer.write, first["outcome"] == "waiting"
        self._path = f"handover/{(await self._customer.look_up(first['run']))['conversation']}"
        notes = [f"My {which} note on order {case.number}" for which in ("first", "second")]
        if queued:
            case.held.append(time.time())
            await asyncio.gather(self._take(), write(notes[0]))
        else:
            await self._take()
            case.held.append(time.time())
            await write(notes[0])
        holder = case.staff["took"][0]
        other = next(name for name in NAMES if name != holder)
        case.staff["said"] = [f"The {which} word from staff on order {case.number}." for which in ("first", "second")]
        case.pairs += 1
        await asyncio.gather(
            *(insist(case, partial(self._reply, holder, text), n) for n, text in enumerate(case.staff["said"])),
            insist(case, partial(self._step, other, {"do": "reply", "text": INTRUSION})),
            write(notes[1]),
        )
        case.held.append(time.time())
        returns = await twice(case, partial(self._step, holder, {"do": "return"}))
        case.staff["returned"] = sum(returns)
        # What staff said opens the next reply, and a run that dies with its server gives none.
        question = QUESTION.format(number=case.number)
        while (await write(question))["outcome"] == "failed" and not question.endswith("????"):
            question += "?"
        case.staff["saw"] = await insist(case, partial(self._page, holder))

    async def _step(self, who, body, server, again=False):
        return await self._servers.console(server, who, self._path, body) is not None

    async def _page(self, who, server, again=False):
        page = await self._servers.console(server, who, self._path)
        return [message["text"] for message in page["messages"] if message["role"] in ("user", "staff")]

    async def _take(self):
        self._case.pairs += 1
        takes = (insist(self._case, partial(self._step, name, {"do": "take"}), n) for n, name in enumerate(NAMES))
        self._case.staff["took"] = [name for name, won in zip(NAMES, await asyncio.gather(*takes), strict=True) if won]

    async def _reply(self, who, text, server, again):
        """A reply has no id, so after an error its writer looks whether it is there."""
        if again and text in await self._page(who, server):
            return
        self._replying(server)
        if not await self._step(who, {"do": "reply", "text": text}, server):
            raise RuntimeError("The holder's reply was not taken.")
