"""longcall away from its best case, each at a usual size and ten times it: python -m benchmarks.wide [NAME...]"""

import asyncio
import secrets
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import uvloop

from benchmarks import launch, load
from longcall.core import lifecycle
from longcall.core.journal import Call
from longcall.core.task import Task
from longcall.stores import store_at
from tests.support.databases import Postgres, Redis
from tests.support.process import LONGCALL
from tests.support.temporal import Temporal
from tests.support.wire import text_of

CLIENTS = 32


def clients(served: launch.Served, count: int = CLIENTS, *, tokens: bool = False) -> list[load.Link]:
    return [load.HttpLink(served.port, f"token-{number}" if tokens else "") for number in range(count)]


async def rates(label: str, links: list[load.Link], work: load.Work = load.tasks, each: int = 20) -> None:
    await load.per_second(links, 2, work)
    usual, tenfold = [await load.per_second(links, count, work) for count in (each, 10 * each)]
    print(f"{label}: {usual:.0f} a second over {each * len(links):,}; {tenfold:.0f} over ten times as many")


async def http() -> None:
    with launch.longcall() as served:
        await rates("tasks", clients(served))
        await rates("approvals", clients(served), load.approvals, 8)
        await rates("sync tasks", clients(served), partial(load.tasks, tool="sync_echo"))


async def stdio() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [*LONGCALL, "serve", launch.APP, "--stdio", "--store", f"sqlite:///{folder}/tasks.db"]
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL
        )
        link = load.StdioLink(process)
        await rates("tasks over stdio", [link] * CLIENTS)
        print(f"a handle over stdio: {await load.handle_ms(link, 100):.2f} ms")
        process.stdin.close()
        await process.wait()


async def auth() -> None:
    with launch.longcall(BENCHMARK_AUTH="1") as served:
        await rates("tasks with auth on", clients(served, tokens=True))


async def fallback() -> None:
    async def held_calls(link: load.Link, count: int) -> None:
        link.capabilities = {}
        for text in (secrets.token_hex(8) for _ in range(count)):
            assert text_of(await link.call("echo", text=text)) == text

    with launch.longcall() as served:
        await rates("held calls", clients(served), held_calls)


async def results() -> None:
    with launch.longcall() as served:
        (link,) = clients(served, 1)
        for size in (1_000, 50_000, 500_000, 5_000_000):
            times = []
            for _ in range(9):
                began = time.perf_counter()
                await link.expect((await link.call("blob", size=size))["taskId"], "x" * size, 0.001)
                times.append(1000 * (time.perf_counter() - began))
            print(f"a result of {size:,} bytes, from call to arrival: {statistics.median(times):.1f} ms")


async def connections() -> None:
    async def timed_tasks(times: list[float], link: load.Link, count: int) -> None:
        for _ in range(count):
            began = time.perf_counter()
            handle = await link.call("echo", text="x")
            times.append(1000 * (time.perf_counter() - began))
            await link.expect(handle["taskId"], "x", 0.001)

    with launch.longcall() as served:
        for count in (1, 10, 100, 1000):
            times: list[float] = []
            rate = await load.per_second(clients(served, count), max(2000 // count, 5), partial(timed_tasks, times))
            median, slow = statistics.median(times), statistics.quantiles(times, n=100)[-1]
            print(f"{count:,} connections: {rate:.0f} tasks a second; a handle in {median:.1f} ms, 99% in {slow:.1f}")


async def progress() -> None:
    with launch.longcall() as served:
        (link,) = clients(served, 1)
        for calls in (10_000, 100_000):
            began = time.perf_counter()
            await link.expect((await link.call("chatter", calls=calls))["taskId"], "counted", 0.01)
            print(f"{calls:,} progress calls: {calls / (time.perf_counter() - began):.0f} a second")


async def fill(url: str, count: int) -> None:
    """Stores that many tasks that ended an hour ago."""
    store = store_at(url, "benchmark")
    await store.open()
    then = store.now() - 3600
    outcome = lifecycle.Outcome("completed", b'{"content":[{"type":"text","text":"x"}]}')

    def create() -> object:
        task = Task(id=secrets.token_hex(16), tool="echo", created_at=then, updated_at=then)
        change = lifecycle.finish(task, then, outcome)
        return store.create(change._replace(entries=(Call(at=then, arguments='{"text":"x"}'),)))

    for _ in range(count // 10_000):
        await asyncio.gather(*(create() for _ in range(10_000)))
    await store.close()


async def million() -> None:
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/tasks.db"
        await fill(url, 1_000_000)
        with launch.longcall("--store", url) as served:
            size = Path(folder, "tasks.db").stat().st_size
            print(f"a million stored tasks: {size / 1e6:.0f} MB; start-up in {served.start_seconds:.2f} s")
            await rates("tasks beside them", clients(served))
        with launch.longcall("--store", url, LONGCALL_RETENTION_SECONDS="600") as served:
            began = time.perf_counter()
            await rates("tasks while they are being removed", clients(served))
            seconds = time.perf_counter() - began
        with closing(sqlite3.connect(Path(folder, "tasks.db"))) as db:
            (oldest,) = db.execute("SELECT min(seq) FROM tasks").fetchone()
        print(f"removed meanwhile: {oldest / seconds:.0f} a second")


async def stores() -> None:
    for kind in (Postgres, Redis):
        with closing(kind().start()) as database, launch.longcall("--store", database.url) as served:
            await rates(f"tasks on {kind.__name__}", clients(served))


async def temporal() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = Temporal(Path(folder)).start()
        try:
            with launch.longcall("--dispatch", server.url) as served:
                await rates("tasks through Temporal's development server", clients(served), each=2)
        finally:
            server.kill()


async def cold_start() -> None:
    for name, start in (("longcall", launch.longcall), ("the SDK alone", launch.sdk_limit)):
        times = []
        for _ in range(5):
            with start() as served:
                times.append(served.start_seconds)
        print(f"cold start of {name}: {statistics.median(times):.2f} s")


ALL = [http, stdio, auth, fallback, results, connections, progress, million, stores, temporal, cold_start]

if __name__ == "__main__":
    for benchmark in ALL:
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            uvloop.run(benchmark())
