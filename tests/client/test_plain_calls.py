"""`TaskClient` on servers without tasks: timeouts, local jobs, and calls that are never repeated."""

import os
import signal
import sys
from pathlib import Path

import anyio
import pytest

from longcall.client import (
    CallInterrupted,
    HttpServer,
    InputNeeded,
    ServerUnreachable,
    StdioServer,
    TaskCancelled,
    TaskClient,
)
from longcall.core.errors import LongcallError
from tests.client.puppet import Puppet
from tests.client.support import PLAIN, Person, accepted, listening, text, until
from tests.support.process import free_port


@pytest.fixture
def gate(tmp_path: Path) -> Path:
    return tmp_path / "gate"


def callers(gate: Path) -> list[int]:
    calls = gate.with_suffix(".calls")
    return [int(pid) for pid in calls.read_text().split()] if calls.exists() else []


async def test_a_slow_plain_call_becomes_a_local_job(plain: str, gate: Path) -> None:
    async with TaskClient(plain, background_seconds=0.2) as client:
        job = await client.start("until", {"file": str(gate), "chatty": True})
        assert (job.local, job.done) == (True, False)
        with pytest.raises(LongcallError, match="ends with this process"):
            job.save()
        await until(lambda: "still here" in (job.state.status_message or ""))
        gate.touch()
        assert [text(await task.result()) async for task in client.as_completed()] == ["released"]


async def test_zero_turns_backgrounding_off(plain: str, gate: Path) -> None:
    async def release() -> None:
        await until(lambda: callers(gate))
        await anyio.sleep(0.2)
        gate.touch()

    async with TaskClient(plain, background_seconds=0) as client, anyio.create_task_group() as group:
        group.start_soon(release)
        assert (await client.start("until", {"file": str(gate)})).status == "completed"


async def test_a_local_job_can_be_cancelled(plain: str, gate: Path) -> None:
    async with TaskClient(plain, background_seconds=0.1) as client:
        job = await client.start("until", {"file": str(gate)})
        await job.cancel()
        with pytest.raises(TaskCancelled):
            await job.result()


async def test_silence_ends_a_call_while_progress_or_a_person_keeps_one_alive(plain: str, gate: Path) -> None:
    pondering = anyio.Event()

    async def slow_person(context, params):
        await pondering.wait()
        return accepted(name="Ada")

    async with TaskClient(plain, idle_seconds=2, elicitation_callback=slow_person) as client:
        chatty, asking = client.submit("until", {"file": str(gate), "chatty": True}), client.submit("greet")
        await until(lambda: chatty.state.status_message)
        with pytest.raises(CallInterrupted, match=r"sent nothing for 2 s .* not called again"):
            await client.call("until", {"file": str(gate)})
        gate.touch()
        pondering.set()
        assert text(await chatty.result()) == "released"
        assert text(await asking.result()) == "Hello, Ada!"


async def test_the_idle_limit_ends_with_the_handle(puppet: Puppet) -> None:
    async with TaskClient(puppet.url, idle_seconds=1.5) as client:
        task = await client.start("work")
        await anyio.sleep(1.7)
        puppet.finish()
        assert text(await task.result()) == "done"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_plain_calls_question(plain: str, mode: str) -> None:
    async with TaskClient(plain, mode=mode, elicitation_callback=Person(name="Ada")) as client:
        assert text(await client.call("greet")) == "Hello, Ada!"
    async with TaskClient(plain, mode=mode) as client:
        with pytest.raises(InputNeeded, match="Who are you"):
            await client.call("greet")


async def test_a_call_cut_off_by_a_crash_is_not_repeated_and_the_next_starts_the_server_again(gate: Path) -> None:
    async with TaskClient(StdioServer(sys.executable, (str(PLAIN),), {"COLOUR": "teal"})) as client:
        job = client.submit("until", {"file": str(gate)})
        await until(lambda: callers(gate))
        os.kill(callers(gate)[0], signal.SIGKILL)
        with pytest.raises(CallInterrupted, match="may have run"):
            await job.result()
        assert text(await client.call("variable", {"name": "COLOUR"})) == "teal"
    assert len(callers(gate)) == 1


async def test_sse_with_headers() -> None:
    with listening(PLAIN, "sse") as origin:
        async with TaskClient(HttpServer(f"{origin}/sse", {"X-Team": "blue"}, sse=True)) as client:
            assert text(await client.call("header", {"name": "x-team"})) == "blue"


async def test_a_server_that_cannot_be_reached_is_named_without_its_credentials() -> None:
    port = free_port()
    with pytest.raises(ServerUnreachable, match=rf"Cannot reach http://127.0.0.1:{port}/mcp\?token=\*\*\*: "):
        await TaskClient(f"http://127.0.0.1:{port}/mcp?token=hush").__aenter__()


@pytest.mark.parametrize(
    ("program", "seconds", "words"),
    [("input(); input(); input()", 0.3, "no reply within 0.3 s"), ("exit('no database')", 60, "wrote:\n  no database")],
)
async def test_a_command_that_does_not_serve(tmp_path: Path, program: str, seconds: float, words: str) -> None:
    server = StdioServer(sys.executable, ("-c", program))
    with pytest.raises(ServerUnreachable, match=words):
        await TaskClient(server, connect_seconds=seconds, server_log=tmp_path / "log").__aenter__()
