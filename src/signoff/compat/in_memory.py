"""Mends some habits of LangGraph's in-memory runtime, which has no settings for them.

These are its private parts, so a version that was not tested is left as it is.
"""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib import import_module
from typing import Any
from uuid import UUID

from signoff.domain.errors import Unwritable

log = logging.getLogger(__name__)
PACKAGE, TESTED = "langgraph_runtime_inmem", "0.36."
POLL = 0.5
SAVE_EVERY = 2
SAVING_SHARE = 0.05
"""Each save writes all threads, so a large store is saved less often."""


def mend() -> None:
    """Call it in the folder where the server keeps its threads, before the server starts."""
    if not (version := import_module(PACKAGE).__version__).startswith(TESTED):
        log.error(
            "%s %s is untested: a turn may wait %g s to start, a crash may lose chats, and a deleted thread's streams "
            "stay readable. Install %s*.",
            *(PACKAGE, version, POLL, TESTED),
        )
        return
    _wake_the_queue(_part("ops").Runs)
    _open_one_saver(_part("lifespan"), _part("checkpoint"))
    _delete_wholly(_part("ops"))
    logging.getLogger("langgraph_api.worker").addFilter(_without_traceback)
    saving = _part("_persistence")
    saving.stop_flush_loop()  # The import has started it. Opening the next table starts it again.
    saving._flush_loop = _keep_saving


def serve_with(server: type) -> None:
    """`run_server` calls `uvicorn.run`, which takes no server class, and would cancel every job at once."""
    vars(import_module("uvicorn.main"))["Server"] = server


def has_jobs() -> bool:
    """The runtime cannot be asked to finish its jobs, or whether it has any."""
    now, jobs = datetime.now(UTC), _part("database").GLOBAL_STORE["runs"]
    return bool(_part("queue").WORKERS) or any(job["status"] == "pending" and job["created_at"] <= now for job in jobs)


def _part(name: str) -> Any:
    return import_module(f"{PACKAGE}.{name}")


def _wake_the_queue(runs: Any) -> None:
    """The queue sleeps through a new job's arrival. Its poll stays, for a job that had to wait for its thread."""
    put, take, arrived = runs.put, runs.next, asyncio.Event()

    async def put_and_wake(*args: Any, **kwargs: Any) -> Any:
        try:
            return await put(*args, **kwargs)
        finally:
            arrived.set()

    async def take_when_woken(wait: bool, limit: int = 1) -> AsyncIterator[Any]:
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL):
                if wait:
                    await arrived.wait()
        arrived.clear()
        async for job in take(wait=False, limit=limit):
            yield job

    runs.put, runs.next = staticmethod(put_and_wake), staticmethod(take_when_woken)


def _open_one_saver(lifespan: Any, checkpoint: Any) -> None:
    """Each read of a thread's state would load every checkpoint from disk, and put an end to their being saved."""
    start = lifespan.start_pool

    async def start_and_open() -> None:
        await start()
        checkpoint.Checkpointer()
        checkpoint.DISABLE_FILE_PERSISTENCE = True  # Only for later savers, which share the first one's tables.

    lifespan.start_pool = start_and_open


def _delete_wholly(ops: Any) -> None:
    """Deleting a thread leaves its streams, its messages and its running job, for whoever next takes its id.

    It also swaps the table of writes for one that is never saved.
    """
    delete, delete_checkpoints = ops.Threads.delete, ops._delete_checkpoints_for_thread

    async def delete_thread(conn: Any, thread_id: UUID | str, ctx: Any = None) -> Any:
        thread = UUID(str(thread_id))
        filters = await ops.Threads.handle_event(ctx, "delete", {"thread_id": thread})
        if await ops.Threads._get_with_filters(conn, thread, filters):
            await _end_jobs(conn, thread)
        jobs = [job["run_id"] for job in conn.store["runs"] if job["thread_id"] == thread]
        deleted = await delete(conn, thread, ctx)
        for job in jobs:
            conn.retry_counter._counters.pop(job, None)
            conn.retry_counter._locks.pop(job, None)
        if (task := asyncio.current_task()) and task in _part("queue").WORKERS:
            # A job with no thread of the client's deletes its own, and then still writes to its stream.
            task.add_done_callback(lambda _: _forget_streams(thread))
        else:
            _forget_streams(thread)
        return deleted

    async def delete_all_checkpoints(thread_id: UUID | str, conn: Any, run_id: UUID | str | None = None) -> None:
        if run_id:
            await delete_checkpoints(thread_id, conn, run_id)
        else:
            ops.Checkpointer().delete_thread(str(thread_id))

    ops.Threads.delete, ops._delete_checkpoints_for_thread = staticmethod(delete_thread), delete_all_checkpoints


async def _end_jobs(conn: Any, thread: UUID) -> None:
    """In a loop, because a worker that is cancelled queues its job again."""
    while True:
        jobs = [job for job in conn.store["runs"] if job["thread_id"] == thread]
        for job in jobs:
            if job["status"] == "pending":
                job["status"] = "interrupted"
        names = tuple(f"run-{job['run_id']}-" for job in jobs)
        others = _part("queue").WORKERS - {asyncio.current_task()}
        if not (workers := [task for task in others if task.get_name().startswith(names) and task.cancel()]):
            return
        await asyncio.wait(workers)


def _forget_streams(thread: UUID) -> None:
    streams = _part("inmem_stream").get_stream_manager()
    for table in ("message_stores", "control_keys", "control_queues", "queues", "thread_streams"):
        getattr(streams, table).pop(thread, None)


def _without_traceback(record: logging.LogRecord) -> bool:
    """The worker logs every error of a job with its traceback. That of a full ledger would bury the one line."""
    if isinstance(record.msg, dict) and Unwritable.__name__ in str(record.msg.get("event")):
        record.exc_info = None
        for name in ("exc_info", "exception"):
            record.msg.pop(name, None)
    return True


def _keep_saving(stop: threading.Event) -> None:
    """The runtime's own loop forgets a table that it finds empty, and dies if one changes while it is written."""
    stores, pause = _part("_persistence")._stores, float(SAVE_EVERY)
    while not stop.wait(pause):
        began = time.thread_time()
        for table in filter(lambda table: table is not None, [ref() for ref in list(stores.values())]):
            try:
                table.sync()
            except RuntimeError:
                log.debug("%s changed while it was saved. The last copy stands.", table.filename)
            except OSError as error:
                log.error("Could not save %s: %s", table.filename, error)
            except Exception:
                log.exception("Could not save %s", table.filename)
        pause = max(SAVE_EVERY, (time.thread_time() - began) / SAVING_SHARE)
