import pytest
from mcp import Client

from longcall import Workflow
from longcall.client import TasksExtension


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda flow: flow.step("divide", divmod, 1, 0), "its step 'divide' raised ZeroDivisionError"),
        (lambda flow: flow.step("sort", sorted, [], reverse=True), "use functools.partial"),
        (lambda flow: flow.ask("Name?", str), "A form must be a pydantic model"),
        (lambda flow: flow.progress("building"), "flow.progress(done, total"),
    ],
)
async def test_the_caller_is_told_where_to_look(server, box, slip, words):
    @server.workflow()
    async def work(flow: Workflow) -> None:
        await slip(flow)

    assert words in (await box.run("work")).text


async def test_a_repeated_call_is_told_that_its_task_is_the_earlier_one(server):
    @server.workflow(dedupe_on="key")
    async def send(key: str, flow: Workflow) -> None:
        await flow.step("send", str)

    async with Client(server, extensions=[TasksExtension()]) as client:
        first, second = [await client.session.call_tool("send", {"key": "k"}, allow_claimed=True) for _ in range(2)]

    assert ["not a new one" in handle.model_dump_json() for handle in (first, second)] == [False, True]
