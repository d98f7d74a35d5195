import asyncio

import pytest

from longcall import Workflow
from longcall.testing import NoTask
from tests.workflows.props import says


@pytest.fixture
def send(server, effects):
    @server.workflow(dedupe_on="key")
    async def send(to: str, key: str | None, flow: Workflow):
        if await flow.confirm("Send?"):
            await effects.step(flow, f"mail {to}")


async def test_a_repeated_key_gets_the_same_task_and_refuses_other_arguments(send, box, effects):
    call = {"to": "ann", "key": "k"}
    first = await box.run("send", call, answers=[True])
    await box.restart()
    assert (await box.run("send", call)).id == first.id
    with pytest.raises(NoTask, match="already used for a call with other arguments"):
        await box.start("send", call | {"to": "bob"})
    assert effects == ["mail ann"]


async def test_none_is_no_key(send, box):
    assert len({(await box.start("send", {"to": "ann", "key": None})).id for _ in range(2)}) == 2


async def test_a_task_that_ended_before_any_step_frees_its_key(send, box, effects):
    call = {"to": "ann", "key": "k"}
    first = await (await (await box.start("send", call)).wait()).cancel()
    assert (await box.run("send", call, answers=[True])).id != first.id
    assert effects == ["mail ann"]


async def test_a_step_that_a_crash_cut_off_keeps_the_key_taken(server, box, effects):
    async def mail():
        effects.append("mail")
        if len(effects) == 1:
            box.host.store.die()

    async def send(key: str, flow: Workflow):
        await flow.step("mail", mail)

    server.workflow(dedupe_on="key")(send)
    starting = asyncio.create_task(box.start("send", {"key": "k"}))
    while not effects:
        await asyncio.sleep(0)
    server.remove_tool("send")
    first = await (await starting).cancel()
    server.workflow(dedupe_on="key")(send)
    await box.restart()
    assert (await first.wait()).status == "cancelled"
    assert (await box.run("send", {"key": "k"})).id == first.id


async def test_one_per_holds_across_waits_and_restarts_and_queues_in_order(server, box):
    @server.workflow(one_per="host")
    async def upgrade(host: str, flow: Workflow):
        await flow.confirm("Upgrade?")

    first, second, third, fourth, other = [await box.start("upgrade", {"host": host}) for host in "aaaab"]
    await box.settle()
    await box.restart()
    await second.cancel()
    assert [bool(task.questions) for task in (first, third, fourth, other)] == [True, False, False, True]
    assert f"Queued: waiting for task {first.id} with the same host" == third.message
    await first.answer(True)
    assert (third.status, fourth.status) == ("input_required", "working")
    await third.cancel()
    assert fourth.status == "input_required"


async def test_concurrency_counts_running_workflows_but_not_waiting_ones(server, box, gate):
    @server.workflow(concurrency=1)
    async def work(asks: bool, flow: Workflow):
        if asks:
            await flow.confirm("Go?")
        await flow.step("hold", gate.hold)

    asking = await (await box.start("work", {"asks": True})).wait()
    running, queued = [await box.start("work", {"asks": False}) for _ in range(2)]
    await gate.reached()
    await says(queued, "Queued: waiting for a free slot")
    assert gate.arrivals == 1
    gate.open()
    await asking.answer(True)
    assert {task.status for task in (asking, running, queued)} == {"completed"}
