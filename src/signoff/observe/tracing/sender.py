"""Speaks to Langfuse: spans by OpenTelemetry's exporter, scores by its HTTP API. Requests are made on daemon threads.

Langfuse's own client is shared by all code in the process that has the same key, cannot backdate a span, and at exit
waits for a server that does not answer.
"""

import json
import logging
import os
import threading
import time
from base64 import b64encode
from contextvars import ContextVar
from datetime import UTC, datetime
from queue import Queue
from typing import Any

import httpx
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision, TraceIdRatioBased

from signoff.domain.contracts import Json, digest, new_id
from signoff.observe.tracing.observation import Observation

log = logging.getLogger(__name__)
FULL_BATCH = 500_000
"""Bytes of scores. Langfuse takes a megabyte in one request."""
_root_of: ContextVar[str] = ContextVar("root_of", default="")


def _ids(run: str) -> tuple[int, int]:
    """Of the run's trace and of its root, which every process has to arrive at."""
    return int(digest(run)[:32], 16), int(digest(run)[32:48], 16)


class _Ids(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return _ids(_root_of.get())[0]

    def generate_span_id(self) -> int:
        # Not from `random`, which a tool may have seeded alike in two processes.
        return _ids(run)[1] if (run := _root_of.get()) else int(new_id(16), 16)


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Sender:
    def __init__(self, public_key: str, secret_key: str) -> None:
        given = os.environ.get
        url = (given("LANGFUSE_BASE_URL") or given("LANGFUSE_HOST") or "https://cloud.langfuse.com").rstrip("/")
        timeout = int(given("LANGFUSE_TIMEOUT") or 5)
        self._interval = float(given("LANGFUSE_FLUSH_INTERVAL") or 1)
        self._environment = given("LANGFUSE_TRACING_ENVIRONMENT") or None
        self._release = given("LANGFUSE_RELEASE") or None
        self._provider = TracerProvider(
            TraceIdRatioBased(float(given("LANGFUSE_SAMPLE_RATE") or 1)),
            Resource({"service.name": "signoff"}),
            shutdown_on_exit=False,
            id_generator=_Ids(),
        )
        login = b64encode(f"{public_key}:{secret_key}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "x-langfuse-ingestion-version": "4"}
        endpoint = f"{url}/{given('LANGFUSE_OTEL_TRACES_EXPORT_PATH') or 'api/public/otel/v1/traces'}"
        exporter = OTLPSpanExporter(endpoint, headers=headers, timeout=timeout, compression=Compression.Gzip)
        self._provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=self._interval * 1000))
        # The scope names the dialect that the attributes are in, which is that of this version of Langfuse's SDK.
        self._tracer = self._provider.get_tracer("langfuse-sdk", "5.3.0", attributes={"public_key": public_key})
        self._api = httpx.Client(base_url=url, headers=headers | {"Content-Type": "application/json"}, timeout=timeout)
        self._scores: Queue[str] = Queue(10_000)
        self._flushes: Queue[threading.Event] = Queue()
        self._hurry = threading.Event()
        for work in (self._send_scores, self._flush_when_asked):  # Python starts no thread once it is exiting.
            threading.Thread(target=work, name="signoff-tracing", daemon=True).start()

    def observe(self, run: str, session: str, user: str, seen: Observation) -> None:
        attributes = {
            "langfuse.trace.name": "signoff",
            "session.id": session,
            "user.id": user,
            "langfuse.trace.tags": seen.tags or None,
            "langfuse.environment": self._environment,
            "langfuse.release": self._release,
            "langfuse.observation.type": seen.type,
            "langfuse.observation.level": seen.level,
            "langfuse.observation.status_message": seen.message or None,
            "langfuse.observation.input": _text(seen.input),
            "langfuse.observation.output": _text(seen.output),
            "langfuse.observation.model.name": seen.model,
            "langfuse.observation.usage_details": _text(seen.usage),
            "langfuse.observation.cost_details": None if seen.usd is None else _text({"total": seen.usd}),
            "langfuse.internal.is_app_root": seen.root,
            **{f"langfuse.observation.metadata.{name}": json.dumps(value) for name, value in seen.metadata.items()},
        }
        parent = trace.NonRecordingSpan(trace.SpanContext(*_ids(run), is_remote=True))
        token = _root_of.set(run if seen.root else "")
        try:
            span = self._tracer.start_span(
                seen.name,
                Context() if seen.root else trace.set_span_in_context(parent, Context()),
                attributes={key: value for key, value in attributes.items() if value is not None},
                start_time=int(seen.start * 1e9),
            )
        finally:
            _root_of.reset(token)
        span.end(int((seen.start if seen.type == "event" else time.time()) * 1e9))

    def score(self, run: str, name: str, value: str, comment: str | None, metadata: Json) -> None:
        trace_id = _ids(run)[0]
        if self._provider.sampler.should_sample(None, trace_id, name).decision is not Decision.DROP:
            score = {"id": new_id(32), "traceId": f"{trace_id:032x}", "name": name, "value": value}
            more = {"dataType": "CATEGORICAL", "comment": comment, "metadata": metadata}
            more |= {"environment": self._environment, "timestamp": datetime.now(UTC).isoformat()}
            self._scores.put_nowait(json.dumps(score | {key: item for key, item in more.items() if item}))

    def flush(self, seconds: float) -> bool:
        self._flushes.put(done := threading.Event())
        return done.wait(seconds)

    def _flush_when_asked(self) -> None:
        while done := self._flushes.get():
            self._hurry.set()
            self._provider.force_flush()
            self._scores.join()
            self._hurry.clear()
            done.set()

    def _send_scores(self) -> None:
        while batch := [self._scores.get()]:
            self._hurry.wait(self._interval)
            while not self._scores.empty() and len(batch) < 100 and sum(map(len, batch)) < FULL_BATCH:
                batch.append(self._scores.get())
            if fault := self._post(f"[{','.join(batch)}]"):
                log.warning("Langfuse did not take all of %d scores (%s).", len(batch), fault)
            for _ in batch:
                self._scores.task_done()

    def _post(self, scores: str) -> str:
        """Returns what went wrong. A 207 means that some were taken, and Langfuse asks that it is not retried."""
        for pause in (0, 0.5, 1):
            time.sleep(pause)
            try:
                status = self._api.post("api/public/scores", content=scores).status_code
            except Exception as error:
                fault = type(error).__name__
                continue
            fault = "" if status in (200, 202) else f"HTTP {status}"
            if status < 500 and status != 429:
                break
        return fault
