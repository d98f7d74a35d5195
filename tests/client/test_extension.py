"""`Client.call_tool` with the extension."""

import anyio
import pytest
from mcp import Client
from mcp.shared.exceptions import MCPError

from longcall.client import InputNeeded, MalformedTask, TaskCancelled, TasksExtension
from tests.client.puppet import Puppet, form
from tests.client.support import Person, text, until


def client_for(url: str, unattended: str = "cancel", **options: object) -> Client:
    return Client(url, extensions=[TasksExtension(unattended=unattended)], **options)


def on_first_poll(puppet: Puppet, change) -> None:
    def poll(params: dict) -> dict:
        del puppet.overrides["tasks/get"]
        change()
        return puppet.tasks[params["taskId"]]

    puppet.overrides["tasks/get"] = poll


async def test_follows_fastmcp_tasks_and_routes_their_questions(peer: str) -> None:
    person = Person(name="Ada")
    async with client_for(peer, elicitation_callback=person) as client:
        assert (await client.call_tool("add", {"a": 2, "b": 3})).structured_content == {"result": 5}
        assert text(await client.call_tool("greet")) == "Hello, Ada!"
        broken = await client.call_tool("broken")
    assert person.asked == ["Who are you?"]
    assert broken.is_error
    assert "the disk is full" in text(broken)


async def test_a_failed_task_raises_what_the_plain_call_would(puppet: Puppet) -> None:
    on_first_poll(puppet, lambda: puppet.set("failed", error={"code": -32000, "message": "no quota", "data": [1]}))
    async with client_for(puppet.url) as client:
        with pytest.raises(MCPError, match="no quota") as raised:
            await client.call_tool("work")
    assert (raised.value.code, raised.value.data) == (-32000, [1])


async def test_a_cancelled_task_raises_with_the_servers_reason(puppet: Puppet) -> None:
    on_first_poll(puppet, lambda: puppet.set("cancelled", statusMessage="Stopped after 3 of 9."))
    async with client_for(puppet.url) as client:
        with pytest.raises(TaskCancelled, match="Stopped after 3 of 9"):
            await client.call_tool("work")


@pytest.mark.parametrize(("unattended", "status"), [("cancel", "cancelled"), ("leave", "input_required")])
async def test_a_question_with_nobody_to_ask(puppet: Puppet, unattended: str, status: str) -> None:
    on_first_poll(puppet, lambda: puppet.ask(go=form("Ship it?")))
    async with client_for(puppet.url, unattended) as client:
        with pytest.raises(InputNeeded, match=r'"Ship it\?", and there is nobody to ask. Task task-1 was'):
            await client.call_tool("work")
    assert puppet.tasks["task-1"]["status"] == status
    assert puppet.answers() == []


async def test_cancelling_the_call_cancels_the_task(puppet: Puppet) -> None:
    async with client_for(puppet.url) as client, anyio.create_task_group() as group:
        group.start_soon(client.call_tool, "work")
        await until(lambda: puppet.sent("tasks/get"))
        group.cancel_scope.cancel()
    assert puppet.tasks["task-1"]["status"] == "cancelled"


async def test_the_read_timeout_does_not_bound_a_task(puppet: Puppet) -> None:
    async def finish_after_the_timeout() -> None:
        await until(lambda: puppet.tasks)
        await anyio.sleep(2.2)
        puppet.finish()

    async with client_for(puppet.url, read_timeout_seconds=2) as client, anyio.create_task_group() as group:
        group.start_soon(finish_after_the_timeout)
        assert text(await client.call_tool("work")) == "done"


async def test_push_passes_from_one_call_to_the_next(puppet: Puppet) -> None:
    puppet.push, puppet.poll_ms = True, 30_000
    results = []

    async def call() -> None:
        results.append(text(await client.call_tool("work")))

    async with client_for(puppet.url) as client, anyio.create_task_group() as group:
        for number in (1, 2):
            group.start_soon(call)
            await until(lambda: any(f"task-{number}" in ids for ids, _ in puppet.streams))  # noqa: B023
        puppet.refuse("tasks/get", 503)
        streams = len(puppet.streams)
        puppet.finish("first")
        await until(lambda: len(puppet.streams) > streams)
        puppet.finish("second", "task-2")
    assert results == ["first", "second"]


@pytest.mark.parametrize(
    ("handle", "named"),
    [
        ({"status": "working"}, "taskId"),
        ({"taskId": "", "status": "working"}, "taskId"),
        ({"taskId": 7, "status": "working"}, "taskId"),
        ({"taskId": "a", "status": "running"}, "status"),
        ({"taskId": "a", "status": "working", "pollIntervalMs": "soon"}, "pollIntervalMs"),
    ],
)
async def test_a_malformed_handle_is_named_and_never_polled(puppet: Puppet, handle: dict, named: str) -> None:
    puppet.overrides["tools/call"] = lambda params: {"resultType": "task", **handle}
    async with client_for(puppet.url) as client:
        with pytest.raises(MalformedTask, match=f"malformed task handle: {named}"):
            await client.call_tool("work")
    assert puppet.sent("tasks/get") == []
