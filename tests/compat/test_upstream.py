"""Each test shows the fault of another package that a patch in `signoff.compat` is there for.

When one fails, see whether the package has mended it, and then delete the patch and the test.
"""

import asyncio
import inspect
import json
import os
import subprocess
import sys
import threading
import traceback
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Annotated
from unittest.mock import AsyncMock, MagicMock, patch
from uuid import uuid4

import pytest
from langchain_core.tools import BaseTool, InjectedToolArg, tool
from langgraph.prebuilt import InjectedState, ToolNode
from pydantic import AfterValidator


def shown(thing):
    return {name: getattr(thing, name) for name in dir(thing) if not name.startswith("_")}


def test_direct_langchain_validates_at_every_call_and_takes_no_flag_against_it():
    @tool
    def pay(amount: Annotated[int, AfterValidator(lambda amount: amount * 100)]) -> int:
        """Pay."""
        return amount

    assert pay.run({"amount": 1}) == 100
    assert not [name for name in inspect.signature(pay.run).parameters if "valid" in name or "parse" in name]


@pytest.mark.filterwarnings("ignore")
def test_function_of_and_has_coroutine_a_subclass_shows_neither():
    class Both(BaseTool):
        def _run(self):
            pass

        async def _arun(self):
            pass

    both = Both(name="both", description="Both.")
    assert not [value for value in shown(both).values() if value in (both._run, both._arun)]


@pytest.mark.filterwarnings("ignore")
def test_wraps_calls_and_needing_the_graph_a_tool_node_shows_neither():
    @tool
    def look(state: Annotated[dict, InjectedState], other: Annotated[str, InjectedToolArg]) -> None:
        """Look."""

    def wrapper(request, execute):
        return execute(request)

    public = shown(ToolNode([look], wrap_tool_call=wrapper))
    assert not [value for value in public.values() if value is wrapper]
    assert not [name for name in public if "inject" in name]
    assert look.args == {}


def runtime(name):
    return import_module(f"langgraph_runtime_inmem.{name}")


def aegra(name):
    return import_module(f"aegra_api.{name}")


def aegra_mentions(word):
    folder = Path(import_module("aegra_api").__file__).parent
    return {file.name for file in folder.rglob("*.py") if word in file.read_text()}


class InMemory:
    """Faults of LangGraph's in-memory server, each named after its patch in `in_memory`."""

    async def serve_with():
        import uvicorn

        assert not [name for name in inspect.signature(uvicorn.run).parameters if "server" in name and "class" in name]
        assert "uvicorn.run(" in inspect.getsource(import_module("langgraph_api.cli").run_server)

    async def has_jobs():
        assert not [name for name in shown(runtime("queue")) if "drain" in name.lower()]

    async def wake_the_queue():
        with patch("asyncio.sleep", AsyncMock()) as sleep:
            assert [job async for job in runtime("ops").Runs.next(wait=True)] == []
        sleep.assert_awaited_once_with(0.5)

    async def open_one_saver():
        checkpoint = runtime("checkpoint")
        checkpoint.Checkpointer()
        with patch.object(checkpoint.PersistentDict, "load") as load:
            checkpoint.Checkpointer(unpack_hook=lambda code, data: None)
        assert load.called

    async def delete_thread():
        await runtime("inmem_stream").start_stream()
        streams, thread = runtime("inmem_stream").get_stream_manager(), uuid4()
        streams.message_stores[thread][uuid4()].append("private")
        async with runtime("database").connect() as conn:
            conn.store["threads"].append({"thread_id": thread, "metadata": {}})
            await runtime("ops").Threads.delete(conn, thread)
        assert streams.message_stores[thread]

    async def delete_all_checkpoints():
        saver = runtime("checkpoint").Checkpointer()
        saver.storage["thread"] = {}
        await runtime("ops")._delete_checkpoints_for_thread("thread", None)
        assert not hasattr(saver.writes, "sync")

    async def without_traceback():
        source = inspect.getsource(import_module("langgraph_api.worker"))
        assert 'logger.exception( f"Run encountered an error in graph' in " ".join(source.split())

    async def keep_saving():
        saving, once = runtime("_persistence"), MagicMock(threading.Event)
        once.wait.side_effect = [False, True]
        with patch.object(saving, "_stores", {"empty": dict}):
            saving._flush_loop(once)
            assert not saving._stores


class Aegra:
    """Faults of Aegra and its pool, each named after its patch in `aegra_jobs`.

    Those that would take a cluster to show are read from its source.
    """

    async def in_turn():
        carry_it = {"run_preparation.py", "commands.py", "cron_service.py", "cron_scheduler.py"}
        assert aegra_mentions("multitask_strategy") == carry_it | {"run_job.py", "runs.py", "crons.py"}
        assert inspect.getsource(aegra("services.run_preparation")).count("multitask_strategy") == 2

    async def in_turn_vouches_for_the_user():
        assert not aegra_mentions("langgraph_auth_user_id")

    async def from_its_start():
        source = "".join(inspect.getsource(aegra(f"services.{part}_executor")) for part in ("run", "worker"))
        assert not [call for call in ("get_checkpointer", "aget_state", "alist(") if call in source]

    async def any_resume():
        preparation, session = aegra("services.run_preparation"), AsyncMock()
        session.scalar.return_value = SimpleNamespace(status="error")
        with (
            patch.multiple(preparation, _get_session_maker=MagicMock(), _RESUME_SETTLE_ATTEMPTS=0),
            pytest.raises(Exception, match="Cannot resume"),
        ):
            await preparation._validate_resume_command(session, "thread", {"resume": "yes"})

    async def promptly():
        workers, redis = aegra("services.worker_executor"), AsyncMock()
        redis.exists.side_effect = [False, True]
        with patch.object(workers.redis_manager, "get_client", lambda: redis), patch("asyncio.sleep") as sleep:
            await workers.WorkerExecutor().wait_for_completion("job")
        sleep.assert_awaited_once_with(2.0)

    async def patiently():
        workers, redis = aegra("services.worker_executor"), AsyncMock()
        redis.rpush.side_effect = [ConnectionError, None]
        with patch.object(workers.redis_manager, "get_client", lambda: redis), pytest.raises(ConnectionError):
            await workers.WorkerExecutor().submit(MagicMock())

    async def all_at_once():
        from psycopg import OperationalError
        from psycopg_pool import AsyncConnectionPool

        pool = AsyncConnectionPool(open=False, check=AsyncMock(side_effect=[OperationalError, OperationalError, None]))
        with (
            patch.multiple(pool, _getconn_unchecked=AsyncMock(), _putconn=AsyncMock(), check=AsyncMock()),
            patch("psycopg_pool.pool_async.asleep", AsyncMock()) as sleep,
        ):
            await pool._getconn_with_check_loop(float("inf"))
            assert not pool.check.called
        assert sleep.await_args.args[0] > 0.5

    async def end_and_forget_streams():
        threads, session, redis = aegra("api.threads"), AsyncMock(), AsyncMock()
        session.scalars.return_value = MagicMock(all=lambda: [SimpleNamespace(run_id="job", status="running")])
        with (
            patch.multiple(threads, handle_event=AsyncMock(return_value=None), streaming_service=AsyncMock()),
            patch.object(threads.db_manager, "get_checkpointer", AsyncMock),
            patch.object(aegra("core.redis_manager").redis_manager, "get_client", lambda: redis),
        ):
            await threads.delete_thread("thread", aegra("models").User(identity="ann"), session)
            assert [name for name, *_ in threads.streaming_service.method_calls] == ["cancel_run"]
        assert (session.scalars.await_count, redis.method_calls) == (1, [])


def faults(package):
    return [name for name in vars(package) if not name.startswith("_")]


@cache
def not_shown(package):
    """In a process and a folder of their own, because importing a server starts threads and writes files."""
    unused = {"DATABASE_URI": ":memory:", "REDIS_URI": "unused", "LANGGRAPH_RUNTIME_EDITION": "inmem"}
    with TemporaryDirectory() as folder:
        subprocess.run([sys.executable, __file__, package.__name__], cwd=folder, env=os.environ | unused, check=True)
        return json.loads(Path(folder, "errors.json").read_text())


@pytest.mark.parametrize("fault", faults(InMemory))
def test_the_in_memory_server_still_needs(fault):
    assert not (error := not_shown(InMemory)[fault]), error


@pytest.mark.cluster
@pytest.mark.parametrize("fault", faults(Aegra))
def test_aegra_still_needs(fault):
    assert not (error := not_shown(Aegra)[fault]), error


def test_cels_engine_works_alone_and_the_package_still_does_after_it():
    program = """
import sys
from signoff.compat.cel_engine import engine
assert engine().compile("size(a) + 1").execute({"a": [1]}) == 2 and "prompt_toolkit" not in sys.modules
import cel
assert cel.evaluate("1 + 1") == 2 and cel.compile is engine().compile
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    package = globals()[sys.argv[1]]
    errors = dict.fromkeys(faults(package), "")
    for fault in errors:
        try:
            asyncio.run(getattr(package, fault)())
        except (Exception, pytest.fail.Exception):
            errors[fault] = traceback.format_exc()
    Path("errors.json").write_text(json.dumps(errors))
