"""Measures how soon workflows go on after a restart, what parked ones cost, and how steps scale.

    python -m benchmarks.workflows [restart] [parked] [steps] [--parked 100000]

This file is also the server, on SQLite with the default settings, except that `steps` parks at once.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.load import HttpLink
from longcall import TaskServer, Workflow
from tests.support.process import ServerProcess
from tests.support.wire import accept, eventually, text_of

ROUNDS = 5
BUSY_WORKFLOWS = 200
IDLE_SECONDS = 60  # long enough to take in every periodic chore

server = TaskServer("workflow benchmark", log_level="WARNING")
step_began: list[float] = []


async def endless() -> None:
    step_began.append(time.time())
    await asyncio.Event().wait()


async def double(number: int) -> int:
    return number * 2


@server.workflow()
async def busy(flow: Workflow) -> None:
    for number in range(10):
        await flow.step("double", double, number)
    await flow.step("endless", endless)


@server.tool()
async def all_busy_at() -> float:
    return step_began[-1] if len(step_began) == BUSY_WORKFLOWS else 0


@server.workflow()
async def gate(number: int, flow: Workflow) -> str:
    doubled = await flow.step("double", double, number)
    return str(await flow.confirm(f"Approve order {doubled}?"))


@server.workflow()
async def many_steps(count: int, flow: Workflow) -> float:
    for number in range(count):
        assert await flow.step("double", double, number) == number * 2
    stepped_at = time.time()
    await flow.confirm("Go on?")
    return stepped_at


@contextmanager
def served(**env: str) -> Iterator[ServerProcess]:
    file = Path(__file__).resolve()
    with tempfile.TemporaryDirectory() as folder:
        env |= {"PYTHONPATH": str(file.parents[1]), "LONGCALL_HOME": folder}
        process = ServerProcess(file, Path(folder), env=env).start()
        try:
            yield process
        finally:
            process.kill()


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.3f} s ({min(seconds):.3f} to {max(seconds):.3f})"


def restart_seconds() -> float:
    """From launching the new process, Python's start and imports included, until the last workflow is in its step."""
    with served() as process:
        wire = process.wire()
        for _ in range(BUSY_WORKFLOWS):
            wire.start("busy")
        eventually(lambda: float(text_of(wire.call("all_busy_at"))))
        process.kill()
        launched_at = time.time()
        process.start()
        return eventually(lambda: float(text_of(wire.call("all_busy_at")))) - launched_at


def restart() -> None:
    print(f"All {BUSY_WORKFLOWS} workflows going on after kill -9:", spread([restart_seconds() for _ in range(ROUNDS)]))


def idle_cost(process: ServerProcess) -> str:
    watched = psutil.Process(process.process.pid)
    time.sleep(5)  # lets the last workflows leave memory
    cpu = watched.cpu_percent(IDLE_SECONDS)
    return f"{watched.memory_info().rss / 1e6:.1f} MB resident, {cpu:.2f}% of a core"


async def start_gates(port: int, count: int, connections: int = 32) -> list[str]:
    async def start(numbers: range) -> list[str]:
        with closing(HttpLink(port)) as link:
            return [(await link.call("gate", number=number))["taskId"] for number in numbers]

    shares = await asyncio.gather(*(start(range(first, count, connections)) for first in range(connections)))
    return [task_id for share in shares for task_id in share]


def parked(count: int) -> None:
    with served() as process:
        wire = process.wire()
        print("An empty server:", idle_cost(process))
        tasks = asyncio.run(start_gates(process.port, count))
        for task in tasks[:: max(count // 100, 1)]:
            wire.questions(task)
        print(f"The same process with {count:,} parked on a question:", idle_cost(process))
        print("After a restart:", idle_cost(process.restart()))
        wire.answer(tasks[0], accept(ok=True))
        assert text_of(wire.ended(tasks[0])) == "True"


def run_and_replay_seconds(process: ServerProcess, count: int) -> tuple[float, float]:
    """Running is from the call to its question; replay is from the answer, through reading the journal, to its end."""
    wire, called_at = process.wire(), time.time()
    (key,) = wire.questions(task := wire.start("many_steps", count=count))
    running = time.time() - called_at
    time.sleep(0.5)  # lets it leave memory
    answered_at = time.time()
    wire.update(task, {key: accept(ok=True)})
    replay = float(text_of(wire.ended(task))) - answered_at
    assert replay > 0, "it was not replayed"
    return running, replay


def steps() -> None:
    with served(LONGCALL_LINGER_SECONDS="0") as process:
        rounds = [[run_and_replay_seconds(process, count) for count in (1_000, 10_000)] for _ in range(ROUNDS)]
    for index, phase in enumerate(("Running", "Replaying")):
        few, many = ([each[size][index] for each in rounds] for size in (0, 1))
        ratio = statistics.median(many) / statistics.median(few)
        print(f"{phase} 1,000 steps: {spread(few)}; 10,000: {spread(many)}; {ratio:.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="restart, parked or steps; by default all")
    parser.add_argument("--parked", type=int, default=100_000)
    options = parser.parse_args()
    parts = {"restart": restart, "parked": lambda: parked(options.parked), "steps": steps}
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part named {min(unknown)}")
    for name in options.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
