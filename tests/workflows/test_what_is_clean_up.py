"""A cancel lands in the step that `last()` begins. If that is clean-up it must run to its end, and otherwise not."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest

from longcall import EventTimeout, Workflow
from tests.workflows.props import fail, says

CLEAN_UP, WORK = [], []


def shape_of(kind):
    return lambda shape: kind.append(shape) or shape


async def time_out(flow):
    await flow.event("never", timeout=0)


@shape_of(CLEAN_UP)
async def finally_after_a_return(flow, last):
    try:
        return await flow.step("work", int)
    finally:
        await last()


@shape_of(CLEAN_UP)
async def finally_after_a_break(flow, last):
    for _ in range(2):
        try:
            if not await flow.step("work", int):
                break
        finally:
            await last()


@shape_of(CLEAN_UP)
async def finally_after_a_wait_that_came_to_nothing(flow, last):
    try:
        await time_out(flow)
    finally:
        await last()


@shape_of(CLEAN_UP)
async def finally_after_a_loop_that_only_an_exception_ends(flow, last):
    try:
        while True:
            await time_out(flow)
    finally:
        await last()


@shape_of(CLEAN_UP)
async def try_and_loop_inside_finally(flow, last):
    try:
        await flow.step("work", int)
    finally:
        with suppress(OSError):
            while await last():
                pass


@shape_of(CLEAN_UP)
async def helper_and_comprehension_inside_finally(flow, last):
    async def helper():
        return [await last() for _ in range(1)]

    try:
        await flow.step("work", int)
    finally:
        await helper()


@shape_of(CLEAN_UP)
async def nested_branches_inside_finally(flow, last):
    try:
        await flow.step("work", int)
    finally:
        await flow.gather(flow.map(lambda _: last(), [1]), flow.step("other", int))


@shape_of(CLEAN_UP)
async def finally_inside_a_branch(flow, last):
    await flow.gather(finally_after_a_return(flow, last), flow.event("never"))


@shape_of(CLEAN_UP)
async def finally_of_a_branch_whose_sibling_failed(flow, last):
    async def waiting():
        try:
            await flow.event("never")
        finally:
            await last()

    await flow.gather(waiting(), flow.step("fail", fail))


@shape_of(CLEAN_UP)
async def leaving_a_context_manager(flow, last):
    @asynccontextmanager
    async def locked():
        yield
        await last()

    async with locked():
        await flow.step("work", int)


@shape_of(CLEAN_UP)
async def exit_stack(flow, last):
    async with AsyncExitStack() as stack:
        stack.push_async_callback(last)
        await flow.step("work", int)


@shape_of(CLEAN_UP)
async def rollback(flow, last):
    try:
        await flow.step("fail", fail)
    except ValueError:
        await flow.gather(last())


@shape_of(WORK)
async def body_of_a_try(flow, last):
    try:
        await last()
    finally:
        await flow.step("tidy", int)


@shape_of(WORK)
async def after_a_finally(flow, last):
    await finally_after_a_return(flow, lambda: flow.step("tidy", int))
    await last()


@shape_of(WORK)
async def entering_a_context_manager(flow, last):
    @asynccontextmanager
    async def locked():
        await last()
        yield

    async with locked():
        pass


@shape_of(WORK)
async def body_of_a_context_manager(flow, last):
    async with AsyncExitStack():
        await last()


@shape_of(WORK)
async def condition_of_a_loop(flow, last):
    while await last():
        pass


@shape_of(WORK)
async def going_on_after_a_wait_that_came_to_nothing(flow, last):
    try:
        await time_out(flow)
    except EventTimeout:
        await last()


@shape_of(WORK)
async def condition_of_a_loop_after_a_wait_that_came_to_nothing(flow, last):
    try:
        await time_out(flow)
    except EventTimeout:
        while await last():
            pass


@shape_of(WORK)
async def after_a_handled_failure(flow, last):
    with suppress(ValueError):
        await flow.step("fail", fail)
    await last()


@pytest.mark.parametrize("crash", [False, True], ids=["live", "replayed"])
@pytest.mark.parametrize("shape", CLEAN_UP + WORK, ids=lambda shape: shape.__name__)
async def test_a_cancel_spares_clean_up_and_nothing_else(server, box, gate, shape, crash):
    @server.workflow()
    async def work(flow: Workflow):
        await shape(flow, lambda: flow.step("last", gate.hold))
        await flow.step("more work", int)

    task = await box.start("work")
    await gate.reached()
    cancelling = asyncio.create_task(task.cancel())
    await says(task, "Cancelled")
    if crash:
        await box.restart()
    gate.open()
    await cancelling
    assert ("last" in task.steps) == (shape in CLEAN_UP)
    assert "more work" not in task.steps


@pytest.mark.parametrize("pause", ["sleep", "other await"])
async def test_a_cancel_between_two_steps_of_a_finally_block_skips_neither(server, box, gate, pause):
    @server.workflow()
    async def work(flow: Workflow):
        try:
            await flow.step("work", int)
        finally:
            await flow.step("stop", int)
            await (flow.gather(flow.sleep(0.2), flow.step("hold", gate.hold)) if pause == "sleep" else gate.hold())
            await flow.step("unlock", int)

    task = await box.start("work")
    await gate.reached()
    cancelling = asyncio.create_task(task.cancel())
    await says(task, "Cancelled")
    gate.open()
    assert (await cancelling).steps[-1] == "unlock"
