"""Steady mixed load, to show that memory, descriptors and disk stay flat: python -m benchmarks.soak [MINUTES]"""

import asyncio
import sys
import time

import uvloop

from benchmarks import launch, load
from tests.support.wire import text_of

SAMPLES = 10


async def mixed_work(served: launch.Served, until: float, finished: list[int]) -> None:
    link, plain = load.HttpLink(served.port), load.HttpLink(served.port)
    plain.capabilities = {}
    while time.monotonic() < until:
        await load.tasks(link, 4)
        await load.tasks(link, 1, "sync_echo")
        await load.approvals(link, 2)
        assert text_of(await plain.call("echo", text="held")) == "held"
        task_id = (await link.call("gate", text="x"))["taskId"]
        await asyncio.sleep(1.5)  # long enough for it to leave memory
        await link.request("tasks/cancel", {"taskId": task_id})
        await link.reach(task_id, "cancelled")
        finished[0] += 9
        link.close()
        plain.close()


async def main(minutes: float) -> None:
    with launch.longcall(LONGCALL_RETENTION_SECONDS="60") as served:
        began, finished = time.monotonic(), [0]
        work = asyncio.gather(*(mixed_work(served, began + 60 * minutes, finished) for _ in range(32)))
        for _ in range(SAMPLES):
            if (await asyncio.wait([work], timeout=60 * minutes / SAMPLES - 0.1))[0]:
                break
            disk = sum(file.stat().st_size for file in served.folder.rglob("*") if file.is_file())
            process = served.process
            print(
                f"minute {(time.monotonic() - began) / 60:4.1f}: {finished[0]:9,} tasks, "
                f"{process.memory_info().rss / 1e6:5.1f} MB of memory, {process.num_fds()} descriptors, "
                f"{process.num_threads()} threads, {disk / 1e6:.1f} MB on disk",
                flush=True,
            )
        await work


if __name__ == "__main__":
    uvloop.run(main(float(sys.argv[1]) if sys.argv[1:] else 30))
