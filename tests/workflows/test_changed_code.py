"""Each test changes what its workflow does while the task is parked, as a new release would."""

import threading
from itertools import count

import pytest

from longcall import TaskServer, Workflow


@pytest.fixture
def upgrade(server, box, effects):
    """Runs `old` up to a sleep, and `new` in its place from then on."""

    async def upgrade(old, new, answers=()):
        code = old

        @server.workflow()
        async def work(flow: Workflow):
            try:
                value = await code(flow)
                await flow.sleep(600)
                return str(value)
            except BaseException:
                await effects.step(flow, "roll back")
                raise

        task = await box.start("work")
        for answer in answers:
            await task.answer(answer)
        await task.wait()
        code = new
        return await task.send_event("wake up")

    return upgrade


def steps(effects, *names):
    async def code(flow):
        return [await effects.step(flow, name, at_most_once=name.endswith("!")) for name in names]

    return code


@pytest.mark.parametrize("new", [("a", "new", "b"), ("b",), ("b", "a"), ("renamed", "b")])
async def test_added_removed_and_reordered_steps_go_on(upgrade, effects, new):
    task = await upgrade(steps(effects, "a", "b"), steps(effects, *new))
    assert (await task.finish()).text == str(list(new))
    assert effects == ["a", "b", *(set(new) - {"a", "b"})]


async def test_a_recorded_step_keeps_its_value_when_its_code_changes(upgrade):
    task = await upgrade(lambda flow: flow.step("a", lambda: "old"), lambda flow: flow.step("a", lambda: "new"))
    assert (await task.finish()).text == "old"


async def test_other_arguments_fail_the_task_without_clean_up(upgrade, effects):
    task = await upgrade(lambda flow: flow.step("send", str, "ann"), lambda flow: flow.step("send", str, "bob"))
    assert (task.status, effects) == ("failed", [])
    assert "step 'send' has other arguments" in task.text


async def test_reordered_items_never_get_each_others_values(upgrade):
    def over(items):
        return lambda flow: flow.map(lambda item: flow.step("send", str.upper, item), items)

    assert "step 'send' has other arguments" in (await upgrade(over("ab"), over("ba"))).text


async def test_an_unstorable_argument_is_compared_by_type(upgrade):
    def code(flow):
        return flow.step("use", bool, threading.Lock())

    assert (await (await upgrade(code, code)).finish()).text == "True"


@pytest.mark.parametrize("new", [("new", "charge!"), ("new!",)])
async def test_a_new_step_before_or_instead_of_an_at_most_once_step_fails_the_task(upgrade, effects, new):
    task = await upgrade(steps(effects, "charge!"), steps(effects, *new))
    assert (task.status, effects) == ("failed", ["charge!"])
    assert f"step '{new[0]}' is new, but the at_most_once step 'charge!'" in task.text


@pytest.mark.parametrize("into_a_branch", [True, False])
async def test_an_at_most_once_step_that_moved_does_not_run_again(upgrade, effects, into_a_branch):
    plain = steps(effects, "charge!")
    versions = [plain, lambda flow: flow.gather(plain(flow))]
    task = await upgrade(*(versions if into_a_branch else reversed(versions)))
    assert (task.status, effects) == ("failed", ["charge!"])


async def test_an_at_most_once_step_that_changed_branches_does_not_run_again(upgrade, effects):
    charge, nothing = steps(effects, "charge!"), steps(effects)
    task = await upgrade(
        lambda flow: flow.gather(charge(flow), nothing(flow)), lambda flow: flow.gather(nothing(flow), charge(flow))
    )
    assert (task.status, effects) == ("failed", ["charge!"])


async def test_a_reworded_open_question_is_replaced(upgrade):
    task = await upgrade(lambda flow: flow.confirm("Staging?"), lambda flow: flow.confirm("Production?"))
    assert [question.message for question in task.questions] == ["Production?"]


async def test_a_question_that_is_asked_no_more_is_withdrawn(upgrade, effects):
    task = await upgrade(lambda flow: flow.confirm("Staging?"), steps(effects))
    assert (task.status, task.questions) == ("working", [])


async def test_a_yes_does_not_count_for_a_reworded_question(server, box):
    wording = "Staging?"

    @server.workflow()
    async def work(flow: Workflow):
        return str(await flow.confirm(wording))

    task = await (await box.start("work")).wait()
    wording = "Production?"
    await task.answer(True)
    assert ((await task.answer(False)).text, task.asked) == ("False", ["Staging?", "Production?"])


async def test_a_question_that_differs_on_every_replay_is_asked_anew_only_once(server, box):
    numbers = count()

    @server.workflow()
    async def work(flow: Workflow):
        await flow.confirm(f"Deploy build {next(numbers)}?", name="gate")

    task = await box.run("work", answers={"Deploy": True})
    assert (task.status, len(task.asked)) == ("failed", 2)
    assert "question 'gate' is worded differently on every replay" in task.text


async def test_rewording_a_question_that_work_followed_fails_the_task(upgrade, effects):
    def asking(message):
        return lambda flow: flow.confirm(message, name="gate")

    task = await upgrade(asking("Staging?"), asking("Production?"), answers=[True])
    assert (task.status, effects) == ("failed", [])
    assert "question 'gate' differs from the one that was answered" in task.text


async def test_a_task_waits_for_a_server_that_has_its_tool(server, box):
    @server.workflow()
    async def work(flow: Workflow):
        return str(await flow.confirm("Go?"))

    done, waiting, given_up = await box.run("work", answers=[False]), await box.start("work"), await box.start("work")
    await box.settle()
    await box.restart(TaskServer(server.name))
    assert (await done.refresh()).text == "False"
    assert "waiting for a server that has the tool 'work'" in (await waiting.answer(True)).message
    assert "cancel again to end it without clean-up" in (await given_up.cancel()).message
    assert (await given_up.cancel()).message == "Cancelled without running its clean-up"
    await box.restart(server)
    assert (await waiting.wait()).text == "True"


async def needs_a_region(region: str, flow: Workflow) -> str:
    return region


async def has_no_journal() -> str:
    return "ran from the top"


@pytest.mark.parametrize(
    ("kind", "fn", "cause"),
    [
        ("workflow", needs_a_region, "no longer takes this call's arguments (region)"),
        ("task", has_no_journal, "began as"),
    ],
)
async def test_a_tool_that_no_longer_fits_its_live_task_fails_it_with_the_cause(server, box, kind, fn, cause):
    @server.workflow()
    async def work(flow: Workflow) -> None:
        await flow.sleep(600)

    task = await (await box.start("work")).wait()
    newer = TaskServer(server.name)
    getattr(newer, kind)("work")(fn)
    await box.restart(newer)

    assert (await task.finish()).status == "failed"
    assert cause in task.text
