import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from typing import Annotated

import pytest
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel

from longcall import StepInterrupted, TaskServer, Workflow
from longcall.testing import DECLINE, TIME_OUT, NoTask, Sandbox, crash_at_every_step

server = TaskServer("kit")
runs = Counter()


class Size(BaseModel):
    count: int


@pytest.fixture(autouse=True)
def no_runs_yet():
    runs.clear()


def work(name):
    runs[name] += 1


@server.workflow(inline_seconds=30)
async def order(flow: Workflow) -> str:
    work("top")
    size = await flow.ask("How many?", Size)
    return f"{size.count} {await flow.confirm('Sure?', timeout=60)} {await flow.visit('Pay', 'https://shop.test/')}"


@server.workflow()
async def both(flow: Workflow) -> str:
    return str(await flow.gather(flow.confirm("Host 1?"), flow.confirm("Host 12?")))


@server.workflow()
async def naps(flow: Workflow) -> None:
    for _ in range(3):
        await flow.sleep(1000)
        await flow.step("nap", work, "nap")


@server.workflow()
async def listens(flow: Workflow) -> str:
    return await flow.event("word")


@server.workflow()
async def hangs(flow: Workflow) -> None:
    await flow.step("hang", asyncio.sleep, 3600)


@server.workflow()
async def two_steps(flow: Workflow) -> str:
    await flow.step("plain", work, "plain")
    try:
        await flow.step("once", work, "once", at_most_once=True)
    except StepInterrupted:
        return "in doubt"
    return "done"


def ask_size() -> Elicit[Size]:
    return Elicit("How many first?", Size)


@server.task()
async def plain(first: Annotated[Size, Resolve(ask_size)], ctx: Context) -> int:
    return first.count + (await ctx.elicit("How many more?", Size)).data.count


async def test_answers_in_order_and_a_replay_at_every_wait():
    async with Sandbox(server) as box:
        task = await box.run("order", answers=[Size(count=2), True, DECLINE])
    assert (task.status, task.text) == ("completed", "2 True False")
    assert task.asked == ["How many?", "Sure?", "Pay"]
    assert runs["top"] == 4


async def test_time_out_moves_the_clock_to_the_deadline():
    async with Sandbox(server) as box:
        began = box.now
        assert (await box.run("order", answers=[{"count": 1}, TIME_OUT, True])).text == "1 False True"
        assert box.now >= began + 60


async def test_answers_by_words_take_the_longest_match():
    async with Sandbox(server) as box:
        assert (await box.run("both", answers={"Host 1": False, "Host 12": True})).text == "[False, True]"


async def test_one_of_several_questions_is_picked_by_its_words():
    async with Sandbox(server) as box:
        task = await box.start("both")
        with pytest.raises(AssertionError, match="2 open questions"):
            await task.answer(True)
        await task.answer(True, to="12")
        assert (await task.answer(False)).text == "[False, True]"


async def test_a_plain_task_and_its_resolver_are_answered_from_the_script():
    async with Sandbox(server) as box:
        assert (await box.run("plain", answers=[{"count": 1}, {"count": 2}])).text == "3"


async def test_the_clock_stops_at_each_deadline_on_the_way():
    async with Sandbox(server) as box:
        task = await box.start("naps")
        await box.advance(2500)
        assert task.steps == ["nap", "nap"]
        await box.advance(500)
        assert task.status == "completed"


async def test_what_cannot_go_on_fails_the_test_with_the_cause():
    async with Sandbox(server) as box:
        with pytest.raises(AssertionError, match="no answer to 'How many"):
            await box.run("order")
        with pytest.raises(AssertionError, match="Waiting for the event 'word'"):
            await box.run("listens")
        with pytest.raises(NoTask, match="Unknown tool"):
            await box.run("absent")
    async with Sandbox(server, patience_seconds=0.1) as box:
        with pytest.raises(AssertionError, match="still busy"):
            await box.run("hangs")


async def test_a_crash_at_every_place_in_turn():
    seen = []
    for box in crash_at_every_step(server):
        runs.clear()
        async with box:
            task = await box.run("two_steps")
        seen.append((box.crash, runs["plain"], runs["once"], task.text))
    assert seen == [
        (("plain", "before it was recorded"), 2, 1, "done"),
        (("plain", "after it was recorded"), 1, 1, "done"),
        (("once", "before it ran"), 1, 0, "in doubt"),
        (("once", "before it was recorded"), 1, 1, "in doubt"),
        (("once", "after it was recorded"), 1, 1, "done"),
        (None, 1, 1, "done"),
    ]


async def test_a_failure_says_where_the_crash_was():
    async def expect_too_much():
        async with next(crash_at_every_step(server)) as box:
            await box.run("two_steps")
            assert runs["plain"] == 1

    with pytest.raises(AssertionError, match="crashed at step 'plain', before it was recorded"):
        await expect_too_much()


async def test_a_loop_that_never_crashes_does_not_pass():
    boxes = crash_at_every_step(server)
    async with next(boxes) as box:
        await box.run("both", answers=[True, True])
    with pytest.raises(AssertionError, match="nowhere to crash"):
        next(boxes)


async def test_a_restart_runs_the_lifespan_anew_and_the_server_is_left_as_it_was():
    @asynccontextmanager
    async def lifespan(_):
        work("lifespan")
        yield

    own = TaskServer("own", store="sqlite:////nowhere/tasks.db", lifespan=lifespan)
    async with Sandbox(own) as box:
        await box.restart()
        with pytest.raises(RuntimeError, match="already running"):
            await Sandbox(own).__aenter__()
    assert runs["lifespan"] == 2
    assert (own.store, own.task_settings.linger_seconds) == ("sqlite:////nowhere/tasks.db", 1)
