"""What a stdio server stays for once its client has left: whatever would be lost, or stand still, without it.

A workflow that only waits for an answer or an event is safe in the store, and the next server that is asked about it
takes it over. While this process lives it keeps its tasks; answers and cancels reach it through the store.
"""

import asyncio
from collections.abc import AsyncIterator

from longcall.core.task import LIVE_STATES, Task
from longcall.runtime.background import log, when_available
from longcall.runtime.service import Service
from longcall.server import outliving
from longcall.server.stdio_launcher import Launcher
from longcall.stores.base import Filter

LOOK_SECONDS = 0.2
UNANSWERED_SECONDS = 24 * 3600
"""How long to stay for a plain task's question. Its code is in memory, so leaving fails the task."""
PAGE = 500


async def stay(server_name: str, service: Service, launcher: Launcher) -> None:
    """Returns when no task needs this process."""
    await service.intake.finish()
    if not (need := await _find_need(service)):
        return
    process = outliving.this_process(server_name, service.store.location, service.presence.id, launcher.log_file)
    with outliving.listed(process) as set_reason:
        set_reason(need[1])
        launcher.dismiss()
        await asyncio.to_thread(launcher.gone.wait, 1)  # so that what follows is in the log file
        log.info("The client has left. The server %s stays, since %s", server_name, need[1])
        while need:
            task_id, reason = need
            set_reason(reason)
            while await _reason_for(service, task_id) == reason:
                await asyncio.sleep(LOOK_SECONDS)
            need = await _find_need(service)
        await service.drain()


async def _find_need(service: Service) -> tuple[str, str] | None:
    """A task's id, and why it needs this process."""

    async def search() -> tuple[str, str] | None:
        async for task in _own_live_tasks(service):
            if reason := await _reason(service, task):
                return task.id, reason
        return None

    if not service.worker.tools:
        return None
    return await when_available(search) or await when_available(search)  # a task may change lists during one search


async def _own_live_tasks(service: Service) -> AsyncIterator[Task]:
    for state in LIVE_STATES:
        before = None
        while tasks := await service.store.search(Filter(state=state), PAGE, before):
            for task in tasks:
                if _is_own(service, task):
                    yield task
            before = tasks[-1].id


def _is_own(service: Service, task: Task) -> bool:
    """Under another dispatcher than the local one, a task belongs to this process only while it runs here."""
    return service.presence.id in (task.home, task.worker)


async def _reason_for(service: Service, task_id: str) -> str:
    async def look() -> str:
        task = await service.store.get(task_id)
        return await _reason(service, task) if task and _is_own(service, task) else ""

    return await when_available(look)


async def _reason(service: Service, task: Task) -> str:
    if task.end or not service.worker.runs_tool(task.tool):
        return ""
    doing = await _waits_in_lane(service, task) if task.blocked else _doing(service, task)
    return doing and f"task {task.id} ({task.tool}) {doing}"


def _doing(service: Service, task: Task) -> str:
    now = service.store.now()
    if task.callbacks:
        return "waits for a callback"
    if any(question.page for question in task.questions):
        return "has a page open"
    if task.worker:
        run = next((run for run in service.worker.runs if run.task.id == task.id), None)
        if run is None or run.meter.running or run.sealed:
            return "is running"
        if run.can_park:
            run.park()  # only the parked record tells a sleep from a question
            return "is running"
        if not task.questions:
            return "is queued"
        is_lost_by_leaving = not task.resumable and now - task.updated_at < UNANSWERED_SECONDS
        return "waits for an answer, and would fail without this process" if is_lost_by_leaving else ""
    if task.due_at is None:
        return ""
    if task.due_at <= now:
        return "is queued"
    # Sleeps and event waits show as activity. One may lie behind a question's deadline.
    is_mere_deadline = any(each.deadline == task.due_at for each in task.questions) and not task.report.activity
    return "" if is_mere_deadline else "waits for its time"


async def _waits_in_lane(service: Service, task: Task) -> str:
    """A task that queues behind another needs this process only while that one is getting somewhere."""
    head = await service.store.lane_head(task.lane or "")
    if head is None or head.id == task.id:
        await service.get(task.id, task.owner)  # wakes it, should the process that was to do so have gone
        return "is queued"
    is_attended = any(worker.home == head.home for worker in await service.presence.living())
    return "is queued behind another task" if is_attended and _doing(service, head) else ""
