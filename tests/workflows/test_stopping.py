import asyncio
import time
from contextlib import suppress

import pytest

import longcall
from longcall import TaskServer, Workflow
from longcall.testing import crash_at_every_step
from tests.workflows.props import fail, says, with_settings

WAITS = {
    "question": lambda flow: flow.confirm("Migrate?"),
    "sleep": lambda flow: flow.sleep(600),
    "event": lambda flow: flow.event("go"),
    "backoff": lambda flow: flow.step("flaky", fail, retries=3),
    "branches": lambda flow: flow.gather(flow.confirm("Migrate?"), flow.map(flow.sleep, [600, 700])),
    "tolerant branches": lambda flow: flow.gather(flow.confirm("Migrate?"), flow.event("go"), return_exceptions=True),
}


def add_migration(server, effects, middle, **options):
    @server.workflow(**options)
    async def migration(flow: Workflow):
        try:
            await effects.step(flow, "lock")
            await middle(flow)
            await effects.step(flow, "migrate")
        finally:
            await effects.step(flow, "unlock")


@with_settings(retry_seconds=300)
@pytest.mark.parametrize("wait", WAITS)
async def test_a_cancel_at_a_wait_runs_the_clean_up_whatever_crashes(server, effects, wait):
    add_migration(server, effects, WAITS[wait])
    for box in crash_at_every_step(server):
        async with box:
            task = await (await (await box.start("migration")).wait()).cancel()
            assert (task.status, task.questions) == ("cancelled", [])
            assert [step for step in task.steps if step != "flaky"] == ["lock", "unlock"]
    assert "migrate" not in effects


async def test_a_cancel_interrupts_a_running_step(server, box, effects, gate):
    add_migration(server, effects, lambda flow: flow.step("copy", gate.hold))
    task = await box.start("migration")
    await gate.reached()
    assert (await task.cancel()).message == "Cancelled; 2 steps done; last step begun: 'copy'"
    assert effects == ["lock", "unlock"]


async def test_a_cancel_between_a_crash_and_the_finally_block_still_cleans_up(server, box, effects, gate):
    @server.workflow()
    async def work(flow: Workflow):
        try:
            await effects.step(flow, "lock")
            if not gate.arrivals:
                await gate.hold()
        finally:
            await effects.step(flow, "unlock")

    task = await box.start("work")
    await gate.reached()
    await box.restart(TaskServer(server.name))
    await task.cancel()
    await box.restart(server)
    await task.wait()
    assert effects == ["lock", "unlock"]


async def test_a_task_ends_and_frees_its_lane_only_when_its_thread_has_exited(server, box, effects, gate):
    def stubborn():
        effects.append("begin")
        gate.hold_thread()
        effects.append(f"exit, stopping: {longcall.stopping()}")

    @server.workflow(one_per="host")
    async def work(host: str, flow: Workflow):
        await flow.step("stubborn", stubborn)

    first, second = [await box.start("work", {"host": "a"}) for _ in range(2)]
    await gate.reached()
    cancelling = asyncio.create_task(first.cancel())
    await says(first, "Stopping (Cancelled): Running step 'stubborn'")
    await asyncio.sleep(0.05)
    assert ((await first.refresh()).status, gate.arrivals) == ("working", 1)
    gate.open()
    await cancelling
    assert (first.status, second.status) == ("cancelled", "completed")
    assert effects == ["begin", "exit, stopping: True", "begin", "exit, stopping: False"]


async def test_swallowing_the_cancel_cannot_carry_on_the_work(server, box, effects):
    @server.workflow()
    async def work(flow: Workflow):
        with suppress(asyncio.CancelledError):
            await flow.confirm("Deploy?")
        with suppress(asyncio.CancelledError):
            await effects.step(flow, "deploy")
        return "deployed"

    task = await (await (await box.start("work")).wait()).cancel()
    assert (task.status, task.result, effects) == ("cancelled", None, [])


async def test_an_answer_followed_by_a_cancel_before_the_replay_approves_nothing(server, box, effects):
    add_migration(server, effects, WAITS["question"])
    task = await (await box.start("migration")).wait()
    await box.restart(TaskServer(server.name))
    await task.answer(True)
    await task.cancel()
    await box.restart(server)
    assert ((await task.wait()).status, effects) == ("cancelled", ["lock", "unlock"])


async def test_each_branch_cleans_up_before_its_parent(server, effects):
    @server.workflow()
    async def work(flow: Workflow):
        async def host(name):
            try:
                await effects.step(flow, f"drain {name}", at_most_once=name == "b")
            finally:
                with suppress(longcall.StepInterrupted):
                    try:
                        await flow.confirm(f"Upgrade {name}?")
                    finally:
                        await effects.step(flow, f"restore {name}")

        try:
            await flow.map(host, "abc", concurrency=2)
        finally:
            await flow.gather(effects.step(flow, "report"))

    for box in crash_at_every_step(server):
        async with box:
            task = await (await (await box.start("work")).wait()).cancel()
            assert task.status == "cancelled"
            assert sorted(task.steps[:-1]) == ["drain a", "drain b", "restore a", "restore b"]
            assert task.steps[-1] == "report"


async def sleeper_with_clean_up(server, box, clean_up):
    @server.workflow()
    async def work(flow: Workflow):
        try:
            await flow.sleep(600)
        finally:
            await clean_up(flow)

    return await (await box.start("work")).wait()


@pytest.mark.parametrize("wait", ["question", "event"])
async def test_clean_up_cannot_wait_for_a_question_or_an_event(server, box, wait):
    task = await (await sleeper_with_clean_up(server, box, WAITS[wait])).cancel()
    assert (task.message, task.asked) == ("Cancelled", [])


@with_settings(cleanup_seconds=0.05)
async def test_clean_up_has_a_bounded_time(server, box, gate):
    task = await sleeper_with_clean_up(server, box, lambda flow: flow.step("endless", gate.hold))
    assert (await task.cancel()).status == "cancelled"
    assert "its clean-up did not finish within 0.05 s" in task.message


async def test_a_second_cancel_does_not_cut_the_clean_up_short(server, box, gate):
    task = await sleeper_with_clean_up(server, box, lambda flow: flow.step("unlock", gate.hold))
    first = asyncio.create_task(task.cancel())
    await gate.reached()
    second = asyncio.create_task(task.cancel())
    await asyncio.sleep(0.05)
    gate.open()
    await asyncio.gather(first, second)
    assert (task.status, task.steps, gate.arrivals) == ("cancelled", ["unlock"], 1)


async def test_the_status_says_how_far_a_cancelled_campaign_got(server, box, gate):
    @server.workflow()
    async def campaign(flow: Workflow):
        for number in range(50):
            flow.progress(number, 50, "mails sent")
            await flow.step(f"mail {number + 1}", gate.hold if number == 24 else int, at_most_once=True)

    task = await box.start("campaign")
    await gate.reached()
    assert (await task.cancel()).message == (
        "Cancelled; 24 steps done; last step begun: 'mail 25'; last progress: mails sent (24/50)"
    )


async def test_run_timeout_stops_the_work_cleans_up_and_says_so(server, box, effects):
    def endless():
        while not longcall.stopping():
            time.sleep(0.002)

    add_migration(server, effects, lambda flow: flow.step("endless", endless), run_timeout=0.3)
    task = await box.run("migration")
    assert (task.status, task.text) == ("failed", "Stopped at its run_timeout of 0.3 s")
    assert effects[-1] == "unlock"
    assert "migrate" not in effects


async def test_run_timeout_does_not_count_waits(server, box, effects):
    add_migration(server, effects, WAITS["question"], run_timeout=100)
    task = await box.start("migration")
    await box.advance(1000)
    assert (await task.answer(True)).status == "completed"


async def test_run_timeout_adds_up_the_running_between_waits(server, box):
    @server.workflow(run_timeout=0.3)
    async def work(flow: Workflow):
        for _ in range(20):
            await flow.step("work", asyncio.sleep, 0.05)
            await flow.sleep(600)

    assert "run_timeout" in (await box.run("work")).text
