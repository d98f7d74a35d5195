import asyncio
import sys
import threading
import time
from functools import partial

import pytest

import longcall
from longcall import StepInterrupted, StepTimeout, UnstorableValue, Workflow
from longcall.testing import crash_at_every_step
from tests.workflows.props import fail, says, soon, with_settings


async def test_flow_is_no_argument_of_the_tool(server):
    @server.workflow()
    async def work(version: str, flow: Workflow): ...

    listed = next(tool for tool in await server.list_tools() if tool.name == "work")
    assert list(listed.input_schema["properties"]) == ["version"]


async def test_sync_async_and_partial_functions_are_steps(server, box):
    async def double(number):
        return number * 2

    @server.workflow()
    async def work(flow: Workflow):
        thread = await flow.step("sync", threading.get_ident)
        values = [
            await flow.step("async", double, 2),
            await flow.step("keywords", partial(int, base=2), "11"),
            await flow.step("lambda", lambda: double(4)),
        ]
        await flow.sleep(1)
        return str([thread == threading.get_ident(), *values])

    assert (await box.run("work")).text == "[False, 4, 3, 8]"


async def test_each_use_of_a_name_gets_its_own_value_on_replay(server, box):
    numbers = iter(range(100))

    @server.workflow()
    async def work(flow: Workflow):
        drawn = []
        for _ in range(3):
            drawn.append(await flow.step("draw", lambda: next(numbers)))
            await flow.sleep(1)
        return str(drawn)

    assert (await box.run("work")).text == "[0, 1, 2]"


async def test_a_change_to_a_result_does_not_reach_its_replay(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        (items := await flow.step("list", list)).append("mine")
        await flow.sleep(1)
        return str(items)

    assert (await box.run("work")).text == "['mine']"


async def test_a_recorded_exception_is_raised_again_without_running(server, box, effects):
    @server.workflow()
    async def work(flow: Workflow):
        try:
            await flow.step("fail", fail, "no luck")
        except ValueError as error:
            effects.append(str(error))
        await flow.sleep(1)

    assert (await box.run("work")).steps == ["fail"]
    assert effects == ["no luck", "no luck"]


async def test_an_uncaught_error_is_an_error_result_with_its_traceback_in_the_log(server, box, caplog):
    @server.workflow()
    async def work(flow: Workflow):
        await flow.step("fail", fail, "a private detail")

    task = await box.run("work")
    assert (task.status, task.result.is_error) == ("completed", True)
    assert "private detail" not in task.text + task.message
    assert all(words in caplog.text for words in (task.id, "owner anonymous", "Traceback", "a private detail"))


async def test_a_step_that_exits_does_not_end_the_server(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        try:
            await flow.step("exit", sys.exit, 3)
        except RuntimeError as error:
            return str(error)

    assert "sys.exit(3)" in (await box.run("work")).text


async def test_idempotency_keys_hold_across_attempts_and_differ_otherwise(server):
    keys = []

    def use_key(label):
        keys.append((label, longcall.idempotency_key()))
        if label == "flaky" and [each for each, _ in keys].count(label) == 1:
            fail()

    @server.workflow()
    async def work(flow: Workflow):
        await flow.step("use", use_key, "flaky", retries=1)
        await flow.step("use", use_key, "again")
        await flow.map(lambda side: flow.step("use", use_key, side), ["left", "right"])

    of_all_tasks = []
    for box in crash_at_every_step(server):
        keys.clear()
        async with box:
            await box.run("work")
            assert len(set(keys)) == len({key for _, key in keys}) == 4 < len(keys)
        of_all_tasks += set(keys)
    assert len(set(of_all_tasks)) == len(of_all_tasks)


async def test_an_interrupted_at_most_once_step_raises_on_every_replay(server, box, gate, effects):
    @server.workflow()
    async def work(flow: Workflow):
        try:
            await flow.step("charge", gate.hold, at_most_once=True)
        except StepInterrupted as error:
            effects.append(str(error))
        await flow.sleep(1)

    task = await box.start("work")
    await gate.reached()
    await box.restart()
    await task.finish()
    assert gate.arrivals == 1
    assert effects == 2 * [
        "Step 'charge' was cut off midway. It may or may not have had its effect, and was not run again."
    ]


async def test_backoff_doubles_up_to_five_minutes_and_survives_restarts(server, box):
    times = []

    def attempt():
        times.append(box.now)
        fail()

    @server.workflow()
    async def work(flow: Workflow):
        await flow.step("flaky", attempt, retries=10)

    task = await box.start("work")
    await box.advance(600)
    assert "Step 'flaky' failed; trying again at" in task.message
    await box.restart()
    assert len((await task.wait()).steps) == 10
    assert (await task.finish()).result.is_error
    ended = [entry for entry in await box.host.store.journal(task.id) if hasattr(entry, "retry_at")]
    assert [round(entry.retry_at - entry.at) for entry in ended[:-1]] == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300]
    assert all(began >= earlier.retry_at for began, earlier in zip(times[1:], ended[:-1], strict=True))


async def test_retries_end_with_the_first_success(server, box):
    outcomes = iter([fail, fail, lambda: "third", fail])

    @server.workflow()
    async def work(flow: Workflow):
        value = await flow.step("flaky", lambda: next(outcomes)(), retries=5)
        await flow.sleep(1)
        return value

    task = await box.run("work")
    assert (task.text, task.steps) == ("third", ["flaky"] * 3)


async def test_a_step_past_its_timeout_is_retried_then_raises(server, box, gate):
    @server.workflow()
    async def work(flow: Workflow):
        try:
            await flow.step("slow", gate.hold, timeout=0.02, retries=1)
        except StepTimeout as error:
            await flow.sleep(1)
            return str(error)

    assert (await box.run("work")).text == "Step 'slow' ran past its timeout of 0.02 s."
    assert gate.arrivals == 2


@with_settings(retry_seconds=0)
async def test_a_timed_out_thread_has_exited_before_its_retry_begins(server, box, effects):
    def slow():
        effects.append("begin")
        while not longcall.stopping():
            time.sleep(0.002)
        time.sleep(0.05)
        effects.append("exit")

    @server.workflow()
    async def work(flow: Workflow):
        await flow.step("slow", slow, timeout=0.02, retries=1)

    assert "ran past its timeout" in (await box.run("work")).text
    assert effects == ["begin", "exit", "begin", "exit"]


def endless_list():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("make", "cause"),
    [(threading.Lock, "_thread.lock"), (lambda: "x" * 2**20, "max_step_result_bytes"), (endless_list, "itself")],
)
async def test_an_unstorable_result_names_the_step_and_is_not_retried(server, box, make, cause):
    @server.workflow()
    async def work(flow: Workflow):
        try:
            await flow.step("make it", make, retries=3)
        except UnstorableValue:
            await flow.sleep(1)
            raise

    task = await box.run("work")
    assert task.steps == ["make it"]
    assert "Step 'make it' ran, but its result cannot be stored" in task.text
    assert cause in task.text


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda flow: flow.step("a", int, retries=1, at_most_once=True), "cannot have both"),
        (lambda flow: flow.step("a", asyncio.sleep(0)), "needs a function"),
        (lambda flow: flow.step("a", int, retries=-1), "retries must be"),
        (lambda flow: flow.step("a", int, timeout=float("nan")), "timeout must be"),
        (lambda flow: flow.step("", int), "1 to 200 printable"),
        (lambda flow: flow.step(None, int), "1 to 200 printable"),
        (lambda flow: flow.step("a\x1b[2J", int), "1 to 200 printable"),
        (lambda flow: flow.step("outer", lambda: flow.step("inner", int)), "cannot begin inside the step outer"),
        (lambda flow: flow.step("outer", lambda: flow.confirm("Sure?")), "cannot begin inside the step outer"),
        (lambda flow: flow.sleep("10"), "seconds must be"),
        (lambda flow: flow.gather(asyncio.Future()), "takes coroutines"),
        (lambda flow: flow.map(str, [1]), "needs an async function"),
        (lambda flow: flow.map(flow.sleep, {1, 2}), "fixed order"),
        (lambda flow: flow.map(flow.sleep, [1], concurrency=0), "concurrency must be"),
    ],
)
async def test_misuse_is_refused_with_its_cause(server, box, misuse, cause):
    @server.workflow()
    async def work(flow: Workflow):
        await misuse(flow)

    assert cause in (await box.run("work")).text


async def test_the_status_shows_the_running_step_and_progress_from_a_thread(server, box, gate):
    @server.workflow()
    async def work(flow: Workflow):
        await flow.progress(0, 3, "starting")
        await flow.step("copy", lambda: (flow.progress(1, 3, "copying"), gate.hold_thread())[1])
        return flow.task_id

    task = await box.start("work")
    await says(task, "Running step 'copy'; copying (1/3)")
    gate.open()
    assert (await task.finish()).text == task.id


@with_settings(max_journal_entries=10)
async def test_a_full_journal_fails_the_task_and_names_the_limit(server, box, effects):
    @server.workflow()
    async def work(flow: Workflow):
        while True:
            await effects.step(flow, "again")

    task = await box.run("work")
    assert (task.status, len(effects)) == ("failed", 9)
    assert "step 'again': the limit (max_journal_entries) is 10" in task.text


async def test_a_task_fails_after_five_crashes_without_progress(server, box, gate):
    @server.workflow()
    async def work(flow: Workflow):
        await flow.step("poison", gate.hold)

    task = await box.start("work")
    for crashes in range(1, 6):
        await gate.reached(crashes)
        await box.restart()
    assert (await task.wait()).text == "The server died 5 times in a row while running this task"


async def test_crashes_with_progress_between_them_never_add_up(server, box):
    begun = []

    async def first_try_hangs(number):
        begun.append(number)
        await asyncio.sleep(3600 * (begun.count(number) == 1))

    @server.workflow()
    async def work(flow: Workflow):
        for number in range(7):
            await flow.step("try", first_try_hangs, number)

    task = await box.start("work")
    for number in range(7):
        await soon(partial(begun.__contains__, number))
        await box.restart()
    assert (await task.wait()).status == "completed"
