"""How `TaskClient` follows a task, against a stand-in that misbehaves on cue."""

from collections.abc import AsyncIterator

import anyio
import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import ElicitResult

from longcall.client import (
    AccessDenied,
    Detached,
    HttpServer,
    InputNeeded,
    InvalidAnswer,
    MalformedTask,
    OtherServer,
    TaskClient,
    TaskLost,
    TaskState,
)
from tests.client.puppet import Puppet, Refusal, form
from tests.client.support import Person, accepted, text, until
from tests.support.wire import eventually


@pytest.fixture
async def client(puppet: Puppet) -> AsyncIterator[TaskClient]:
    async with TaskClient(puppet.url) as connected:
        yield connected


async def polls(puppet: Puppet, more: int) -> None:
    wanted = len(puppet.sent("tasks/get")) + more
    await until(lambda: len(puppet.sent("tasks/get")) >= wanted)


@pytest.mark.parametrize(("asked", "seconds"), [(None, 2), (10, 0.25), (-5, 0.25), (1500, 1.5), (10**9, 30)])
def test_the_poll_interval_is_kept_within_bounds(asked: int | None, seconds: float) -> None:
    assert TaskState(task_id="a", status="working", poll_interval_ms=asked).poll_seconds == seconds


async def test_polls_no_sooner_than_asked_and_names_the_task_in_the_header(puppet: Puppet, client: TaskClient) -> None:
    await client.start("work")
    await polls(puppet, 2)
    puppet.set("working", pollIntervalMs=30_000, statusMessage="slow down")
    await until(lambda: client.running[0].state.status_message)
    count = len(puppet.sent("tasks/get"))
    await anyio.sleep(0.8)
    assert len(puppet.sent("tasks/get")) == count
    assert {headers["mcp-name"] for method, _, headers in puppet.requests if method == "tasks/get"} == {"task-1"}
    assert len(puppet.sent("subscriptions/listen")) == 1  # refused once, and not asked for again


async def test_a_handle_that_has_ended_without_its_result_is_polled(puppet: Puppet, client: TaskClient) -> None:
    puppet.finish("early")
    puppet.overrides["tools/call"] = lambda params: {"resultType": "task", "taskId": "task-1", "status": "completed"}
    assert text(await client.call("work")) == "early"


async def test_iterating_gives_each_change_and_the_end(puppet: Puppet, client: TaskClient) -> None:
    moves = iter([lambda: puppet.set("working", statusMessage="half"), puppet.finish, lambda: None])
    seen = []
    async for state in await client.start("work"):
        seen.append((state.status, state.status_message))
        next(moves)()
    assert seen == [("working", None), ("working", "half"), ("completed", None)]


async def test_as_completed_gives_each_task_once_in_finishing_order(puppet: Puppet, client: TaskClient) -> None:
    for _ in range(2):
        await client.start("work")
    puppet.finish(task_id="task-2")
    order = []
    async for task in client.as_completed():
        order.append(task.id)
        if task.id == "task-2":
            await client.start("work")
            puppet.finish(task_id="task-3")
        elif task.id == "task-3":
            puppet.finish(task_id="task-1")
    assert order == ["task-2", "task-3", "task-1"]
    assert client.finished() == client.running == []


@pytest.mark.parametrize("code", [502, 404, 429, -32603])
async def test_rides_out_an_outage_without_calling_again(puppet: Puppet, client: TaskClient, code: int) -> None:
    puppet.refuse("tasks/get", code)
    task = await client.start("work")
    await until(lambda: task.outage)
    puppet.finish()
    puppet.overrides.clear()
    assert text(await task.result()) == "done"
    assert task.outage is None
    assert len(puppet.sent("tools/call")) == 1


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [(-32602, TaskLost, "no longer knows task task-1"), (401, AccessDenied, "HTTP 401"), (-32601, MCPError, "refused")],
)
async def test_a_lasting_refusal_ends_the_wait(
    puppet: Puppet, client: TaskClient, code: int, error: type, words: str
) -> None:
    puppet.refuse("tasks/get", code)
    with pytest.raises(error, match=words):
        await client.call("work")


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"taskId": "task-1", "status": "completed"}, "sent no result"),
        ({"taskId": "task-1", "status": "failed"}, "sent no error"),
        ({"taskId": "task-9", "status": "cancelled"}, "described another"),
        ({"taskId": "task-1"}, "status: Field required"),
    ],
)
async def test_a_malformed_state_ends_the_wait(puppet: Puppet, client: TaskClient, state: dict, words: str) -> None:
    puppet.overrides["tasks/get"] = lambda params: state
    with pytest.raises(MalformedTask, match=words):
        await client.call("work")


async def test_a_question_is_shown_once_and_its_answer_outlasts_an_outage(puppet: Puppet) -> None:
    person = Person(ok=True)
    puppet.refuse("tasks/update", 503)
    async with TaskClient(puppet.url, elicitation_callback=person) as client:
        await client.start("work")
        puppet.ask(go=form("Ship it?"))
        await until(lambda: len(puppet.answers()) >= 2)
        puppet.overrides.clear()
        refused = len(puppet.answers())
        await polls(puppet, 6)  # the server goes on listing the question
    assert person.asked == ["Ship it?"]
    assert puppet.answers()[-1] == {"go": {"action": "accept", "content": {"ok": True}}}
    assert len(puppet.answers()) <= refused + 1


async def test_a_server_that_takes_only_whole_sets_of_answers_gets_one(puppet: Puppet) -> None:
    def whole_sets_only(params: dict) -> dict:
        if len(params["inputResponses"]) < 2:
            eventually(lambda: len(puppet.answers()) == 2)  # the refusal arrives after the whole set has left
            raise Refusal(-32602, "answer everything")
        polls_so_far = len(puppet.sent("tasks/get"))
        eventually(lambda: len(puppet.sent("tasks/get")) > polls_so_far + 2)
        puppet.finish()
        return {}

    async def one_after_the_other(context, params) -> ElicitResult:
        await until(lambda: params.message == "A?" or puppet.answers())
        return accepted(ok=True)

    puppet.overrides["tasks/update"] = whole_sets_only
    async with TaskClient(puppet.url, elicitation_callback=one_after_the_other) as client:
        task = await client.start("work")
        puppet.ask(a=form("A?"), b=form("B?"))
        assert text(await task.result()) == "done"


async def test_a_refused_answer_ends_the_wait_with_the_reason(puppet: Puppet) -> None:
    puppet.refuse("tasks/update", -32602, "that answer will not do")
    async with TaskClient(puppet.url, elicitation_callback=Person(ok=True)) as client:
        task = await client.start("work")
        puppet.ask(go=form("Ship it?"))
        with pytest.raises(MCPError, match="will not do"):
            await task.result()


async def test_an_answer_refused_as_too_late_does_not_cost_the_result(puppet: Puppet) -> None:
    def too_late(params: dict) -> dict:
        puppet.finish("went on without you")
        raise Refusal(-32602, "the task has ended")

    puppet.poll_ms, puppet.overrides["tasks/update"] = 30_000, too_late
    puppet.ask(go=form("Ship it?"))
    puppet.overrides["tools/call"] = lambda params: {"resultType": "task", "taskId": "task-1", "status": "working"}
    async with TaskClient(puppet.url, elicitation_callback=Person(ok=True)) as client:
        assert text(await client.call("work")) == "went on without you"


async def test_a_closed_client_refuses_requests_and_does_not_wait_for_ever(puppet: Puppet) -> None:
    async with TaskClient(puppet.url) as client:
        task = await client.start("work")
    for request in (task.cancel, client.list_tools, lambda: client.peek(task.save()), lambda: client.call("work")):
        with anyio.fail_after(10), pytest.raises(Detached, match="is closed"):
            await request()
    assert puppet.sent("tasks/cancel") == []


async def test_a_withdrawn_question_cancels_its_callback(puppet: Puppet) -> None:
    events = []

    async def ponder(context, params) -> ElicitResult:
        events.append(client.asking_task())
        try:
            await anyio.sleep_forever()
        finally:
            events.append("closed")

    async with TaskClient(puppet.url, elicitation_callback=ponder) as client:
        task = await client.start("work")
        puppet.ask(go=form("Ship it?"))
        await until(lambda: events)
        puppet.set("working")
        await until(lambda: events == [task, "closed"])
    assert puppet.answers() == []


async def test_a_question_reworded_under_its_key_is_asked_anew(puppet: Puppet) -> None:
    asked = []

    async def ponder(context, params) -> ElicitResult:
        asked.append(params.message)
        await until(lambda: len(asked) == 2)
        return accepted(ok=params.message == "To staging?")

    async with TaskClient(puppet.url, elicitation_callback=ponder) as client:
        await client.start("work")
        puppet.ask(go=form("To staging?"))
        await until(lambda: asked)
        puppet.ask(go=form("To production?"))
        await until(puppet.answers)
    assert puppet.answers() == [{"go": {"action": "accept", "content": {"ok": False}}}]


async def test_a_callback_that_raises_ends_only_its_own_task(puppet: Puppet) -> None:
    async def faulty(context, params) -> ElicitResult:
        raise KeyError("oops")

    async with TaskClient(puppet.url, elicitation_callback=faulty) as client:
        asking, other = await client.start("work"), await client.start("work")
        puppet.ask(go=form("Ship it?"))
        with pytest.raises(KeyError):
            await asking.result()
        puppet.finish(task_id=other.id)
        assert text(await other.result()) == "done"


async def test_a_task_left_waiting_can_be_answered_by_hand(puppet: Puppet) -> None:
    fields = {"ok": {"type": "boolean", "default": True}, "copies": {"type": "integer", "default": 2}}
    async with TaskClient(puppet.url, unattended="leave") as client:
        task = await client.start("work")
        puppet.ask(go=form("Ship it?", {"type": "object", "properties": fields, "required": ["ok"]}))
        with pytest.raises(InputNeeded, match="left waiting"):
            await task.result()
        assert task.questions["go"].params.message == "Ship it?"
        for key, answer in [("go", accepted(ok="yes")), ("go", accepted()), ("other", accepted(ok=True))]:
            with pytest.raises(InvalidAnswer):
                await task.answer(key, answer)
        await task.answer("go", accepted(ok=False))
        puppet.finish()
        assert text(await task.result()) == "done"
    assert puppet.answers() == [{"go": {"action": "accept", "content": {"ok": False, "copies": 2}}}]


async def test_a_saved_task_is_found_again_with_a_renewed_token_only_on_its_server(puppet: Puppet) -> None:
    def server(**headers: str) -> HttpServer:
        return HttpServer(puppet.url, headers)

    async with TaskClient(server(Authorization="Bearer old-token")) as client:
        task = await client.start("work", {"note": "private words"})
    with pytest.raises(Detached, match="task-1, which goes on"):
        await task.result()
    saved = task.save()
    assert "old-token" not in saved
    assert "private words" not in saved

    puppet.finish()
    puppet.requests.clear()
    async with TaskClient(server(Tenant="other")) as client:
        with pytest.raises(OtherServer):
            client.attach(saved)
        with pytest.raises(MalformedTask):
            client.attach("task-1")
    assert "task-1" not in repr(puppet.requests)
    async with TaskClient(server(Authorization="Bearer new-token")) as client:
        assert text(await client.attach(saved).result()) == "done"


class TestPush:
    @pytest.fixture(autouse=True)
    def offered(self, puppet: Puppet) -> None:
        puppet.push = True

    async def test_a_pushed_result_needs_no_poll(self, puppet: Puppet, client: TaskClient) -> None:
        puppet.refuse("tasks/get", 503)
        task = await client.start("work")
        await until(lambda: puppet.streams)
        puppet.finish()
        assert text(await task.result()) == "done"

    async def test_polling_finds_what_push_missed(self, puppet: Puppet, client: TaskClient, monkeypatch) -> None:
        monkeypatch.setattr("longcall.client.follower.BACKSTOP_SECONDS", 0.5)
        task = await client.start("work")
        await until(lambda: puppet.streams)
        await polls(puppet, 1)
        puppet.finish(quietly=True)
        assert text(await task.result()) == "done"

    async def test_a_dropped_stream_is_opened_again(self, puppet: Puppet, client: TaskClient) -> None:
        puppet.refuse("tasks/get", 503)
        task = await client.start("work")
        await until(lambda: puppet.streams)
        puppet.drop_streams()
        await until(lambda: puppet.streams)
        puppet.finish()
        assert text(await task.result()) == "done"

    async def test_streams_that_keep_ending_are_opened_ever_later(
        self, puppet: Puppet, client: TaskClient, monkeypatch
    ) -> None:
        pauses = []

        def backoff(failures: int, longest: float) -> float:
            pauses.append(failures)
            return 0 if failures < 3 else 3600

        monkeypatch.setattr("longcall.client.push.backoff_seconds", backoff)
        monkeypatch.setattr("longcall.client.push.STEADY_SECONDS", 3600)
        task = await client.start("work")
        for _ in range(3):
            await until(lambda: puppet.streams)
            puppet.drop_streams()
        await until(lambda: len(pauses) == 3)
        await polls(puppet, 2)
        puppet.finish()
        assert text(await task.result()) == "done"
        assert (pauses, len(puppet.sent("subscriptions/listen"))) == ([1, 2, 3], 3)

    async def test_streams_are_merged_as_tasks_are_added(self, puppet: Puppet, client: TaskClient) -> None:
        for number in range(1, 5):
            await client.start("work")
            await until(lambda: len(puppet.streams) == number)  # noqa: B023
        assert [len(task_ids) for task_ids, _ in puppet.streams] == [1, 2, 1, 4]
