"""A database that goes away, and replies that never arrive."""

import subprocess
import time
from collections.abc import Callable

import pytest

from longcall.stores import store_at
from longcall.stores.base import Filter
from tests.fleet.support import Fleet, outcome
from tests.stores.relay import Relay
from tests.support.databases import PASSWORD, Database
from tests.support.wire import RpcError, accept, eventually


def refused_as_retryable(request: Callable[[], object]) -> None:
    with pytest.raises(RpcError, match=r"The task store is unavailable .* Try again") as refusal:
        request()
    assert (refusal.value.code, refusal.value.error["data"]) == (-32603, {"retryable": True})


def test_work_outlasts_a_killed_database_and_callers_are_told_to_retry(fleet: Fleet, database: Database) -> None:
    """The outage is longer than the lease, which must cost no living worker its tasks."""
    runner = fleet.serve(LONGCALL_LEASE_SECONDS="3")
    wire = runner.wire()
    plain, steps = (wire.start(tool, job=tool, gated=True) for tool in ("plain", "steps"))
    asking = wire.start("steps", job="asking", ask=True)
    (key,) = wire.questions(asking)
    fleet.reached("steps", "second")
    watcher = fleet.serve("--no-worker", LONGCALL_LEASE_SECONDS="12")

    database.kill()
    try:
        refused_as_retryable(lambda: wire.start("plain", job="refused"))
        refused_as_retryable(lambda: wire.get(plain))
        refused_as_retryable(lambda: wire.update(asking, {key: accept(ok=False)}))
        refused_as_retryable(lambda: wire.cancel(steps))
        fleet.open_gate("plain")
        fleet.open_gate("steps")
        fleet.reached("plain", "end")
        late = subprocess.run(runner.command, env=runner.env, capture_output=True, text=True)
        assert late.returncode == 1
        assert late.stderr.splitlines()[-1].startswith("Error: The store ")
        assert PASSWORD not in late.stderr
        time.sleep(2)
        assert fleet.effects("steps") == ["first", "second"], "it went on past a step that was not recorded"
    finally:
        database.start()

    wire = watcher.wire()
    wire.update(asking, {key: accept(ok=True)})
    assert [outcome(wire, task) for task in (plain, steps, asking)] == ["plain done", "steps done", "asking done"]
    assert (fleet.effects("plain"), fleet.effects("refused")) == (["begin", "end"], [])
    assert fleet.effects("steps") == fleet.effects("asking") == ["first", "second", "third"]


async def test_a_lost_reply_strands_and_repeats_nothing(fleet: Fleet, database: Database, relay: Relay) -> None:
    server = fleet.serve(LONGCALL_STORE=relay.url, LONGCALL_LINGER_SECONDS="0")
    wire = server.wire()
    for tool in ("plain", "keyed"):
        relay.lose_reply_to(f"lost-{tool}".encode(), and_stay_down=True)
        refused_as_retryable(lambda tool=tool: wire.start(tool, job=f"lost-{tool}"))
        relay.mend()
        assert outcome(wire, wire.start(tool, job=f"lost-{tool}")) == f"lost-{tool} done"

    # A claim is stored, and the task is cancelled elsewhere before its worker can learn that it has it.
    front = fleet.serve("--no-worker").wire()
    relay.lose_reply_to(b'"lease":1', and_stay_down=True)
    claimed = front.start("steps", job="claimed")
    eventually(relay.lost.is_set)
    front.cancel(claimed)
    relay.mend()
    assert front.ended(claimed)["status"] == "cancelled"

    store = store_at(database.url, server.env["FLEET_NAME"])
    await store.open()
    tasks = await store.search(Filter(), 9)
    await store.close()
    ends = [(task.tool, wire.ended(task.id)["status"]) for task in reversed(tasks)]
    assert ends == [("plain", "cancelled"), ("plain", "completed"), ("keyed", "completed"), ("steps", "cancelled")]
    assert fleet.effects("lost-plain") == fleet.effects("lost-keyed") == ["begin", "end"]
