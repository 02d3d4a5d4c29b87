"""Signoff beside a bare one-node graph on the same server, each making one call to a scripted model."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
from langgraph_sdk import get_client

from signoff.models.backends.protocol import AGENT_HEADER
from signoff.server.cluster.programs import Postgres, Redis, free_port
from signoff.testing import Script

ANSWER = "Thank you for your order. It is on its way."
GRAPHS = ("bare", "steps", "signoff")
"""`steps` is the bare graph with five more nodes that do nothing, as many as a turn passes through in Signoff."""
PATIENCE = 45
"""Seconds for a turn. Keep-alives would hold a stream that has stalled open for ever."""
BARE = """
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

headers = {{{header!r}: "writer"}}
model = ChatOpenAI(model="gpt-5-mini", base_url={url!r}, api_key="-", default_headers=headers, disable_streaming=True)

async def answer(state):
    return {{"messages": [await model.ainvoke(state["messages"])]}}

graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()

async def idle(state):
    return None

nodes = [("a", idle), ("b", idle), ("answer", answer), ("c", idle), ("d", idle), ("e", idle)]
steps = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "a").compile()
"""
SERVE = """
import pathlib, sys
from signoff.server import launch
launch.GRAPHS.update(bare="bare:graph", steps="bare:steps")
launch.serve(pathlib.Path(sys.argv[2]), "127.0.0.1", int(sys.argv[1]))
"""
SERVE_ON_AEGRA = """
import json, pathlib, sys
from signoff.server.cluster import serve

def configure(as_shipped=serve._configure):
    as_shipped()
    from aegra_api.settings import settings
    shipped, here = pathlib.Path(settings.app.AEGRA_CONFIG), pathlib.Path.cwd()
    graphs = {"signoff": f"{shipped.with_name('graph.py')}:graph", "bare": f"{here / 'bare.py'}:graph"}
    graphs["steps"] = f"{here / 'bare.py'}:steps"
    (here / "aegra.json").write_text(json.dumps(json.loads(shipped.read_text()) | {"graphs": graphs}))
    settings.app.AEGRA_CONFIG = str(here / "aegra.json")

serve._configure = configure
serve.serve(pathlib.Path(sys.argv[2]), "127.0.0.1", int(sys.argv[1]))
"""


@contextmanager
def site(model_url, team, stores=()):
    """Yields a folder with the team's file, and an environment that names the stores."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as started:
        folder, models = Path(name), {"cheap": {"model": "gpt-5-mini", "base_url": model_url}}
        (folder / "team.yaml").write_text(json.dumps({"models": models, **team}))
        env = {
            name: value for name, value in os.environ.items() if not name.startswith(("LANG", "OPENAI_", "SIGNOFF_"))
        }
        for kind in stores:
            started.callback((store := kind(folder)).stop)
            store.start()
            env["SIGNOFF_REDIS_URL" if kind is Redis else "SIGNOFF_DATABASE_URL"] = store.url
        yield folder, env


@contextmanager
def servers(model_url, folder, env, on_aegra):
    """Yields each server's address and process. With 0 on Aegra, it is the in-memory one."""
    with ExitStack() as started:
        running = {}
        for n in range(on_aegra or 1):
            (home := folder / str(n)).mkdir()
            (home / "bare.py").write_text(BARE.format(url=model_url, header=AGENT_HEADER))
            port = free_port()
            process = subprocess.Popen(
                [sys.executable, "-c", SERVE_ON_AEGRA if on_aegra else SERVE, str(port), folder / "team.yaml"],
                cwd=home,
                env=env | {"SIGNOFF_HOME": str(home), "PYTHONPATH": os.pathsep.join([str(home), *sys.path])},
                stdout=sys.stderr,
            )
            started.callback(process.wait)
            started.callback(process.kill)
            running[f"http://127.0.0.1:{port}"] = process
        while not all(map(is_up, running)):
            if any(process.poll() is not None for process in running.values()):
                sys.exit("A server did not start.")
            time.sleep(0.2)
        yield running


def cpu_seconds(processes):
    """Read from Linux's /proc. Elsewhere it is not a number."""
    try:
        stats = [Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split() for process in processes]
    except OSError:
        return float("nan")
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def is_up(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/ok", trust_env=False).is_success
    return False


async def turn(client, graph, thread):
    """Seconds to the answer's first text and to the end of the stream. None for an error or any other answer."""
    began, first, said = time.perf_counter(), None, ""
    asked = {"messages": [{"role": "user", "content": "Write a note to the customer."}]}
    with suppress(httpx.HTTPError, TimeoutError):
        async with asyncio.timeout(PATIENCE):
            async for part in client.runs.stream(thread, graph, input=asked, stream_mode="messages-tuple"):
                if part.event == "error":
                    return None
                if part.event == "messages" and part.data[0]["content"]:
                    first, said = first or time.perf_counter() - began, said + part.data[0]["content"]
        if said == ANSWER:
            return first, time.perf_counter() - began
    return None


async def conversation(clients, graph, turns, first=0):
    """Each turn goes to the next server, as behind a balancer."""
    thread = (await clients[first % len(clients)].threads.create())["thread_id"]
    return [await turn(clients[(first + n) % len(clients)], graph, thread) for n in range(turns)]


def ms(turns, place, percentile=50):
    return statistics.quantiles([one[place] for one in turns if one], n=100, method="inclusive")[percentile - 1] * 1000


async def measure(running, options):
    clients, alone = (
        [get_client(url=url, api_key=None, timeout=120) for url in running],
        {graph: [] for graph in GRAPHS},
    )
    for graph in GRAPHS:
        await conversation(clients, graph, 3 * len(clients))  # warms imports and connections
    for pair in range(options.pairs):
        for graph in GRAPHS[:: 1 if pair % 2 else -1]:
            alone[graph] += await conversation(clients, graph, 1, pair)

    rounds = {graph: [] for graph in GRAPHS}
    for number in range(options.rounds):
        for graph in GRAPHS[:: 1 if number % 2 else -1]:
            began, cpu = time.perf_counter(), cpu_seconds(running.values())
            talks = await asyncio.gather(
                *(conversation(clients, graph, options.turns, n) for n in range(options.conversations))
            )
            seconds, turns = time.perf_counter() - began, [one for talk in talks for one in talk]
            rounds[graph].append((len(turns) / seconds, (cpu_seconds(running.values()) - cpu) / len(turns), turns))

    print(f"| graph | alone: median | {options.conversations} at once: turns a second | against bare | p95 ", end="")
    print("| first text: p95 | servers' CPU a turn | against bare | errors |\n|---|" + "--:|" * 8)
    errors = 0
    for graph, its in rounds.items():
        rate, cpu = (statistics.median(one[place] for one in its) for place in (0, 1))
        ratios = [[one[place] / bare[place] for one, bare in zip(its, rounds["bare"], strict=True)] for place in (0, 1)]
        of_rate, of_cpu = (f"{statistics.median(one):.2f} ({min(one):.2f}-{max(one):.2f})" for one in ratios)
        turns = [turn for one in its for turn in one[2]]
        errors += (failed := (turns + alone[graph]).count(None))
        print(
            f"| {graph} | {ms(alone[graph], 1):.0f} ms | {rate:.1f} | {of_rate} | {ms(turns, 1, 95):,.0f} ms "
            f"| {ms(turns, 0, 95):,.0f} ms | {cpu * 1000:.0f} ms | {of_cpu} | {failed} of {len(turns + alone[graph])} |"
        )
    print(f"\nMedians (and ranges) of {options.rounds} rounds. Load average: {os.getloadavg()[0]:.1f}.")
    return errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=50)
    parser.add_argument("--turns", type=int, default=2, help="in each conversation")
    parser.add_argument("--rounds", type=int, default=5, help="of the conversations, with the graphs in turn")
    parser.add_argument("--pairs", type=int, default=20, help="of single turns, one for each graph")
    parser.add_argument("--servers", type=int, default=0, help="so many on Aegra, in place of the in-memory one")
    options = parser.parse_args()
    team = {"workers": {"writer": {"does": "Writes short texts"}}}
    with (
        Script(writer=ANSWER) as script,
        site(script.url, team, (Postgres, Redis) if options.servers else ()) as (folder, env),
        servers(script.url, folder, env, options.servers) as running,
    ):
        sys.exit(bool(asyncio.run(measure(running, options))))
