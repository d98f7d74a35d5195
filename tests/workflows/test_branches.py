import asyncio

import pytest

from longcall import Workflow
from longcall.testing import crash_at_every_step
from tests.workflows.props import fail, soon


async def test_results_keep_their_order_whatever_the_order_of_finishing(server, box, effects):
    async def finish_last_first(number):
        await soon(lambda: len(effects) == 4 - number)
        effects.append(number)
        return number * 10

    @server.workflow()
    async def work(flow: Workflow):
        values = await flow.map(lambda number: flow.step("same name", finish_last_first, number), range(5))
        await flow.sleep(1)
        return str(values)

    assert (await box.run("work")).text == "[0, 10, 20, 30, 40]"
    assert effects == [4, 3, 2, 1, 0]


async def test_map_runs_no_more_than_its_concurrency(server, box, gate):
    @server.workflow()
    async def work(flow: Workflow):
        return str(len(await flow.map(lambda _: flow.step("hold", gate.hold), range(10), concurrency=3)))

    task = await box.start("work")
    await gate.reached(3)
    await asyncio.sleep(0.05)
    assert gate.arrivals == 3
    gate.open()
    assert (await task.finish()).text == "10"


async def test_nothing_to_gather_or_map_is_an_empty_list(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        return str([await flow.gather(), await flow.map(flow.sleep, [])])

    assert (await box.run("work")).text == "[[], []]"


async def test_return_exceptions_gives_errors_as_results(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        return repr(await flow.gather(flow.step("a", fail), flow.confirm("Go?"), return_exceptions=True))

    assert (await box.run("work", answers=[True])).text == "[ValueError('broken'), True]"


async def test_a_failure_stops_a_map_from_beginning_further_items(server, effects):
    @server.workflow()
    async def work(flow: Workflow):
        async def item(number):
            await (flow.step("fail", fail) if number == 2 else effects.step(flow, f"item {number}"))

        try:
            await flow.map(item, range(10), concurrency=1)
        except ValueError:
            await flow.sleep(1)

    for box in crash_at_every_step(server):
        async with box:
            assert (await box.run("work")).steps == ["item 0", "item 1", "fail"]
    assert set(effects) == {"item 0", "item 1"}


async def test_a_failure_cancels_questions_and_event_waits_but_not_steps_or_sleeps(server, box, effects):
    @server.workflow()
    async def work(flow: Workflow):
        async def after(wait, name):
            await wait
            await effects.step(flow, name)

        async def failing(seconds, message):
            await flow.sleep(seconds)
            await flow.step("fail", fail, message)

        try:
            await flow.gather(
                after(flow.confirm("Go?"), "asked"),
                after(flow.event("go"), "told"),
                after(flow.sleep(3000), "slept"),
                failing(2000, "first in order"),
                failing(1000, "first in time"),
            )
        except ValueError as error:
            await flow.sleep(1)
            return str(error)

    task = await (await box.start("work")).wait()
    assert task.status == "input_required"
    await box.advance(1000)
    assert (task.status, task.questions) == ("working", [])
    await task.send_event("go")
    assert ((await task.finish()).text, effects) == ("first in order", ["slept"])


async def test_one_name_from_two_raw_tasks_is_refused(server, box, effects):
    @server.workflow()
    async def work(flow: Workflow):
        await asyncio.gather(effects.step(flow, "same"), effects.step(flow, "same"))

    text = (await box.run("work")).text
    assert "step 'same' is used from two asyncio tasks" in text
    assert "flow.gather" in text


async def test_raw_tasks_with_their_own_names_replay(server, effects):
    @server.workflow()
    async def work(flow: Workflow):
        values = await asyncio.gather(effects.step(flow, "a"), effects.step(flow, "b"), flow.confirm("Go?"))
        return str(values)

    for box in crash_at_every_step(server):
        async with box:
            task = await box.run("work", answers=[True])
            assert (task.text, sorted(task.steps)) == ("['a', 'b', True]", ["a", "b"])


@pytest.mark.parametrize("dawdle", ["outside flow", "in empty branches"])
async def test_a_slow_replay_of_a_twin_branch_is_not_taken_for_changed_code(server, box, effects, dawdle):
    @server.workflow()
    async def work(flow: Workflow):
        async def approved():
            if await flow.confirm("Second mail?"):
                await effects.step(flow, "send", at_most_once=True)

        async def unasked():
            for _ in range(10):
                await (asyncio.to_thread(int) if dawdle == "outside flow" else flow.gather(flow.sleep(0)))
            await effects.step(flow, "send", at_most_once=True)

        await flow.gather(approved(), unasked())
        return "both sent"

    assert (await box.run("work", answers=[True])).text == "both sent"


async def test_branches_that_collect_into_one_list_replay_in_the_order_that_they_ran(server, box):
    @server.workflow()
    async def work(flow: Workflow) -> list[int]:
        collected, finished = [], [asyncio.Event() for _ in range(5)]
        finished[4].set()

        async def branch(number):
            await flow.step("wait for the next", finished[number + 1].wait)
            collected.append(number)
            finished[number].set()
            await flow.step("second", str)

        await flow.map(branch, range(4))
        await flow.step("report", list, collected)
        await flow.sleep(600)
        return collected

    assert (await box.run("work")).result.structured_content == {"result": [3, 2, 1, 0]}
