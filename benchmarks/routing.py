"""Tier 1 on CLINC150 (Larson et al. 2019), with its ten domains as workers.

`--split val` learns from train alone, and is the one to tune on. `--split test` learns from train and val.
"""

import argparse
import json
import math
import random
import statistics
import time
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from signoff.domain.contracts import digest
from signoff.models import encoder
from signoff.routing.classifier import calibration
from signoff.routing.classifier.evaluation import evaluate
from signoff.routing.classifier.examples import Example, distinct
from signoff.routing.classifier.reader import Classifier, Reading

STRICT, DEFAULT, DRAWS = 0.995, 0.95, 3
SHARES = ("coverage", "precision", "out_of_scope_passed_up", "precision_with_out_of_scope", "best_guess_accuracy")


def splits(data: Path) -> dict[str, list[Example]]:
    domains, full = (json.loads((data / "clinc150" / name).read_bytes()) for name in ("domains.json", "data_full.json"))
    worker = {intent: domain for domain, intents in domains.items() for intent in intents} | {"oos": ""}
    return {name: [Example(text, worker[intent]) for text, intent in rows] for name, rows in full.items()}


def cached_encoder(sets: list[list[Example]], folder: Path):
    """Encodes each split once for all runs."""
    live, known = encoder.load().encode, {}
    for rows in sets:
        texts = [one.text for one in rows]
        if not (path := folder / f"clinc-{digest([encoder.NAME, texts])[:12]}.npy").exists():
            np.save(partial := path.with_name("unfinished.npy"), live(texts))
            partial.replace(path)
        known |= dict(zip(texts, np.load(path), strict=True))

    def encode(texts):
        known.update((text, live([text])[0]) for text in texts if text not in known)
        return np.array([known[text] for text in texts])

    return encode


class Peer:
    """semantic-router's defaults on the same encoder. Its calibrator and the bound share the held-out rows."""

    def __init__(self, train: list[Example], held_out: list[Example], encode) -> None:
        from semantic_router import IndexedRouter, Route
        from semantic_router.encoders import DenseEncoder

        class Same(DenseEncoder):
            def __call__(self, docs):
                return encode(docs).tolist()

        workers = sorted({one.worker for one in train})
        routes = [Route(name=name, utterances=[one.text for one in train if one.worker == name]) for name in workers]
        self.router = IndexedRouter(Same(name=encoder.NAME), routes)
        self.router.fit([one.text for one in held_out[::2]], [one.worker or None for one in held_out[::2]])
        choices = [(self.router(one.text), one.worker) for one in held_out[1::2] if one.worker]
        self.trials = [(choice.confidence, choice.name == worker) for choice, worker in choices]
        self.threshold, self.choose = math.inf, cache(self.router)

    def read(self, request: str) -> Reading:
        choice = self.choose(request)
        return Reading(choice.name, settled=choice.confidence >= self.threshold)


def milliseconds(classifier: Classifier, test: list[Example]) -> dict[str, float]:
    """One request at a time, with nothing cached."""
    live, clock, started = replace(classifier, encode=encoder.load().encode), [], time.process_time()
    for one in random.Random(0).sample(test, 1000):
        before = time.perf_counter()
        live.read(one.text)
        clock.append(1000 * (time.perf_counter() - before))
    cpu = 1000 * (time.process_time() - started) / len(clock)
    return {"median": statistics.median(clock), "p95": statistics.quantiles(clock, n=20)[-1], "mean_cpu": cpu}


def two_parts(classifier: Classifier, test: list[Example]) -> dict[str, float]:
    """Pairs of requests for different workers, joined by "and"."""
    draw, inside = random.Random(0), [one for one in test if one.worker]
    pairs = [pair for pair in (draw.sample(inside, 2) for _ in range(500)) if pair[0].worker != pair[1].worker]
    readings = [(classifier.read(f"{a.text} and {b.text}"), [a.worker, b.worker]) for a, b in pairs]
    return {
        "pairs": len(pairs),
        "split_rightly": statistics.mean([worker for worker, _ in read.parts] == both for read, both in readings),
        "settled_as_one": statistics.mean(read.settled for read, _ in readings),
        "single_requests_split": statistics.mean(bool(classifier.read(one.text).parts) for one in inside),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=("val", "test"), default="val")
    parser.add_argument("--peer", action="store_true", help="measure semantic-router too")
    parser.add_argument("--out", type=Path, required=True, help="a folder that keeps the encoded requests")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    data = splits(args.data)
    learned = ["train", "val"] if args.split == "test" else ["train"]
    encode = cached_encoder(
        [data[prefix + name] for name in {*learned, args.split} for prefix in ("", "oos_")], args.out
    )
    train, strangers = ([one for name in learned for one in data[prefix + name]] for prefix in ("", "oos_"))
    test = data[args.split] + data[f"oos_{args.split}"]

    def row(name: str, classifiers) -> None:
        """The mean over classifiers, of those that have the figure."""
        results = [evaluate(classifier, test) for classifier in classifiers]
        figures = {key: [result[key] for result in results if result[key] is not None] for key in SHARES}
        cells = (f"{statistics.mean(values):.2%}" if values else "-" for values in figures.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print(f"| examples, target | {' | '.join(key.replace('_', ' ') for key in SHARES)} |\n|{'---|' * 6}")
    full = Classifier.fit(distinct(train + strangers), (), STRICT, encode)
    row(f"all, {STRICT:.1%}", [full])
    row(f"all but those out of scope, {STRICT:.1%}", [Classifier.fit(distinct(train), (), STRICT, encode)])
    others = {"ms": milliseconds(full, test), "two_parts": two_parts(full, test)}
    by_worker = [[one for one in train if one.worker == name] for name in full.workers]
    for count, target in ((5, DEFAULT), (20, DEFAULT), (150, DEFAULT), (150, STRICT)):
        draws = (
            [one for rows in by_worker for one in random.Random(seed).sample(rows, count)] for seed in range(DRAWS)
        )
        row(f"{count} a worker, {target:.1%}", (Classifier.fit(distinct(draw), (), target, encode) for draw in draws))
    if args.peer:
        # The peer takes many minutes on all the examples. It gets 150 a worker, and 1,000 more to calibrate on.
        few = [one for rows in by_worker for one in random.Random(0).sample(rows, 150)]
        peer = Peer(few, random.Random(0).sample(sorted(set(train) - set(few)), 1000), encode)
        name = f"semantic-router {version('semantic-router')}, 150 a worker"
        for target in (DEFAULT, STRICT):
            peer.threshold = calibration.bounded(peer.trials, target)
            row(f"{name}, {target:.1%}", [peer])
    for name, figures in others.items():
        print(f"{name}: {', '.join(f'{key} {value:.3g}' for key, value in figures.items())}")


if __name__ == "__main__":
    main()
