"""Limits and a server's settings. They travel in the environment, which is all that `langgraph dev` passes on."""

import os
import re

from signoff.domain.errors import SignoffError

ORIGINS = "SIGNOFF_ALLOW_ORIGINS"
MAX_BODY, RATE = "SIGNOFF_MAX_BODY", "SIGNOFF_RATE"
DRAIN = "SIGNOFF_DRAIN"
JWT_SECRET = "SIGNOFF_OPENWEBUI_JWT_SECRET"
MAX_RUNS, MAX_QUEUE = "SIGNOFF_MAX_RUNS", "SIGNOFF_MAX_QUEUE"
DEFAULTS = {MAX_BODY: 4_000_000, RATE: 3000, DRAIN: 25, MAX_RUNS: 128, MAX_QUEUE: 1000}


def limit(name: str) -> int:
    given = os.environ.get(name) or str(DEFAULTS[name])
    if not given.isdecimal() or int(given) < 1:
        raise SignoffError(f"{name} is {given!r}. Set it to a whole number above 0, such as {DEFAULTS[name]}.")
    return int(given)


def allowed_origins() -> frozenset[str]:
    origins = frozenset(origin.lower().rstrip("/") for origin in os.environ.get(ORIGINS, "").replace(",", " ").split())
    for origin in origins:
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*?#@]+", origin):
            raise SignoffError(f"{origin!r} is not an origin. Give a scheme and a host: https://smith.langchain.com.")
    return origins
