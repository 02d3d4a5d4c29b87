"""A guess for a team with too few examples: the worker whose own words or data come closest to the request."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache

from signoff.domain.errors import ToolError
from signoff.models import encoder
from signoff.team.schema import Team, Worker
from signoff.tools.base import Tool

_ORDER = re.compile(r"\W*(?:(?:please|kindly|(?:can|could|would|will) you)\W+){0,3}(\w+)", re.IGNORECASE)


def nearest(request: str, team: Team, tools: Mapping[str, Mapping[str, Tool]]) -> str:
    [asked] = encoder.load().encode([request])

    def closeness(name: str) -> float:
        known = _known(team.workers[name], tools.get(name, {}).values())
        return max(float((vectors @ asked).max(initial=-1)) for vectors in known)

    # "Credit 15 on invoice 5002" is closer to a table of invoices than to `credit_invoice`, but for its verb.
    verb = found[1].lower() if (found := _ORDER.match(request)) else ""
    able = [name for name in team.workers if any(_does(tool, verb) for tool in tools.get(name, {}).values())]
    return max(able or team.workers, key=closeness)


def _does(tool: Tool, verb: str) -> bool:
    starts = (re.split(r"[\W_]", text.lower())[0] for text in (tool.name, tool.description))
    return tool.effect != "read" and bool(verb) and verb in starts


def _known(worker: Worker, tools: Iterable[Tool]) -> list[encoder.Vectors]:
    texts, known = [worker.does, *worker.examples], []
    for tool in tools:
        if tool.topics:
            with suppress(ToolError):  # The worker will meet the same error, and report it.
                known.append(tool.topics())
        else:
            texts.append(tool.description)
    return [_encoded(tuple(texts)), *known]


@lru_cache(maxsize=64)
def _encoded(texts: tuple[str, ...]) -> encoder.Vectors:
    return encoder.load().encode(texts)
