"""Prometheus metrics. A label holds a word of Signoff's or an agent's name from the team file, and never a user's."""

import asyncio
from typing import get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Counter, Gauge, generate_latest
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from signoff.domain.records import RunStatus
from signoff.ledger import vitals
from signoff.ledger.entries import Entry
from signoff.runs.services import Services

PATH = "/metrics"
_GAUGES = {
    "running": ("signoff_runs_running", "Runs at work, in all processes."),
    "waiting": ("signoff_approvals_waiting", "Approvals that wait for a person, in all processes."),
    "unknown": ("signoff_effects_unknown", "Effects that were begun and whose end nobody knows, in all processes."),
}
_ENDS = [status for status in get_args(RunStatus) if status not in ("running", "waiting")]


class Metrics:
    """Counters count what this process commits. Gauges are read from the ledger."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._registry = registry = CollectorRegistry()

        def counter(name: str, means: str, *labels: str) -> Counter:
            return Counter(f"signoff_{name}", means, labels, registry=registry)

        self._runs = counter("runs", "Runs that have ended.", "status")
        self._calls = counter("model_calls", "Model calls that have ended.", "agent", "status")
        self._tokens = counter("tokens", "Tokens. Input includes cached.", "agent", "kind")
        self._usd = counter("cost_usd", "Dollars, of the calls whose price is known.", "agent")
        self._verdicts = counter("verdicts", "Verdicts on answers, actions and runs.", "decision")
        self._gauges = {status: Gauge(*about, registry=registry) for status, about in _GAUGES.items()}
        for status in _ENDS:  # a series that first appears at 1 shows no increase
            self._runs.labels(status)
        services.ledger.entries.listen("metrics", self._count, "status", "usage", "verdict")

    def before(self, app: ASGIApp) -> ASGIApp:
        """As middleware, because LangGraph's own `/metrics` would shadow a route. The guard admits only admins."""

        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            scraped = scope.get("path") == PATH
            await (await asyncio.to_thread(self._scrape) if scraped else app)(scope, receive, send)

        return answer

    def _count(self, entry: Entry) -> None:
        body = entry.body
        if entry.kind == "status" and body["status"] in _ENDS:
            self._runs.labels(body["status"]).inc()
        elif entry.kind == "verdict":
            self._verdicts.labels(body["decision"]).inc()
        elif entry.kind == "usage":
            self._calls.labels(entry.agent, "failed" if "error" in body else "done").inc()
            self._usd.labels(entry.agent).inc(body["usd"] or 0)
            for kind in ("input", "cached", "output"):
                self._tokens.labels(entry.agent, kind).inc(body[f"{kind}_tokens"])

    def _scrape(self) -> Response:
        for status, count in vitals.open_work(self._services.ledger.db, str(self._services.team.path)).items():
            self._gauges[status].set(count)
        return Response(generate_latest(self._registry), 200, {"Cache-Control": "no-store"}, CONTENT_TYPE_PLAIN_0_0_4)
