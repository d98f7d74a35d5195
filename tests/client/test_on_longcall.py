"""The library against real longcall server processes."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import anyio
from mcp import Client

from longcall.client import StdioServer, TaskClient, TasksExtension
from tests.client.support import LAB, Person, accepted, text, until


async def test_a_question_stays_open_across_kill_9_and_nothing_repeats(serve, tmp_path: Path) -> None:
    server, asked, restarted = serve(LAB), [], anyio.Event()

    async def answer_after_the_restart(context, params):
        asked.append(params.message)
        await restarted.wait()
        return accepted(ok=True)

    async with TaskClient(server.url, elicitation_callback=answer_after_the_restart) as client:
        task = await client.start("ship")
        await until(lambda: asked)
        server.kill()
        await until(lambda: task.outage)
        await anyio.to_thread.run_sync(server.start)
        await until(lambda: not task.outage)
        restarted.set()
        assert text(await task.result()) == "shipped"
    assert asked == ["Ship it?"]
    assert (tmp_path / "effects").read_text().split() == ["build", "ship"]


async def test_many_calls_on_the_sdks_client_and_pushed_progress(serve, tmp_path: Path) -> None:
    server, results = serve(LAB), {}

    async def add(n: int) -> None:
        results[n] = text(await client.call_tool("add", {"a": n, "b": 1}))

    async with Client(server.url, extensions=[TasksExtension()], elicitation_callback=Person(ok=False)) as client:
        async with anyio.create_task_group() as group:
            for n in range(30):
                group.start_soon(add, n)
        assert text(await client.call_tool("ship")) == "not shipped"
    assert results == {n: str(n + 1) for n in range(30)}

    async def no_polls(message, call_next):
        if message.method == "tasks/get":
            await anyio.sleep_forever()
        return await call_next(message)

    async with TaskClient(server.url, middleware=[no_polls]) as client:
        task = await client.start("until", {"file": "go"})
        await until(lambda: task.state.status_message == "Looking for go (1/2)")
        (tmp_path / "go").touch()
        assert text(await task.result()) == "found go"


async def test_a_stdio_server_that_dies_is_started_again(tmp_path: Path) -> None:
    server = StdioServer.for_python_file(Path(shutil.copy(LAB, tmp_path)), tmp_path)
    async with TaskClient(server, unattended="leave", server_log=tmp_path / "log") as client:
        task = await client.start("ship")
        await until(lambda: task.questions)
        os.kill(int(text(await client.call("pid"))), signal.SIGKILL)
        await task.answer(next(iter(task.questions)), accepted(ok=True))
        assert text(await task.result()) == "shipped"
    assert (tmp_path / "effects").read_text().split() == ["build", "ship"]


def test_the_agent_loop_example(tmp_path: Path) -> None:
    (tmp_path / "a.py").write_text("def short():\n    pass\n\ndef long():\n    a = 1\n    return a\n")
    (tmp_path / "b.py").write_text("x = 1\n")
    example = Path(__file__).parents[2] / "examples" / "agent_loop.py"
    shown = subprocess.run(
        [sys.executable, example, tmp_path], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert sorted(shown.stdout.splitlines()) == [
        "counted  a.py: 6 lines",
        "counted  b.py: 1 lines",
        "result   a.py: long, 3 lines",
        "result   b.py: no functions",
    ]
