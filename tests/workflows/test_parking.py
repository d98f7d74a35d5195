import asyncio
import gc
import threading
import weakref
from contextlib import suppress

from longcall import Workflow
from tests.workflows.props import says, with_settings


class Held:
    """Stands for whatever a workflow's variables hold."""


@with_settings(max_running=1)
async def test_waiting_workflows_hold_no_coroutine_thread_or_slot(server, box):
    held = weakref.WeakSet()

    @server.workflow()
    async def work(kind: int, flow: Workflow):
        held.add(variable := Held())
        await [lambda: flow.confirm("Go?"), lambda: flow.sleep(600), lambda: flow.event("go")][kind % 3]()
        return repr(variable)

    coroutines, threads = len(asyncio.all_tasks()), threading.active_count()
    tasks = [await box.start("work", {"kind": kind}) for kind in range(30)]
    await box.settle()
    gc.collect()
    assert all(task.message.startswith(("Waiting", "Sleeping")) for task in tasks)
    assert len(held) == 0
    assert len(asyncio.all_tasks()) < coroutines + 10
    assert threading.active_count() < threads + 10


async def test_parking_runs_no_rollback(server, box, effects):
    @server.workflow()
    async def work(flow: Workflow):
        try:
            await flow.confirm("Migrate?")
            await effects.step(flow, "migrate")
        except BaseException:
            await effects.step(flow, "roll back")
            raise
        finally:
            await effects.step(flow, "unlock")

    task = await (await box.start("work")).wait()
    assert effects == []
    await task.answer(True)
    assert effects == ["migrate", "unlock"]


async def test_what_a_parked_workflow_returns_or_raises_is_discarded(server, box):
    @server.workflow()
    async def work(raises: bool, flow: Workflow):
        with suppress(BaseException):
            return str(await flow.confirm("Deploy?"))
        assert not raises
        return "approved"

    for raises in (False, True):
        assert (await box.run("work", {"raises": raises}, answers=[False])).text == "False"


async def test_return_exceptions_cannot_turn_parking_into_an_approval(server, box, effects):
    @server.workflow()
    async def work(raw: bool, flow: Workflow):
        gather = asyncio.gather if raw else flow.gather
        if all(await gather(flow.confirm("One?", name="a"), flow.confirm("Two?", name="b"), return_exceptions=True)):
            await effects.step(flow, "deploy")

    for raw in (False, True):
        assert (await box.run("work", {"raw": raw}, answers={"One": True, "Two": False})).status == "completed"
    assert effects == []


async def test_a_workflow_stays_while_one_branch_runs_a_step(server, box, gate):
    @server.workflow()
    async def work(flow: Workflow):
        return str(await flow.gather(flow.confirm("Go?"), flow.step("build", gate.hold)))

    task = await box.start("work")
    await says(task, "Waiting for an answer")
    await asyncio.sleep(0.05)
    gate.open()
    assert ((await task.answer(True)).text, gate.arrivals) == ("[True, None]", 1)


async def test_an_answer_that_lands_just_before_the_parking_write_is_not_lost(server, box, monkeypatch):
    @server.workflow()
    async def work(flow: Workflow):
        return await flow.event("go")

    store = box.host.store
    replace = store.replace

    async def overtaken(version, change):
        if change.task.worker is None:
            monkeypatch.undo()
            await other.send_event(change.task.id, "go", "just in time")
        return await replace(version, change)

    other = type(server)(server.name, store=f"sqlite:///{store.path}")
    monkeypatch.setattr(store, "replace", overtaken)
    assert (await box.run("work")).text == "just in time"
