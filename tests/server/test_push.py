"""`notifications/tasks` over `subscriptions/listen`."""

import time
from collections.abc import Iterator
from contextlib import closing

import pytest

from tests.server.support import LAB, UNKNOWN_ID, error_of
from tests.support.wire import ENDED, QUESTIONS, TASKS, Json, Wire, accept, text_of

SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"


def listen(client: Wire, *task_ids: str, **more: object) -> closing[Iterator[Json]]:
    return closing(client.messages("subscriptions/listen", {"notifications": {"taskIds": task_ids, **more}}))


def pushed(messages: Iterator[Json], *statuses: str) -> Json:
    """The next state with one of these statuses. Nothing but states may come."""
    for message in messages:
        assert message["method"] == "notifications/tasks"
        if message["params"]["status"] in statuses:
            return message["params"]
    raise AssertionError("the stream ended")


def without_envelope(task: Json) -> Json:
    return {name: value for name, value in task.items() if name not in ("_meta", "resultType")}


@pytest.mark.parametrize("route", ["http", "stdio"])
def test_a_listener_follows_a_task_through_its_question_to_its_result(shared, route, job):
    client = shared.client(route, TASKS | QUESTIONS)
    task_id = client.start("deploy", job=job.path)
    with listen(client, task_id, UNKNOWN_ID, task_id) as messages:
        acknowledgement = next(messages)
        assert acknowledgement["method"] == "notifications/subscriptions/acknowledged"
        assert acknowledgement["params"]["notifications"]["taskIds"] == [task_id]
        asking = pushed(messages, "input_required")
        assert asking["ttlMs"] is None
        assert asking["_meta"][SUBSCRIPTION] == acknowledgement["params"]["_meta"][SUBSCRIPTION]
        client.update(task_id, dict.fromkeys(asking["inputRequests"], accept(ok=True)))
        assert without_envelope(pushed(messages, *ENDED)) == without_envelope(client.get(task_id))


def test_a_task_that_had_already_ended_is_pushed_at_once(wire):
    task_id = wire.ended(wire.start("refuse"))["taskId"]
    with listen(wire, task_id) as messages:
        next(messages)
        assert pushed(messages, *ENDED)["error"]["code"] == -32050


def test_progress_comes_as_a_status_and_neither_it_nor_logs_as_notifications(wire, job):
    meta = {"progressToken": 1, "io.modelcontextprotocol/logLevel": "debug"}
    ids = [
        wire.request("tools/call", {"name": tool, "arguments": {"job": job.path}, "_meta": meta})["taskId"]
        for tool in ("work", "logs")
    ]
    with listen(wire, *ids) as messages:
        next(messages)
        while pushed(messages, "working")["statusMessage"] != "halfway (1/2)":
            pass
        job.release()
        assert {pushed(messages, *ENDED)["taskId"] for _ in ids} == set(ids)


def test_other_subscriptions_share_the_stream(wire):
    task_id = wire.start("ask_even")
    with listen(wire, task_id, toolsListChanged=True) as messages:
        assert next(messages)["params"]["notifications"] == {"toolsListChanged": True, "taskIds": [task_id]}


def test_a_listener_is_not_sent_a_kind_of_question_that_it_did_not_declare(lab, wire):
    task_id = wire.start("ask_even")
    wire.questions(task_id)
    with listen(lab.wire(capabilities=TASKS), task_id) as messages:
        next(messages)
        assert "inputRequests" not in pushed(messages, "working", "input_required")


def test_listening_for_tasks_needs_the_extension(lab):
    client = lab.wire(capabilities={})
    error = error_of(client.request, "subscriptions/listen", {"notifications": {"taskIds": [UNKNOWN_ID]}})
    assert (error["code"], error["data"]) == (-32021, {"requiredCapabilities": TASKS})
    acknowledgement = next(client.messages("subscriptions/listen", {"notifications": {"toolsListChanged": True}}))
    assert acknowledgement["params"]["notifications"] == {"toolsListChanged": True}


@pytest.mark.parametrize("task_ids", [UNKNOWN_ID, [1], [UNKNOWN_ID] * 10_001], ids=["text", "number", "too many"])
def test_bad_task_ids_are_refused(wire, task_ids):
    assert error_of(wire.request, "subscriptions/listen", {"notifications": {"taskIds": task_ids}})["code"] == -32602


def test_a_listener_that_stops_reading_holds_up_nobody_skips_states_and_gets_the_last(wire, job):
    ballast = [wire.ended(wire.start("repeat_text", text="x", times=6_000_000))["taskId"] for _ in range(3)]
    task_id = wire.start("chatter", job=job.path)
    with listen(wire, *ballast, task_id) as messages:
        next(messages)  # from here on, the ballast fills the connection
        statuses = set()
        while len(statuses) < 8:
            statuses.add(wire.get(task_id)["statusMessage"])
            time.sleep(0.05)
        job.release()
        wire.ended(task_id)
        states = (message["params"] for message in messages if message["params"]["taskId"] == task_id)
        assert text_of(next(states)) == "done"


def test_changes_made_by_another_process_are_pushed_and_so_is_its_death(serve, new_job):
    runner, front = serve(LAB), serve(LAB).wire()
    task_id = runner.wire().start("deploy", job=new_job().path)
    doomed = runner.wire().start("work", job=new_job().path)
    with listen(front, task_id) as messages, listen(front, doomed) as last_words:
        next(messages), next(last_words)
        pushed(messages, "input_required")
        runner.wire().answer(task_id, accept(ok=True))
        assert text_of(pushed(messages, *ENDED)) == "deployed"
        runner.kill()
        assert "may have had effects" in pushed(last_words, *ENDED)["error"]["message"]
