"""Mends how Aegra runs a job. These are its private parts, so the `cluster` extra names one version."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg
from aegra_api.core import orm
from aegra_api.core.database import db_manager
from aegra_api.core.redis_manager import redis_manager
from aegra_api.models.run_job import RunJob
from aegra_api.services import run_executor, run_preparation
from aegra_api.services.broker import broker_manager
from aegra_api.services.executor import executor
from aegra_api.services.streaming_service import streaming_service
from aegra_api.settings import settings
from asyncpg import CannotConnectNowError, PostgresConnectionError
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg_pool import AsyncConnectionPool
from redis import RedisError
from sqlalchemy import exc, select, text, update

from signoff.ledger.postgres import OUTAGE

Call = Callable[..., Awaitable[Any]]
AWAY = (
    OSError,  # also a name that does not resolve, as a container's while it restarts
    RedisError,
    psycopg.OperationalError,
    exc.OperationalError,
    exc.InterfaceError,
    CannotConnectNowError,
    PostgresConnectionError,
)
POLL, SLOWEST_POLL = 0.02, 0.5
# A job is dated while its thread's row is locked. One that is running with no lease will never be ended.
EARLIER = text(
    "SELECT 1 FROM runs mine JOIN runs other USING (thread_id) WHERE mine.run_id = :job "
    "AND other.created_at < mine.created_at "
    "AND (other.status = 'pending' OR other.status = 'running' AND other.lease_expires_at IS NOT NULL) LIMIT 1"
)


def mend() -> None:
    _wrap(run_executor, "_stream_graph", _in_turn)
    _wrap(executor, "wait_for_completion", _promptly)
    _wrap(run_preparation, "_validate_resume_command", _any_resume)
    _wrap(AsyncConnectionPool, "_check_connection", _all_at_once)
    for owner, names in (
        (AsyncPostgresSaver, ("aget_tuple", "aput", "aput_writes")),
        (run_executor, ("start_run", "finalize_run")),
        (broker_manager, ("allocate_event_id",)),
        (streaming_service, ("put_to_broker",)),
        (executor, ("submit",)),
    ):
        for name in names:
            _wrap(owner, name, _patiently)


async def end(jobs: list[str]) -> None:
    """Returns when no server works on them. One that has died holds its job until the lease lapses."""
    among = orm.Run.run_id.in_(jobs)

    async def ended() -> bool:
        async with orm.get_session_maker()() as session:
            await session.execute(
                update(orm.Run).where(among, orm.Run.status == "pending").values(status="interrupted")
            )
            running = set(await session.scalars(select(orm.Run.run_id).where(among, orm.Run.status == "running")))
            await session.commit()
        for job in running - cancelled:  # once only: a second cancel would cut the job's cleaning up short
            await streaming_service.cancel_run(job)
        cancelled.update(running)
        return not running

    cancelled: set[str] = set()
    with suppress(TimeoutError):
        await asyncio.wait_for(_until(ended), settings.worker.LEASE_DURATION_SECONDS)


async def forget_streams(jobs: list[str]) -> None:
    """Aegra leaves a deleted thread's streams in Redis, and has no call that removes them."""
    if jobs:
        await redis_manager.get_client().delete(*(broker_manager._make_broker(job)._cache_key for job in jobs))


def _wrap(owner: object, name: str, around: Call) -> None:
    call = getattr(owner, name)

    async def wrapped(*args: Any, **kwargs: Any) -> Any:
        return await around(call, *args, **kwargs)

    setattr(owner, name, wrapped)


async def _in_turn(stream: Call, job: RunJob) -> Any:
    """Aegra would run a thread's jobs side by side, each from whatever checkpoint the other had just written."""
    await _until(partial(_patiently, _is_next, job))
    # The graph believes the user only beside this key, which LangGraph's server sets.
    config = job.execution.config
    vouched = config.get("configurable", {}) | {"langgraph_auth_user_id": job.user.identity}
    changes = {"config": config | {"configurable": vouched}} | await _patiently(_from_its_start, job)
    return await stream(job.model_copy(update={"execution": job.execution.model_copy(update=changes)}))


async def _is_next(job: RunJob) -> bool:
    async with orm.get_session_maker()() as session:
        return not await session.scalar(EARLIER, {"job": job.identity.run_id})


async def _from_its_start(job: RunJob) -> dict[str, Any]:
    """A job that is run again begins where it first did. From the newest checkpoint, it could approve a newer card."""
    thread = {"configurable": {"thread_id": job.identity.thread_id, "checkpoint_ns": ""}}
    written = [one async for one in db_manager.get_checkpointer().alist(thread, filter={"run_id": job.identity.run_id})]
    if not written:
        return {}
    first = written[-1]
    start = first.config if job.execution.input_data else first.parent_config or first.config
    return {"input_data": None, "checkpoint": {"checkpoint_id": start["configurable"]["checkpoint_id"]}}


async def _any_resume(*_: Any) -> None:
    """Aegra refuses one unless the thread's last job ended in an interrupt. The ledger knows what is still waiting."""


async def _promptly(wait: Call, job: str, **how: Any) -> None:
    """Aegra looks for the end of a job every two seconds. Its wait stays, for when Redis has forgotten the job."""

    async def done() -> bool:
        with suppress(RedisError):
            return bool(await redis_manager.get_client().exists(f"{settings.redis.REDIS_CHANNEL_PREFIX}done:{job}"))
        return False

    waits = [asyncio.create_task(_until(done)), asyncio.create_task(_patiently(wait, job, **how))]
    try:
        await next(asyncio.as_completed(waits))
    finally:
        for task in waits:
            task.cancel()


async def _all_at_once(check: Call, pool: Any, connection: Any) -> None:
    """After a restart the pool would try its dead connections one by one, and double its pause each time."""
    try:
        await check(pool, connection)
    except psycopg.OperationalError:
        await pool.check()
        raise


async def _until(holds: Callable[[], Awaitable[bool]]) -> None:
    began = time.monotonic()
    while not await holds():
        await asyncio.sleep(min(SLOWEST_POLL, max(POLL, (time.monotonic() - began) / 20)))


async def _patiently(call: Call, *args: Any, **kwargs: Any) -> Any:
    """Aegra tries these calls once, so a restart of PostgreSQL or Redis would fail a job. They are safe to repeat."""
    deadline = None
    while True:
        try:
            return await call(*args, **kwargs)
        except Exception as error:
            deadline = deadline or time.monotonic() + OUTAGE
            away = isinstance(error, AWAY) or getattr(error, "connection_invalidated", False)
            if not away or isinstance(error, TimeoutError) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.25)
