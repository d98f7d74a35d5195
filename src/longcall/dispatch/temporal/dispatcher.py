import asyncio
import time
from datetime import timedelta

from temporalio import activity
from temporalio import worker as temporal
from temporalio.service import RPCError

from longcall.core.task import Task
from longcall.dispatch.temporal.connection import connect
from longcall.dispatch.temporal.workflow import HEARTBEAT_TIMEOUT, SLICE, WAKE, WORKFLOW, Next, TaskWorkflow
from longcall.runtime.background import Background, log, logged
from longcall.runtime.dispatcher import Dispatcher
from longcall.runtime.slices import TICK_SECONDS, run_slice
from longcall.runtime.tool import TaskTool
from longcall.runtime.worker import Worker

SWEEP_SECONDS = 5
SWEEP_BATCH = 200
FIRST_RESEND_SECONDS = 60
RESEND_SECONDS = 600
RECHECK_LEASE_SECONDS = 2
SHORTEST_TIMER_SECONDS = 1  # Temporal keeps none shorter, so the next slice waits those out


class TemporalDispatcher(Dispatcher):
    def __init__(self, url: str) -> None:
        self._url = url
        self._errands, self._chores = Background(), Background()  # `close` waits for errands only
        self._pollers: list[temporal.Worker] = []
        self._in_slice: set[str] = set()
        self._resend_at: dict[tuple[str, int], float] = {}
        """For each version of a task that this process has told Temporal of."""

    async def check(self) -> None:
        await connect(self._url)

    async def start(self, worker: Worker) -> None:
        self._worker, self._store = worker, worker.ledger.store
        names = list(filter(worker.runs_tool, worker.tools))
        self._client = await connect(self._url, lazy=not names)  # an operator must get in while Temporal is down
        for name in names:
            self._pollers.append(poller := self._poller(worker.tools[name]))
            self._chores.spawn(logged(poller.run()))
        if self._pollers:
            self._chores.every(SWEEP_SECONDS, self._sweep)

    async def stop(self) -> None:
        for poller in self._pollers:  # each stops polling now, and returns when its slices have drained
            self._errands.spawn(logged(poller.shutdown()))

    async def close(self) -> None:
        await self._errands.finish(5)
        await self._chores.finish(0)

    async def schedule(self, task: Task) -> None:
        """Not waited for: the task is safe in the store, and the sweep makes up for a signal that is lost."""
        if task.id not in self._in_slice:  # a slice reports what is next by itself
            self._errands.spawn(self._wake(task, FIRST_RESEND_SECONDS))

    def _queue(self, tool_name: str) -> str:
        return f"longcall/{self._store.namespace}/{tool_name}"

    def _poller(self, tool: TaskTool) -> temporal.Worker:
        fixed = temporal.FixedSizeSlotSupplier(100)
        tuner = temporal.WorkerTuner.create_composite(
            workflow_supplier=fixed,
            activity_supplier=_FreeSlots(self._worker, tool),
            local_activity_supplier=fixed,
            nexus_supplier=fixed,
        )
        return temporal.Worker(
            self._client,
            task_queue=self._queue(tool.name),
            workflows=[TaskWorkflow],
            activities=[self._slice],
            tuner=tuner,
            workflow_runner=temporal.UnsandboxedWorkflowRunner(),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            graceful_shutdown_timeout=timedelta(seconds=self._worker.settings.drain_seconds + 3),
        )

    async def _wake(self, task: Task, resend_seconds: float) -> bool:
        try:
            await self._client.start_workflow(
                WORKFLOW,
                task.id,
                id=task.id,
                task_queue=self._queue(task.tool),
                start_signal=WAKE,
                rpc_timeout=timedelta(seconds=10),
            )
        except (RPCError, RuntimeError) as error:
            log.warning("Task %s is stored, but Temporal could not be told yet: %s", task.id, error)
            return False
        if self._pollers:  # or else there is no sweep to read this, or to clear it
            self._resend_at[task.id, task.version] = time.monotonic() + resend_seconds
        return True

    async def _sweep(self) -> None:
        """Wakes tasks that have been due for a while. Most only queue in Temporal, so each is woken rarely."""
        now = time.monotonic()
        self._resend_at = {key: at for key, at in self._resend_at.items() if at > now}
        for task in await self._store.overdue(self._store.now() - SWEEP_SECONDS, len(self._resend_at) + SWEEP_BATCH):
            if (task.id, task.version) in self._resend_at:
                continue
            # It may have run while those before it were woken, and waking an ended task starts a workflow for nothing.
            is_waiting = await self._store.versions([task.id]) == {task.id: task.version}
            if is_waiting and not await self._wake(task, RESEND_SECONDS):
                return

    @activity.defn(name=SLICE)
    async def _slice(self, task_id: str) -> Next:
        heartbeat = asyncio.create_task(_beat_forever())
        self._in_slice.add(task_id)
        try:
            await run_slice(self._worker, task_id)
        finally:
            self._in_slice.discard(task_id)
            heartbeat.cancel()
        task = await self._store.get(task_id)
        if task is None or (task.end and task.due_at is None):
            return Next(finished=True)
        if task.worker:  # until its worker ends it, or is found to be dead
            return Next(seconds=RECHECK_LEASE_SECONDS)
        if task.due_at is None:
            return Next()
        seconds = task.due_at - self._store.now()
        return Next(seconds=seconds if seconds > SHORTEST_TIMER_SECONDS else 0)


class _FreeSlots(temporal.CustomSlotSupplier):
    """Polls only while longcall has a free slot. A fixed count would also count tasks that wait for an answer."""

    def __init__(self, worker: Worker, tool: TaskTool) -> None:
        self._worker, self._tool = worker, tool

    async def reserve_slot(self, ctx: temporal.SlotReserveContext) -> temporal.SlotPermit:
        while not self._worker.room_for(self._tool):
            await asyncio.sleep(TICK_SECONDS)
        return temporal.SlotPermit()

    def try_reserve_slot(self, ctx: temporal.SlotReserveContext) -> temporal.SlotPermit | None:
        return None

    def mark_slot_used(self, ctx: temporal.SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: temporal.SlotReleaseContext) -> None:
        pass


async def _beat_forever() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_TIMEOUT.total_seconds() / 4)
        activity.heartbeat()
