"""Several machines behind one address."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.fleet.support import Fleet, outcome
from tests.support.wire import RpcError, Wire, accept, text_of

EVERY_DATABASE = pytest.mark.parametrize("database", ["postgres", "pgbouncer", "redis"], indirect=True)


def any_replica_shows_pushes_and_takes_an_answer(fleet: Fleet, one: Wire, two: Wire) -> None:
    task = one.start("steps", job="asked", ask=True)
    assert two.get(task)["taskId"] == task
    with closing(one.messages("subscriptions/listen", {"notifications": {"taskIds": [task]}})) as pushes:
        next(pushes)
        key = two.answer(task, accept(ok=True))
        one.update(task, {key: accept(ok=False)})
        ended = next(each["params"] for each in pushes if each["params"]["status"] == "completed")
    assert text_of(ended) == outcome(two, task) == "asked done"
    assert fleet.effects("asked") == ["first", "second", "third"]


def a_cancel_reaches_the_machine_that_runs_the_task(fleet: Fleet, one: Wire, two: Wire) -> None:
    task = one.start("plain", job="cancelled", gated=True)
    fleet.reached("cancelled", "begin")
    two.cancel(task)
    assert two.ended(task)["status"] == "cancelled"
    assert fleet.effects("cancelled") == ["begin"]


def a_call_sent_to_both_runs_once(fleet: Fleet, one: Wire, two: Wire) -> None:
    with ThreadPoolExecutor(8) as pool:
        (task,) = set(pool.map(lambda wire: wire.start("keyed", job="keyed"), [one, two] * 4))
    assert outcome(one, task) == "keyed done"
    assert fleet.effects("keyed") == ["begin", "end"]


def a_lane_holds_across_machines(fleet: Fleet, one: Wire, two: Wire) -> None:
    with ThreadPoolExecutor(6) as pool:
        tasks = list(pool.map(lambda wire, job: wire.start("in_lane", lane="lane", job=job), [one, two] * 3, "abcdef"))
    fleet.open_gate("lane")
    assert [outcome(two, task) for task in tasks] == [f"{job} done" for job in "abcdef"]
    order = [effect[0] for effect in fleet.effects("lane")[::2]]
    assert sorted(order) == list("abcdef")
    assert fleet.effects("lane") == [f"{job}-{edge}" for job in order for edge in ("begin", "end")]


def second_round(first: Wire, second: Wire) -> str:
    state = first.call("two_rounds")["requestState"]
    return text_of(second.request("tools/call", {"name": "two_rounds", "arguments": {}, "requestState": state}))


@EVERY_DATABASE
def test_any_replica_serves_any_request(fleet: Fleet) -> None:
    one, two = fleet.serve().wire(), fleet.serve().wire()
    any_replica_shows_pushes_and_takes_an_answer(fleet, one, two)
    a_cancel_reaches_the_machine_that_runs_the_task(fleet, one, two)
    a_call_sent_to_both_runs_once(fleet, one, two)
    a_lane_holds_across_machines(fleet, one, two)
    assert second_round(one, two) == "kept from the first round"


def test_a_server_of_another_name_neither_sees_nor_runs_a_task(fleet: Fleet) -> None:
    own, stranger = fleet.serve("--no-worker").wire(), fleet.serve(FLEET_NAME=secrets.token_hex(4)).wire()
    task = own.start("keyed", job="shared")
    for request in (stranger.get, stranger.cancel):
        with pytest.raises(RpcError, match="Task not found"):
            request(task)
    assert outcome(stranger, stranger.start("keyed", job="shared")) == "shared done"
    assert own.get(task)["statusMessage"].startswith("Queued")
    assert fleet.effects("shared") == ["begin", "end"]
