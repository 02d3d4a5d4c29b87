"""Document search: how often it finds the right XQuAD passage (Artetxe et al. 2020), and its speed on a large folder.

The ranking's weights were chosen on the even-numbered articles' questions. The others are held out.
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import passages
from busy import busy

from signoff.domain.encoders import ENGLISH, MULTILINGUAL
from signoff.models import encoder
from signoff.team import schema
from signoff.tools.base import Invocation
from signoff.tools.documents import tool as documents
from signoff.tools.documents.passage_index import MEANING, PassageIndex

OPEN = """
import sys, time
from pathlib import Path
started = time.perf_counter()
from signoff.tools.documents.passage_index import PassageIndex
imported = time.perf_counter()
PassageIndex({Path(sys.argv[1]): "primary"}).search("Who founded the university?", 5)
print(f"reopened and searched in {time.perf_counter() - imported:.2f} s, after {imported - started:.2f} s of imports")
"""


def score(index: PassageIndex, questions: list[passages.Question], meaning: float) -> str:
    """A hit is right if it is from the question's file. `compact` is what a small model gets."""
    first = top = reciprocal = held = chars = 0
    for question, answer, name, _ in questions:
        hits = index.search(question, documents.HITS, meaning).hits
        refs = [hit.source.ref for hit in hits]
        first, top = first + (name in refs[:1]), top + (name in refs[:3])
        reciprocal += 1 / (refs.index(name) + 1) if name in refs else 0
        compact = [hit.source for hit in documents._best(hits)]
        held += any(source.ref == name and answer in source.text for source in compact)
        chars += sum(len(source.text) for source in compact)
    n = len(questions)
    return (
        f"meaning {meaning:.2f}, {n} questions: first {first / n:.2%}, top 3 {top / n:.2%}, MRR {reciprocal / n:.4f}; "
        f"compact holds the answer {held / n:.2%} in {chars / n:.0f} characters"
    )


def accuracy(data: Path, folder: Path) -> None:
    questions = passages.write(data, folder)
    tuning, held_out = ([one for one in questions if one.article % 2 == half] for half in (0, 1))
    model, encode = encoder.load(), encoder.load().encode
    once = cache(lambda text: encode([text]))
    model.encode = lambda texts: once(*texts)  # each question is asked several times
    index = PassageIndex({folder: "primary"})
    for label, asked, meanings in (
        ("tuning", tuning, (0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1)),
        ("held out", held_out, (0, MEANING)),
        ("all", questions, (0, MEANING)),
    ):
        for meaning in meanings:
            print(f"{label}: {score(index, asked, meaning)}", flush=True)


def languages(data: Path, folder: Path, codes: list[str], source: str) -> None:
    encoder.load(source)  # without it, search would fall back to keywords and measure something else
    for language in codes:
        questions = passages.write(data, folder / language, language)
        index = PassageIndex({folder / language: "primary"}, source)
        print(f"{language}: {score(index, questions, MEANING)}", flush=True)


def speed(data: Path, folder: Path, count: int) -> None:
    """Each document is two random sentences of XQuAD, so words are as common as they are in prose."""
    rng, texts = random.Random(0), [passage for article in passages.articles(data) for passage in article["paragraphs"]]
    sentences = [sentence for passage in texts for sentence in re.split(r"(?<=\.) ", passage["context"])]
    for number in range(count):
        path = folder / f"{number % 100}" / f"{number}.md"
        path.parent.mkdir(exist_ok=True)
        path.write_text(" ".join(rng.sample(sentences, 2)), encoding="utf-8")
    encoder.load()  # a download is no part of the first index
    tool = documents.build([schema.Documents(documents=folder)])

    def timed(query: str) -> tuple[float, float]:
        wall, cpu = time.perf_counter(), time.process_time()
        tool.call({"query": query}, Invocation())
        return time.perf_counter() - wall, time.process_time() - cpu

    print("first index: {:.0f} s ({:.0f} s of CPU)".format(*timed("first")), flush=True)
    queries = [qa["question"] for qa in rng.sample([qa for passage in texts for qa in passage["qas"]], 100)]
    for others in (0, 1):
        with busy(others):
            times = sorted(timed(query)[0] * 1000 for query in queries)
        print(
            f"a query, beside {others} busy processes: median {statistics.median(times):.0f} ms, p95 {times[94]:.0f} ms"
        )
    for _ in range(3):
        subprocess.run([sys.executable, "-c", OPEN, folder], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "languages", "multilingual", "speed"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=10_000, help="for `speed`")
    parser.add_argument("--languages", nargs="+", help="for `languages` and `multilingual`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as place:
        os.environ["SIGNOFF_HOME"] = state
        if options.what == "speed":
            speed(options.data, Path(place), options.documents)
        elif options.what == "languages":
            languages(options.data, Path(place), options.languages or ["de", "zh", "ar"], ENGLISH)
        elif options.what == "multilingual":
            languages(options.data, Path(place), options.languages or ["de", "zh", "ar"], MULTILINGUAL)
        else:
            accuracy(options.data, Path(place))
