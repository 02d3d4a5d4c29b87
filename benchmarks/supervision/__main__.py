"""Measures what supervision costs in Signoff and in three peers, against one scripted model."""

import argparse
import statistics
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import chart
import systems
import workload
from endpoint import Host
from measure import Measured, measure

SHORT, LONG, FEW, REPEATS = 10, 50, 60, 5


def table(title: str, rows: Sequence[dict[str, object]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return f"{title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def _bill(run: Measured, facts: int) -> dict[str, object]:
    return {
        "system": run.name,
        "calls": len(run.supervision),
        "tokens": f"{run.tokens:,}",
        "dollars": f"{run.usd():.4f}",
        "dollars, cached": f"{run.usd(cached=True):.4f}",
        "workers' input": f"{run.workers_input:,}",
        "facts": f"{run.facts}/{facts}",
    }


def _saving(run: Measured, peers: Sequence[Measured]) -> str:
    """Each figure is against whichever of the peers does best on it."""
    metrics = (Measured.usd, lambda one: one.usd(cached=True), lambda one: one.tokens)
    return " / ".join(f"{min(map(metric, peers)) / metric(run):.1f}" for metric in metrics)


def cost(host: Host, out: Path) -> Iterator[str]:
    strong, cheap, ours, levers = (
        [measure(host, system, SHORT) for system in group]
        for group in (systems.PEERS, systems.CHEAP_PEERS, systems.SIGNOFF, systems.LEVERS)
    )
    defaults = measure(host, systems.DEFAULTS, SHORT)
    chart.draw([*strong, *cheap, *ours], SHORT, out / "supervision.svg")
    yield table(f"Supervision at {SHORT} hops", [_bill(run, SHORT) for run in (defaults, *strong, *cheap, *ours)])
    against = {peer.name: [peer] for peer in (defaults, strong[0], cheap[0])}
    against |= {"best peer on gpt-5": strong, "best peer on gpt-5-mini": cheap}
    yield table(
        "Times fewer dollars / cached dollars / tokens",
        [{"system": run.name} | {name: _saving(run, peers) for name, peers in against.items()} for run in ours],
    )
    yield table("Each lever alone", [_bill(run, SHORT) | {"times fewer": _saving(run, strong[:1])} for run in levers])
    yield table("Where the dollars go when the plan holds", _profile(ours[systems.SIGNOFF.index(systems.PLAN)]))
    yield table("Reports full of figures", [_dense(host, system) for system in (*systems.CHEAP_PEERS, systems.PLAN)])


def _profile(run: Measured) -> list[dict[str, object]]:
    sides = [
        (f"{call.agent}, {side}", replace(run, calls=[replace(call, **{other: 0})]))
        for call in run.supervision
        for side, other in (("input", "output"), ("output", "input"))
    ]
    return [{"part": name, "tokens": f"{side.tokens:,}", "dollars": f"{side.usd():.5f}"} for name, side in sides]


def _dense(host: Host, system: systems.System) -> dict[str, object]:
    run, careless = measure(host, system, SHORT, case="dense"), measure(host, system, SHORT, case="careless")
    facts = SHORT * workload.DENSE_FACTS
    return {name: value for name, value in _bill(run, facts).items() if name != "workers' input"} | {
        "facts, careless model": f"{careless.facts}/{facts}",
        "largest input": f"{max(call.input for call in run.supervision):,}",
        "largest output": f"{max(call.output for call in run.supervision):,}",
        "answer": f"{run.answer:,}",
    }


def overhead(host: Host) -> Iterator[str]:
    arms = [(system, "async") for system in (*systems.PEERS, systems.PLAN, systems.EVERY_HOP)]
    arms += [(replace(system, name=f"{system.name}, ledger only"), None) for system, _ in arms[-2:]]
    for system, durability in arms:
        measure(host, system, 4, durability)  # imports and caches are not part of a hop
    rounds = [[measure(host, system, LONG, durability) for system, durability in arms] for _ in range(REPEATS)]
    rows = []
    for (system, durability), runs in zip(arms, zip(*rounds, strict=True), strict=True):
        cpu = [run.cpu * 1000 / LONG for run in runs]
        at_exit = measure(host, system, LONG, "exit") if durability else runs[0]
        rows.append(
            {name: value for name, value in _bill(runs[0], LONG).items() if name not in ("calls", "dollars, cached")}
            | {
                "CPU ms a hop": f"{statistics.median(cpu):.1f} ({min(cpu):.1f}-{max(cpu):.1f})",
                "MB": f"{runs[0].stored / 1e6:.2f}",
                "MB, saved at exit": f"{at_exit.stored / 1e6:.2f}",
            }
        )
    yield table(f"At {LONG} hops: the median (and range) of {REPEATS} interleaved runs", rows)


def growth(host: Host) -> Iterator[str]:
    """A short run is measured twice before the long one and twice after it, so that a change of pace hits both."""
    rows = []
    for system, durability, most in (
        (systems.EVERY_HOP, "async", 1000),
        (systems.TURNS, None, 600),
        (systems.TURNS, "async", 600),
        (systems.BARE_CHAT, "async", 600),
    ):
        measure(host, system, 4, durability)
        *shorts, long = (measure(host, system, hops, durability) for hops in (FEW, FEW, most))
        shorts += [measure(host, system, FEW, durability) for _ in range(2)]
        at_first, later = statistics.median(run.cpu for run in shorts) * 1000 / FEW, long.cpu * 1000 / most
        routing = (
            max((c.input + c.output for c in run.calls if c.agent == "router"), default=0) for run in (shorts[0], long)
        )
        rows.append(
            {
                "system": system.name + ("" if durability else ", ledger only"),
                "hops": f"{FEW}; {most:,}",
                "largest routing call": "; ".join(f"{tokens:,}" for tokens in routing),
                "kB a hop": f"{shorts[0].stored / 1e3 / FEW:.1f}; {long.stored / 1e3 / most:.1f}",
                "CPU ms a hop": f"{at_first:.1f}; {later:.1f}",
                "times as much": f"{later / at_first:.2f}",
            }
        )
    yield table("Growth", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("cost", "overhead", "growth"))
    parser.add_argument("--out", type=Path, default=Path(), help="the folder in which `cost` draws its chart")
    options = parser.parse_args()
    part = {"cost": partial(cost, out=options.out), "overhead": overhead, "growth": growth}[options.part]
    warnings.filterwarnings("ignore", module="langgraph_supervisor")  # it uses parts of LangGraph that are deprecated
    with Host() as host:
        print(*part(host), sep="\n")


if __name__ == "__main__":
    main()
