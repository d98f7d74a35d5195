"""Running one slice on request, for dispatchers that deliver a task's id from outside."""

import asyncio
import time

from longcall.core.task import URGENT, Task
from longcall.runtime.run import Run
from longcall.runtime.worker import EXIT_SECONDS, Worker

PATIENCE_SECONDS = 2
TICK_SECONDS = 0.05
STEPS_BEGIN_WITHIN = 0.25  # of the budget, so that any step has the other three quarters


async def run_slice(worker: Worker, task_id: str, budget: float | None = None) -> None:
    """Returns when the slice is over, or at once if the task is not due. The store then says what is next."""
    store = worker.ledger.store
    task = await store.get(task_id)
    if task is None or task.due_at is None or not await _may_start(worker, task, task.due_at):
        return
    if run := await worker.take_up(task):
        if budget is None:
            await asyncio.wait([worker.runs[run]])
        else:
            await _within_budget(run, worker.runs[run], budget)


async def _may_start(worker: Worker, task: Task, due_at: float) -> bool:
    """Waits out a delivery that is a moment early, or a moment ahead of a free slot."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    now = worker.ledger.store.now
    while worker.runs_tool(task.tool) and not worker.draining and time.monotonic() + max(due_at - now(), 0) < deadline:
        if due_at == URGENT or (due_at <= now() and worker.room_for(worker.tools[task.tool])):
            return True
        await asyncio.sleep(TICK_SECONDS)
    return False


async def _within_budget(run: Run, execution: asyncio.Task[bool], budget: float) -> None:
    began, entries = time.monotonic(), run.task.entries
    while (spent := time.monotonic() - began) < budget:
        if (await asyncio.wait([execution], timeout=min(TICK_SECONDS, budget - spent)))[0]:
            return
        if not run.tool.is_workflow:
            if run.tool.resumable:
                run.park(even_midway=True)
        elif spent > budget * STEPS_BEGIN_WITHIN and (run.running_steps or run.task.entries > entries):
            run.drain()  # never before it has got anywhere, or a slow replay would loop
    what = f"step {run.running_steps[0]!r}" if run.running_steps else "the task"
    remedy = "Split it into shorter steps of a workflow, or raise slice_seconds"
    run.cut_off(f"Stopped because {what} does not fit into the time budget of {budget:g} s. {remedy}")
    await asyncio.wait([execution], timeout=EXIT_SECONDS)
