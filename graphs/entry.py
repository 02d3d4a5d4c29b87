"""The graph that a LangGraph server loads: the team in SIGNOFF_TEAM, else `./team.yaml`, else the example."""

import os

from signoff.domain.errors import TeamError
from signoff.graphs.team import wire
from signoff.ledger import open_ledger
from signoff.runs.services import Services
from signoff.team import loader

loaded = loader.load(loader.find(os.environ.get("SIGNOFF_TEAM") or None))
# A key that happens to be in a server's environment must not decide where its users' text goes, or who pays.
if loaded.guessed and loaded.team.path.resolve() != loader.EXAMPLE.resolve():
    raise TeamError(
        f"{loaded.team.path} names no models and a server does not guess them: "
        "add `models: {cheap: {model: gpt-6-luna}}`, or `{model: embedded}` for the local one."
    )

loaded.require_deps()
services = Services.of(loaded, open_ledger())
graph = wire(services)
