"""A team's classifier: made from its file and from what it has learned."""

import logging
import math
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from signoff.domain.encoders import Source
from signoff.domain.errors import SignoffError
from signoff.ledger import open_ledger
from signoff.ledger.learned import lessons
from signoff.policies.language.text import clean
from signoff.routing.classifier import calibration, store
from signoff.routing.classifier.examples import Example, distinct, read_csv
from signoff.team.schema import EMBEDDED, Team

if TYPE_CHECKING:
    from signoff.routing.classifier.reader import Classifier

_loading = threading.Lock()


def load(team: Team) -> "Classifier | None":
    """Cheap enough for every request. None where a classifier has no job, or cannot be had: it never fails a run."""
    if len(team.workers) < 2 or not team.uses("classifier"):
        return None
    path = store.learned_file(team.path)
    stamp = store.stamp(path)
    if not (stamp or _written(team) or (team.models and team.model("cheap").small)):
        return None
    does = tuple(Example(worker.does, name) for name, worker in team.workers.items())
    with _loading:
        return _loaded(path, stamp, _written(team), does, team.router.precision, team.encoder_source)


@lru_cache(maxsize=8)
def _loaded(
    path: Path, _stamp: str, written: tuple[Example, ...], does: tuple[Example, ...], precision: float, source: Source
) -> "Classifier | None":
    try:
        examples = _merged(store.read(path), written, [one.worker for one in does])
        return store.fitted(path.with_name("index.npz"), examples, does, precision, source)
    except SignoffError as error:
        logging.getLogger("signoff").warning("Routing without the classifier. %s", error)
        return None


def _written(team: Team) -> tuple[Example, ...]:
    return tuple(Example(text, name) for name, worker in team.workers.items() for text in worker.examples)


def _merged(learned: store.Learned, written: Sequence[Example], workers: Sequence[str]) -> list[Example]:
    """The team file overrules a CSV, and a CSV a run. A dropped worker's examples lie idle until it is back."""
    return distinct(one for one in (*learned.examples, *written) if not one.worker or one.worker in workers)


def needs(team: Team) -> str | None:
    """What it would take for the classifier to settle requests. None if it does, or has no job."""
    if len(team.workers) < 2 or not team.uses("classifier"):
        return None
    try:
        learned = store.read(store.learned_file(team.path))
    except SignoffError as error:
        return str(error)
    labels = [one.worker for one in _merged(learned, _written(team), list(team.workers)) if one.worker]
    goal = f"To settle requests at {team.router.precision * 100:g}% precision, the router's classifier needs"
    how = "add `examples`, or run `signoff router train`."
    if (short := calibration.fewest(team.router.precision) - len(labels)) > 0:
        return f"{goal} at least {short} more example{'s' * (short > 1)} (it has {len(labels)}): {how}"
    if bare := [name for name in team.workers if name not in labels]:
        return f"{goal} examples for {', '.join(bare)}: {how}"
    if (classifier := load(team)) and math.isinf(classifier.threshold):
        return f"{goal} more examples, as it confuses some of its {len(labels)}. Try twice as many: {how}"
    return None


def train(team: Team, files: Sequence[Path] = (), *, reset: bool = False) -> store.Learned:
    """Learns from the ledger's accepted runs, afresh, and from `files`. A file replaces what it taught before."""
    path, ledger = store.learned_file(team.path), open_ledger()
    taught = {clean(str(file.resolve())): read_csv(file, team.workers) for file in files}
    small = {EMBEDDED, *(model.model for model in team.models.values() if model.small)}
    runs = distinct(Example(*lesson) for lesson in lessons(ledger.db, str(team.path), small))
    with ledger.atomic(path.parent.name):  # of two that train at once, neither loses its files
        learned = store.Learned() if reset else store.read(path)
        learned.runs, learned.files = runs, learned.files | taught
        store.save(path, learned)
    return learned
