"""One slice of a task: its code runs under a lease until it ends, parks or is told to let go.

The slice's fate is decided once, by `seal`. From then on nothing that the code does or returns counts: every
operation raises `CancelledError`. The deciding write follows only when the code has really exited.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from longcall.core import lifecycle
from longcall.core.errors import LeaseLost, LongcallError, UnknownTask
from longcall.core.journal import Entry
from longcall.core.lifecycle import Outcome, Transition
from longcall.core.status import clip
from longcall.core.task import Stop, Task
from longcall.runtime import telemetry
from longcall.runtime.background import log
from longcall.runtime.finally_blocks import waits_in_finally_block
from longcall.runtime.meter import Meter
from longcall.runtime.recorder import Recorder
from longcall.runtime.replay_order import ReplayOrder
from longcall.runtime.scope import Scope, scope_var
from longcall.runtime.tool import TaskTool
from longcall.runtime.waits import Wait, Waits

if TYPE_CHECKING:
    from longcall.runtime.worker import Worker

RECANCEL_SECONDS = 1


class Run:
    def __init__(self, worker: "Worker", tool: TaskTool, task: Task) -> None:
        self.worker, self.tool, self.settings = worker, tool, worker.settings
        self.now = worker.ledger.store.now
        self.meter = Meter(worker.slots, tool, task.run_seconds, self._time_out)
        self.recorder = Recorder(worker.ledger, task, self.recheck, self.meter.spent)
        self.history, self.secrets = self.recorder.history, self.recorder.secrets
        self.replay_order = ReplayOrder(self.history)
        self.waits = Waits(self.now)
        self._scope = Scope(self)
        self.can_park = tool.is_workflow
        self.draining = False
        self.was_interrupted = False
        """Whether the code has been told of a stop. If it ends without, its own outcome stands."""
        self.branches: set[asyncio.Task[Any]] = set()
        """The coroutines that are running the tool's code, as opposed to waiting for branches of their own."""
        self.cleanup_branches: set[asyncio.Task[Any]] = set()
        self.in_operation: dict[asyncio.Task[Any], bool] = {}
        """The coroutines that are in a step or wait, and whether that is clean-up."""
        self.own_tasks_at_work: set[asyncio.Task[Any] | None] = set()
        """The tool's own asyncio tasks that have come back from a wait."""
        self.failed_step: tuple[str, Exception] | None = None
        """The step that last raised into the workflow, and what."""
        self.running_steps: list[str] = []

        self._loop = asyncio.get_running_loop()
        self._thread_id = threading.get_ident()
        self._fate: asyncio.Future[Transition | None] = self._loop.create_future()
        self._busy = 0
        self._queued = 0
        self._settling = False
        self._linger: asyncio.TimerHandle | None = None
        self._cleanup_deadline: asyncio.TimerHandle | None = None

    @property
    def task(self) -> Task:
        return self.recorder.task

    @property
    def sealed(self) -> bool:
        return self._fate.done()

    async def execute(
        self, body: Callable[["Run"], Coroutine[Any, Any, Outcome]], entries: Sequence[Entry] | None
    ) -> None:
        try:
            await self.recorder.load(entries)
            if self.task.lease > 1:
                self.recorder.update_report(activity="")
            self.recheck()
            scope_var.set(self._scope)
            root = self._loop.create_task(self._run_body(body))
            fate = await self._fate
            await self._unwind(root)
            if fate:
                with suppress(LeaseLost, UnknownTask):
                    await self.recorder.write(then=fate)
        finally:
            # With no cycle left, its arguments and result are freed now, and not at the collector's next round.
            self.recorder.close()
            self.meter.close()
            self.branches.clear()
            del self._scope

    def seal(self, fate: Transition | None) -> None:
        if not self.sealed:
            self._fate.set_result(fate)
            self._stop_lingering()
            if self._cleanup_deadline:
                self._cleanup_deadline.cancel()

    def abort(self, error: LongcallError) -> None:
        """Fails the task in a way that its code cannot catch, so that no rollback runs on a false picture."""
        if self.sealed:
            return
        if threading.get_ident() != self._thread_id:
            self._loop.call_soon_threadsafe(self.abort, error)
            return
        log.error("Task %s (%s) cannot go on: %s", self.task.id, self.tool.name, error)
        self.seal(partial(lifecycle.finish, outcome=lifecycle.failure(clip(self.secrets.mask(str(error)), 2000))))

    async def fail(self, error: LongcallError) -> NoReturn:
        self.abort(error)
        await self.refuse()

    async def refuse(self) -> NoReturn:
        if self.sealed:
            await asyncio.sleep(0)  # code that swallows the refusal in a loop must not freeze the server
        raise asyncio.CancelledError

    async def write(self, *entries: Entry, then: Transition | None = None) -> Task:
        if self.sealed:
            await self.refuse()
        self._show_activity()
        try:
            with self.busy():
                task = await self.recorder.write(*entries, then=then)
        except (LeaseLost, UnknownTask):
            self._lose_lease()
        if self.sealed:
            await self.refuse()
        return task

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Keeps the slice from parking."""
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1
            self.reassess()

    async def unseal_secrets(self) -> None:
        try:
            self.secrets.unseal(self.task.secrets)
        except LongcallError as error:
            await self.fail(error)

    async def wait(self, wait: Wait) -> None:
        """Returns when the wait is over and the task has a slot again."""
        if not self.waits.is_over(wait):
            self.waits.add(wait)
            self.own_tasks_at_work.discard(task := asyncio.current_task())
            self.reassess()
            try:
                await wait.over
            finally:
                self.waits.remove(wait)
                if task and task not in self.branches:
                    self.own_tasks_at_work.add(task)
                    task.remove_done_callback(self._own_task_done)
                    task.add_done_callback(self._own_task_done)
                self._stop_lingering()
                self.reassess()
        await self.resume()

    async def resume(self) -> None:
        if self.task.stop or self.sealed:  # clean-up does not queue
            self.meter.resume_now()
        elif not self.meter.running:
            self._queued += 1
            try:
                await self.meter.resume()
            finally:
                self._queued -= 1
                self.reassess()

    def report_progress(self, done: float | None, total: float | None, message: str | None) -> None:
        """Callable from any thread. Without a message, the last one is kept."""
        fields: dict[str, Any] = {} if done is None else {"done": float(done), "total": total and float(total)}
        if message is not None:
            fields["message"] = clip(self.secrets.mask(str(message)), self.settings.max_status_chars)
        if threading.get_ident() != self._thread_id:
            self._loop.call_soon_threadsafe(self.report_progress, done, total, message)
        elif not self.sealed:
            self.recorder.update_report(**fields)

    def drain(self) -> None:
        """Lets go of the task as soon as that loses nothing."""
        self.draining = True
        self.reassess()

    def cut_off(self, reason: str) -> None:
        """Fails the task for want of time. A workflow's clean-up is left for another slice."""
        if self.task.stop:
            self.seal(partial(lifecycle.finish, outcome=lifecycle.stopped(Stop(self.task.stop.status, reason))))
        elif not self.sealed:
            self.seal(lifecycle.release)
            self.recorder.write(then=partial(lifecycle.request_stop, stop=Stop("failed", reason))).cancel()

    def park(self, *, even_midway: bool = False) -> None:
        if self._is_idle() and (self.can_park or even_midway) and not (self.task.stop or self.draining):
            self._show_activity()
            self.seal(partial(lifecycle.park, until=self.waits.earliest, seen_entries=self.history.length))

    def recheck(self) -> None:
        """Acts on the latest record, and on the time."""
        if self.sealed:
            return
        if not self.recorder.has_lease:
            self._lose_lease()
            return
        if self.task.stop and not self._cleanup_deadline:
            self._interrupt()
        self.waits.recheck()

    def reassess(self) -> None:
        """Looks at whether all branches wait, once those that can move have moved."""
        if not self._settling:
            self._settling = True
            self._loop.call_soon(self._settle)

    async def _run_body(self, body: Callable[["Run"], Coroutine[Any, Any, Outcome]]) -> None:
        outcome = None
        self.branches.add(asyncio.current_task())  # type: ignore[arg-type]
        try:
            if not (self.sealed or (self.task.stop and not self.tool.is_workflow)):
                if self.task.secrets:
                    await self.unseal_secrets()
                with telemetry.span(f"task {self.tool.name}", self.task, self.history.call.trace):
                    outcome = await body(self)
        except BaseException as error:
            if not (self.sealed or self.task.stop):
                log.error("Task %s (%s) crashed", self.task.id, self.tool.name, exc_info=error)
                outcome = lifecycle.failure(f"The tool's code was cut short by {type(error).__name__}")
        self.seal(partial(lifecycle.finish, outcome=None if self.was_interrupted else outcome))

    async def _unwind(self, root: asyncio.Task[None]) -> None:
        while pending := {task for task in (root, *self.in_operation) if not task.done()}:
            self._scope.stopping = True
            for task in pending:
                task.cancel()
            await asyncio.wait(pending, timeout=RECANCEL_SECONDS)

    def _interrupt(self) -> None:
        self._scope.stopping = True
        self._stop_lingering()
        self._cleanup_deadline = self._loop.call_later(self.settings.cleanup_seconds, self._give_up_cleanup)
        # A replay must first get back to where the work stood; its next new operation raises by itself.
        for task in self.in_operation if self.history.steps else self.branches:
            if not self._is_cleaning_up(task):
                self.was_interrupted = True
                task.cancel()

    def _is_cleaning_up(self, task: asyncio.Task[Any]) -> bool:
        if task in self.in_operation:
            return self.in_operation[task]
        return self.tool.is_workflow and (task in self.cleanup_branches or waits_in_finally_block(task))

    def _give_up_cleanup(self) -> None:
        stop = self.task.stop or lifecycle.CANCEL
        reason = f"{stop.reason}; its clean-up did not finish within {self.settings.cleanup_seconds:g} s"
        self.seal(partial(lifecycle.finish, outcome=lifecycle.stopped(Stop(stop.status, reason))))

    def _time_out(self) -> None:
        stop = Stop("failed", f"Stopped at its run_timeout of {self.tool.run_timeout:g} s")
        self.recorder.write(then=partial(lifecycle.request_stop, stop=stop)).cancel()

    def _lose_lease(self) -> None:
        if not self.sealed:
            log.warning("Task %s was taken from this worker, which stops running it", self.task.id)
        self.seal(None)

    def _own_task_done(self, task: asyncio.Task[Any]) -> None:
        self.own_tasks_at_work.discard(task)
        self.reassess()

    def _is_idle(self) -> bool:
        if self.own_tasks_at_work:
            return False
        return len(self.waits) >= max(len(self.branches), 1) and not (self.running_steps or self._busy or self._queued)

    def _settle(self) -> None:
        self._settling = False
        if self.sealed:
            return
        self._show_activity()
        if not self._is_idle():
            self._stop_lingering()
        elif self._linger is None:
            self.meter.pause()
            self.worker.proved_harmless(self.task.id)
            self._start_lingering()
        if self.draining and not (self.running_steps or self._busy) and (self.can_park or self._is_idle()):
            self.seal(lifecycle.release)

    def _show_activity(self) -> None:
        if steps := self.running_steps:
            activity = f"Running step '{steps[0]}'" + (f" and {len(steps) - 1} more" if len(steps) > 1 else "")
        else:
            activity = "Queued to go on: waiting for a free slot" if self._queued else self.waits.activity
        if activity != self.recorder.report.activity:
            self.recorder.update_report(activity=activity)

    def _start_lingering(self) -> None:
        # Staying is worth more the longer a replay would take.
        seconds = self.settings.linger_seconds * min(1 + self.history.length / 100, 60)
        self._linger = self._loop.call_later(seconds, self.end_linger)
        if self.can_park:
            self.worker.add_lingering(self)

    def end_linger(self) -> None:
        self.worker.lingering.pop(self, None)
        awaited = self.waits.question_keys
        if self._is_idle() and (stale := [each.key for each in self.task.questions if each.key not in awaited]):
            self.recorder.write(then=partial(lifecycle.withdraw, keys=stale)).cancel()  # changed code asks no more
        self.park()

    def _stop_lingering(self) -> None:
        if self._linger:
            self._linger.cancel()
            self._linger = None
            self.worker.lingering.pop(self, None)
