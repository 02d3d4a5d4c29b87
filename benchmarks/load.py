"""Waves of many chats at once, each of three turns with an effect, on a scripted model that takes its time.

A wave's chats all begin at the same moment, and no client retries. `bare` is a graph of one model call on the same
server, which shows what the server keeps by itself.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
from langgraph_sdk.client import LangGraphClient
from serving import servers, site

import signoff
from signoff.server.cluster.programs import Postgres, Redis
from signoff.testing import Script, call

ANSWER, TURNS = "The refund is on its way.", 3
WAYS = ("v1", "langgraph_sdk", "arun", "bare")
STORES = {"sqlite": (), "postgres": (Postgres,), "aegra": (Postgres, Redis)}
TEAM = {
    "workers": {"billing": {"does": "Issues refunds", "tools": [{"python": "till:refund", "effect": "irreversible"}]}},
    "rules": [{"name": "small", "tool": "refund", "then": "allow"}],
}
TILL = '''
from pathlib import Path

def refund(order_id: int, amount: float) -> str:
    """Refunds an order."""
    with Path(__file__).with_name("effects").open("a") as file:
        file.write(f"{order_id}\\n")
    return "refunded"
'''


def model(seconds, request):
    time.sleep(seconds)
    last = request.body["messages"][-1]
    if request.agent == "writer" or last["role"] == "tool":
        return ANSWER
    return call("refund", order_id=int(re.findall(r"order (\d+)", last["content"])[-1]), amount=5)


async def through_v1(http, texts):
    messages = []
    for text in texts:
        messages.append({"role": "user", "content": text})
        response = await http.post("/v1/chat/completions", json={"model": "signoff", "messages": messages})
        messages.append(response.raise_for_status().json()["choices"][0]["message"])
        yield messages[-1]["content"]


async def through_sdk(graph, http, texts):
    """The in-memory server keeps a thread in memory until it is deleted."""
    client = LangGraphClient(http)
    thread = (await client.threads.create())["thread_id"]
    for text in texts:
        state = await client.runs.wait(thread, graph, input={"messages": [{"role": "user", "content": text}]})
        yield state["messages"][-1]["content"]
    await client.threads.delete(thread)


async def through_arun(team, texts):
    for text in texts:
        yield (await signoff.arun(text, team, thread=texts[0]))["answer"]


async def wave(talk, number, chats):
    """How often each reply came."""
    heard = Counter()

    async def chat(place):
        first = 100_000 + (number * chats + place) * TURNS
        try:
            async for reply in talk([f"Refund 5 on order {order}." for order in range(first, first + TURNS)]):
                heard[reply] += 1
        except Exception as error:
            heard[repr(error)[:200]] += 1

    await asyncio.gather(*map(chat, range(chats)))
    return heard


async def served_wave(url, way, number, chats):
    talk = through_v1 if way == "v1" else partial(through_sdk, "bare" if way == "bare" else "signoff")

    async def alone(texts):
        async with httpx.AsyncClient(base_url=url, timeout=900, trust_env=False, verify=False) as http:
            async for reply in talk(http, texts):
                yield reply

    return await wave(alone, number, chats)


async def application(team, chats):
    """The program that calls `arun`, in a process of its own so that it can be measured."""
    while number := await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(await wave(partial(through_arun, team), int(number), chats)), flush=True)


@contextmanager
def subject(way, stores, model_url, folder, env, chats):
    """Yields the process to measure, and a function that plays a wave."""
    if way != "arun":
        with servers(model_url, folder, env, int(Redis in stores)) as running:
            [(url, process)] = running.items()
            yield process, lambda number: served_wave(url, way, number, chats)
        return
    command = [sys.executable, __file__, "--application", folder / "team.yaml", "--chats", str(chats)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env | {"SIGNOFF_HOME": str(folder)}, **pipes) as process:

        async def play(number):
            print(number, file=process.stdin, flush=True)
            return Counter(json.loads(await asyncio.to_thread(process.stdout.readline)))

        yield process, play


async def watched(process, work):
    """What the work gave, and the most megabytes, threads and open files that Linux's /proc showed meanwhile."""
    task, most, proc = asyncio.ensure_future(work), (0, 0, 0), Path(f"/proc/{process.pid}")
    while not task.done():
        status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
        now = int(status["VmRSS"].split()[0]) // 1024, int(status["Threads"]), len(list((proc / "fd").iterdir()))
        most = tuple(map(max, most, now))
        await asyncio.wait([task], timeout=0.5)
    return task.result(), most


def measure(way, store, options):
    think = partial(model, options.seconds)
    with Script(billing=think, writer=think) as script, site(script.url, TEAM, STORES[store]) as (folder, env):
        (folder / "till.py").write_text(TILL)
        (folder / "effects").touch()
        heard, peaks, began = Counter(), [], time.monotonic()
        with subject(way, STORES[store], script.url, folder, env, options.chats) as (process, play):
            for number in range(options.waves):
                replies, most = asyncio.run(watched(process, play(number)))
                heard += replies
                peaks.append(most)
                script.requests.clear()
        effects, turns = Counter((folder / "effects").read_text().split()), options.waves * options.chats * TURNS
    for reply, count in heard.items():
        if reply != ANSWER:
            print(f"{count} times: {reply}", file=sys.stderr)
    failed, twice = turns - heard[ANSWER], effects.total() - len(effects)
    columns = [way, store, f"{failed} of {turns:,}", f"{len(effects):,}", twice]
    columns += [
        f"{turns / (time.monotonic() - began):.1f}",
        *(" / ".join(map(str, row)) for row in zip(*peaks, strict=True)),
    ]
    print("|", " | ".join(map(str, columns)), "|", flush=True)
    return failed + twice


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--stores", nargs="+", choices=STORES, default=["sqlite", "postgres"])
    parser.add_argument("--chats", type=int, default=500)
    parser.add_argument("--waves", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="that a model call takes")
    parser.add_argument("--application", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.application:
        sys.exit(asyncio.run(application(options.application, options.chats)))
    print("| through | ledger | turns failed | effects | made twice | turns a second | MB | threads | open files |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    sys.exit(sum(measure(way, store, options) for store in options.stores for way in options.ways) > 0)
