"""Follows many tasks from one client, and measures how soon it sees each pushed result.

    python -m benchmarks.client_push [--tasks 1000] [--rate 100] [--stdio]

This file is also the server. All tasks are live at once; they are then let go at `--rate` a second, or with `inf`
together. Each returns the time at which its body ended, so a delay covers the commit, the notification and the client.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from longcall import TaskServer
from longcall.client import StdioServer, TaskClient

server = TaskServer("push benchmark", log_level="WARNING")
began = asyncio.Event()


@server.task()
async def wait(delay: float) -> float:
    await began.wait()
    await asyncio.sleep(delay)
    return time.time()


@server.tool()
async def begin() -> None:
    began.set()


async def measure(target: str | StdioServer, count: int, rate: float) -> None:
    requests: Counter[str] = Counter()

    async def tally(message, call_next):
        requests[message.method] += 1
        return await call_next(message)

    async with TaskClient(target, middleware=[tally], server_log=Path(os.devnull)) as client:
        start = time.perf_counter()
        await asyncio.gather(*(client.start("wait", {"delay": n / rate}) for n in range(count)))
        print(f"{count:,} handles in {time.perf_counter() - start:.1f} s")

        await asyncio.sleep(2)
        cpu = time.process_time()
        await asyncio.sleep(5)
        print(f"waiting on them takes {(time.process_time() - cpu) / 5:.1%} of a core")

        cpu = time.process_time()
        await client.call("begin")
        delays = []
        async for task in client.as_completed():
            seen_at = time.time()
            delays.append((seen_at - (await task.result()).structured_content["result"]) * 1000)
        print(f"each result takes {(time.process_time() - cpu) / count * 1000:.2f} ms of the client's CPU")
    cuts = statistics.quantiles(delays, n=100, method="inclusive")
    print(f"{len(delays):,} results after: median {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms, most {max(delays):.1f} ms")
    print(f"within 50 ms: {sum(delay <= 50 for delay in delays):,}")
    print(f"requests: {dict(requests)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--rate", type=float, default=100, help="tasks that end each second")
    parser.add_argument("--stdio", action="store_true")
    options = parser.parse_args()
    if options.stdio:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            os.environ.update(LONGCALL_HOME=folder, LONGCALL_STORE=f"sqlite:///{folder}/tasks.db")
            asyncio.run(measure(StdioServer.for_python_file(Path(__file__), Path(folder)), options.tasks, options.rate))
        return
    from benchmarks.launch import LONGCALL, launched  # not at the top: the server runs this file from another folder

    with launched(*LONGCALL, "serve", __file__, "--port", "PORT", LONGCALL_STORE="sqlite:///tasks.db") as served:
        asyncio.run(measure(f"http://127.0.0.1:{served.port}/mcp", options.tasks, options.rate))


if __name__ == "__main__":
    main()
