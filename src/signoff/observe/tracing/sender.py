"""The only module that imports the Langfuse SDK. Every request is made on a daemon thread.

It uses the SDK's span processor and score queue, and not its client. The client is shared by all code in the process
that has the same key, cannot backdate a span, and at exit waits for a server that does not answer.
"""

import json
import os
import threading
import time
from contextvars import ContextVar
from datetime import UTC, datetime
from queue import Queue
from typing import Any

import langfuse
from langfuse import LangfuseOtelSpanAttributes as Key
from langfuse._client.span_processor import LangfuseSpanProcessor
from langfuse._task_manager.score_consumer import ScoreConsumer
from langfuse.api import LangfuseAPI
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision, TraceIdRatioBased

from signoff.domain.contracts import Json, digest, new_id
from signoff.observe.tracing.observation import Observation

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
        self._environment = given("LANGFUSE_TRACING_ENVIRONMENT") or None
        self._release = given("LANGFUSE_RELEASE") or None
        self._provider = TracerProvider(
            TraceIdRatioBased(float(given("LANGFUSE_SAMPLE_RATE") or 1)),
            Resource({"service.name": "signoff"}),
            shutdown_on_exit=False,
            id_generator=_Ids(),
        )
        self._provider.add_span_processor(
            LangfuseSpanProcessor(
                public_key=public_key,
                secret_key=secret_key,
                base_url=url,
                timeout=timeout,
                flush_interval=float(given("LANGFUSE_FLUSH_INTERVAL") or 1),
            )
        )
        self._tracer = self._provider.get_tracer(
            "langfuse-sdk", langfuse.__version__, attributes={"public_key": public_key}
        )
        api = LangfuseAPI(base_url=url, username=public_key, password=secret_key, timeout=timeout)
        self._scores: Queue[Json] = Queue(10_000)
        self._scoring = ScoreConsumer(score_queue=self._scores, identifier=0, api_client=api)
        self._scoring.start()
        # Started now, because Python starts no thread once it is exiting.
        self._flushes: Queue[threading.Event] = Queue()
        threading.Thread(target=self._flush_when_asked, name="signoff-tracing", daemon=True).start()

    def observe(self, run: str, session: str, user: str, seen: Observation) -> None:
        attributes = {
            Key.TRACE_NAME: "signoff",
            Key.TRACE_SESSION_ID: session,
            Key.TRACE_USER_ID: user,
            Key.TRACE_TAGS: seen.tags or None,
            Key.ENVIRONMENT: self._environment,
            Key.RELEASE: self._release,
            Key.OBSERVATION_TYPE: seen.type,
            Key.OBSERVATION_LEVEL: seen.level,
            Key.OBSERVATION_STATUS_MESSAGE: seen.message or None,
            Key.OBSERVATION_INPUT: _text(seen.input),
            Key.OBSERVATION_OUTPUT: _text(seen.output),
            Key.OBSERVATION_MODEL: seen.model,
            Key.OBSERVATION_USAGE_DETAILS: _text(seen.usage),
            Key.OBSERVATION_COST_DETAILS: None if seen.usd is None else _text({"total": seen.usd}),
            **{f"{Key.OBSERVATION_METADATA}.{name}": json.dumps(value) for name, value in seen.metadata.items()},
        }
        parent = trace.NonRecordingSpan(trace.SpanContext(*_ids(run), is_remote=True))
        token = _root_of.set(run if seen.root else "")
        try:
            span = self._tracer.start_span(
                seen.name,
                Context() if seen.root else trace.set_span_in_context(parent, Context()),
                start_time=int(seen.start * 1e9),
            )
        finally:
            _root_of.reset(token)
        # Set after the start, where the SDK adds the caller's own attributes and takes a span for a root
        # if its parent is not open in this process.
        span.set_attributes({key: value for key, value in attributes.items() if value is not None})
        span.set_attribute(Key.IS_APP_ROOT, seen.root)
        span.end(int((seen.start if seen.type == "event" else time.time()) * 1e9))

    def score(self, run: str, name: str, value: str, comment: str | None, metadata: Json) -> None:
        trace_id = _ids(run)[0]
        if self._provider.sampler.should_sample(None, trace_id, name).decision is not Decision.DROP:
            score = {"id": new_id(32), "traceId": f"{trace_id:032x}", "name": name, "value": value}
            more = {"dataType": "CATEGORICAL", "comment": comment, "metadata": metadata}
            more |= {"environment": self._environment, "timestamp": datetime.now(UTC).isoformat()}
            self._scores.put_nowait(score | {key: item for key, item in more.items() if item})

    def flush(self, seconds: float) -> bool:
        self._flushes.put(done := threading.Event())
        return done.wait(seconds)

    def _flush_when_asked(self) -> None:
        while done := self._flushes.get():
            self._scoring.wake()
            self._provider.force_flush()
            self._scores.join()
            done.set()
