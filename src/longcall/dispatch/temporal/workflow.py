"""The Temporal workflow that shadows one task. Running executions replay this code, so change it with care."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

WORKFLOW, SLICE, WAKE = "longcall.task", "longcall.slice", "wake"
HEARTBEAT_TIMEOUT = timedelta(seconds=10)
SLICES_A_HISTORY = 100


@dataclass
class Next:
    """What a slice leaves to do: nothing, another after `seconds`, or another when woken."""

    finished: bool = False
    seconds: float | None = None


@workflow.defn(name=WORKFLOW, sandboxed=False)
class TaskWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, task_id: str) -> None:
        for _ in range(SLICES_A_HISTORY):
            self._woken = False
            upcoming: Next = await workflow.execute_activity(
                SLICE,
                task_id,
                result_type=Next,
                start_to_close_timeout=timedelta(days=3650),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
            )
            if upcoming.finished:
                return
            if upcoming.seconds != 0:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=upcoming.seconds)
            if workflow.info().is_continue_as_new_suggested():
                break
        workflow.continue_as_new(task_id)  # it begins with a slice, so no wake-up is lost here
