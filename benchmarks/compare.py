"""longcall beside FastMCP and the SDK's own limit, in turns: python -m benchmarks.compare [ROUNDS]"""

import statistics
import sys
from collections import defaultdict
from contextlib import closing

import uvloop

from benchmarks import launch, load
from tests.support.databases import Postgres, Redis

CLIENTS = 32
OURS, PEER, LIMIT = "longcall, SQLite", "FastMCP, memory", "the SDK's limit"
GOALS = [
    ("tasks a second", OURS, PEER, "at least 5"),
    ("approvals a second", OURS, PEER, "at least 4"),
    ("ms to a handle", OURS, PEER, "at most 0.5"),
    ("polls a second", OURS, LIMIT, "at least 0.85"),
    ("MB after the run", OURS, PEER, "at most 0.75"),
    ("tasks a second", "longcall, Redis", "FastMCP, Redis", "at least 3"),
]


async def measure(served: launch.Served) -> dict[str, float]:
    def clients() -> list[load.Link]:
        return [load.HttpLink(served.port) for _ in range(CLIENTS)]

    await load.per_second(clients(), 3, load.tasks)  # warms up
    return {
        "ms to a handle": await load.handle_ms(load.HttpLink(served.port), 100),
        "ms until a 1 s job is seen": await load.one_second_job_ms(load.HttpLink(served.port)),
        "tasks a second": await load.per_second(clients(), 20, load.tasks),
        "approvals a second": await load.per_second(clients(), 8, load.approvals),
        "polls a second": await load.polls_per_second(clients(), 80),
        "MB after the run": served.process.memory_info().rss / 1e6,
    }


def report(runs: dict[str, dict[str, list[float]]]) -> None:
    for figure, by_server in runs.items():
        print(f"\n{figure}: median (least to most)")
        longest = max(map(statistics.median, by_server.values()))
        for server, values in by_server.items():
            median = statistics.median(values)
            spread = f"({min(values):.4g} to {max(values):.4g})"
            print(f"  {server:21}{median:7.4g} {spread:20}{'█' * max(1, round(36 * median / longest))}")
    print("\nratios of medians")
    for figure, server, other, goal in GOALS:
        ratio = statistics.median(runs[figure][server]) / statistics.median(runs[figure][other])
        print(f"  {figure:19}{ratio:6.2f}  {server} over {other} (goal: {goal})")


def main(rounds: int) -> None:
    runs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with closing(Redis().start()) as redis, closing(Postgres().start()) as postgres:
        servers = {
            OURS: launch.longcall,
            PEER: lambda: launch.fastmcp("memory://"),
            LIMIT: launch.sdk_limit,
            "longcall, Redis": lambda: launch.longcall("--store", redis.url),
            "FastMCP, Redis": lambda: launch.fastmcp(redis.url),
            "longcall, PostgreSQL": lambda: launch.longcall("--store", postgres.url),
        }
        for number in range(rounds):
            for name, start in servers.items():
                print(f"round {number + 1} of {rounds}: {name}", file=sys.stderr)
                redis.client().flushall()
                with start() as served:
                    for figure, value in uvloop.run(measure(served)).items():
                        runs[figure][name].append(value)
    report(runs)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
