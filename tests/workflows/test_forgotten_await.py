import asyncio

import pytest

from longcall import TaskServer, Workflow, run_command
from longcall.testing import Sandbox


async def as_a_condition(flow, effects):
    if flow.confirm("Really?"):
        await flow.step("deploy", effects.append, "unapproved")


async def kept_for_later(flow, effects):
    approval = flow.confirm("Really?")
    await flow.step("deploy", effects.append, "unapproved") if approval else None


async def as_a_statement(flow, effects):
    flow.step("back up", effects.append, "backed up")
    await flow.step("delete", effects.append, "deleted without a backup")


async def as_a_result(flow, effects):
    if run_command(["false"]).exit_code == 0:
        await flow.step("deploy", effects.append, "untested")


@pytest.mark.parametrize("slip", [as_a_condition, kept_for_later, as_a_statement, as_a_result])
async def test_a_forgotten_await_fails_the_task_before_anything_follows(slip):
    server, effects = TaskServer("slips"), []

    @server.workflow()
    async def work(flow: Workflow) -> str:
        await slip(flow, effects)
        return "done"

    async with Sandbox(server) as box:
        task = await box.run("work")

    assert (task.status, effects) == ("failed", [])
    assert "was called without `await`" in task.message


async def test_calls_that_asyncio_awaits_are_no_slip():
    server = TaskServer("no slips")

    @server.workflow()
    async def work(flow: Workflow) -> int:
        later = asyncio.create_task(flow.step("a", int, "1"))
        return sum(await asyncio.gather(later, flow.step("b", int, "2"), flow.step("c", int, "3")))

    async with Sandbox(server) as box:
        assert (await box.run("work")).text == "6"
