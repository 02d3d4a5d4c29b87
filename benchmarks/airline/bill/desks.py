"""The airline's workers, and a Signoff team of them that is set up as `signoff init` sets up its own."""

import io
import json
import os
import re
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import yaml
from consent import write_confirming_team
from recorded_runs import WRITE, called

from signoff.cli.team import init
from signoff.domain.contracts import Json

ALONE = {"agent": "Books, changes and cancels flight reservations, and handles complaints about flights"}
DESKS = {
    "booking": "Books a new flight reservation",
    "changes": "Changes the flights, cabin, bags, passengers or insurance of a reservation",
    "cancelling": "Cancels a reservation, and says what is refunded",
    "complaints": "Handles complaints about delayed or cancelled flights, and compensation",
}
"""The four parts of the airline's policy."""
_OWNERS = {"book": "booking", "update": "changes", "cancel": "cancelling", "send": "complaints"}
_TOPICS = {
    "complaints": r"delay|compensat|cancell?ed flight|was cancell?ed",
    "cancelling": r"\bcancel|refund",
    "changes": r"chang|modif|upgrad|\badd\b|remov",
    "booking": r"\bbook\b",
}


def desk(record: Json) -> str:
    """A conversation stays at one desk: that of its first write, or else of the first topic that its customer names."""
    writes = filter(WRITE.match, (called(message)[0] for message in record["traj"]))
    said = (message["content"] for message in record["traj"] if message["role"] == "user")
    topics = (name for text in said for name, sign in _TOPICS.items() if re.search(sign, text, re.IGNORECASE))
    return _OWNERS.get(next(writes, "").partition("_")[0]) or next(topics, "changes")


def as_init_writes(folder: Path) -> Json:
    with patch.dict(os.environ, OPENAI_API_KEY="unused"), redirect_stdout(io.StringIO()):
        init(folder)
    return yaml.safe_load((folder / "team.yaml").read_text(encoding="utf-8"))


def write_teams(folder: Path, recorded: Sequence[Json], data: Path) -> tuple[Path, Path, Path]:
    """A team of one, one of four desks, and that with `same_worker`. Each worker has all of init's checks."""
    shop = as_init_writes(folder / "shop")
    team = json.loads(write_confirming_team(folder, recorded, data).read_text())
    checks = {json.dumps(check): check for worker in shop["workers"].values() for check in worker["checks"]}
    agent = team["workers"]["agent"]
    worker = {"instructions": agent["instructions"], "tools": agent["tools"], "checks": list(checks.values())}

    def tools(name: str) -> list[Json]:
        """Every look-up and the transfer, and the writes that the desk's conversations make."""
        made = {called(message)[0] for record in recorded if desk(record) == name for message in record["traj"]}
        names = (tool["python"].partition(":")[2] for tool in agent["tools"])
        return [tool for tool, its in zip(agent["tools"], names, strict=True) if its in made or not WRITE.match(its)]

    shapes = {
        folder / "alone.yaml": {name: worker | {"does": does} for name, does in ALONE.items()},
        folder / "desks.yaml": {name: worker | {"does": does, "tools": tools(name)} for name, does in DESKS.items()},
    }
    for file, workers in shapes.items():
        file.write_text(json.dumps(shop | {"workers": workers, "routes": [], "rules": team["rules"]}))
    alone, desks = shapes
    tiers = ["routes", "follow_up", "classifier", "same_worker", "model"]
    (staying := folder / "staying.yaml").write_text(
        json.dumps(json.loads(desks.read_text()) | {"router": {"tiers": tiers}})
    )
    return alone, desks, staying
