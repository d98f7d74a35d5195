from datetime import UTC, datetime

import pytest

from longcall import EventTimeout, TaskEnded, UnknownTask, UnstorableValue, Workflow


async def test_a_sleep_keeps_its_deadline_across_restarts_and_wake_ups(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        await flow.sleep(3 * 24 * 3600)

    task = await (await box.start("work")).wait()
    assert (sleeping := task.message).startswith("Sleeping until 20")
    await box.advance(2 * 24 * 3600)
    await box.restart()
    assert (await task.send_event("unrelated")).message == sleeping
    await box.advance(24 * 3600)
    assert task.status == "completed"


@pytest.mark.parametrize("seconds", [0, -5, 1e300])
async def test_any_finite_sleep_ends(server, box, seconds):
    @server.workflow()
    async def work(flow: Workflow):
        await flow.sleep(seconds)
        return "awake"

    assert (await box.run("work")).text == "awake"


async def test_events_arrive_early_or_late_in_order_with_their_types(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        await flow.confirm("Begin?")
        return repr([await flow.event("tick") for _ in range(3)])

    values = [(1, b"x"), datetime(2030, 1, 1, tzinfo=UTC), None]
    task = await box.start("work")
    await task.send_event("tick", values[0])
    await task.send_event("other", "not this one")
    await task.send_event("tick", values[1])
    assert "Waiting for the event 'tick'" in (await task.answer(True)).message
    assert (await task.send_event("tick")).text == repr(values)


async def test_a_timed_out_wait_stays_so_and_the_late_event_goes_to_the_next(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        try:
            first = await flow.event("paid", timeout=600)
        except EventTimeout:
            first = "timeout"
        return f"{first} {await flow.event('paid')}"

    task = await box.start("work")
    await box.advance(600)
    assert (await task.send_event("paid", "late")).text == "timeout late"


async def test_an_event_sent_in_time_counts_though_the_server_was_down_past_the_deadline(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        return await flow.event("paid", timeout=600)

    task = await (await box.start("work")).wait()
    await box.host.stop()
    server.store = f"sqlite:///{box.host.store.path}"
    await server.send_event(task.id, "paid", "in time")
    box.host.store.ahead_seconds += 1000
    assert (await task.wait()).text == "in time"


async def test_two_branches_on_one_event_keep_their_own_values(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        async def later():
            await flow.sleep(600)
            return await flow.event("job")

        jobs = await flow.gather(later(), flow.event("job"))
        await flow.sleep(600)
        return str(jobs)

    task = await (await box.start("work")).wait()
    await task.send_event("job", "first")
    await task.send_event("job", "second")
    assert (await task.finish()).text == "['second', 'first']"


async def test_an_event_that_cannot_be_delivered_is_refused(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        await flow.event("go")

    task = await box.start("work")
    with pytest.raises(UnstorableValue, match="cannot be stored"):
        await task.send_event("go", object())
    with pytest.raises(UnknownTask):
        await server.send_event("0" * 32, "go")
    await task.send_event("go")
    with pytest.raises(TaskEnded):
        await task.send_event("go")
