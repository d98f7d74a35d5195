"""Concurrent branches that replay the same way whatever order they finish in."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from longcall.core.journal import Passed, Slot
from longcall.runtime.branch import Branch, Fork, branch_var, is_cancellation
from longcall.runtime.finally_blocks import in_finally_block
from longcall.runtime.run import Run


class FanOut:
    """Runs `start(index)` for each index, each in a branch of its own, and waits until all that began have ended.

    After a failure no further item of a map begins, and the other branches' questions and event waits are
    cancelled. Their steps go on: cutting one short would leave its effect in doubt.
    """

    def __init__(
        self, run: Run, parent: Branch, slot: Slot, start: Callable[[int], Awaitable[Any]], count: int, tolerant: bool
    ) -> None:
        self._run, self._slot, self._start, self._tolerant = run, slot, start, tolerant
        self._fork = Fork(parent)
        self._handling = parent.handling if is_cancellation(parent.handling) else sys.exception() or parent.handling
        self._in_finally = parent.in_finally or in_finally_block()
        self._is_cleanup = self._in_finally or parent.is_rolling_back
        self._prefix = f"{slot[0]}{slot[1]}.{slot[2]}:"
        self._halted = run.history.passed.get(slot)
        self._limit = self._halted.choice if self._halted and self._halted.choice is not None else count
        self._next = self._active = 0
        self._results: list[Any] = [None] * count
        self._errors: dict[int, BaseException] = {}
        self._runners: set[asyncio.Task[None]] = set()

    async def results(self, concurrency: int) -> list[Any]:
        run, parent = self._run, asyncio.current_task()
        assert parent is not None
        self._next = min(concurrency, self._limit)
        self._runners = {asyncio.create_task(self._run_items(index)) for index in range(self._next)}
        self._active = self._next
        was_branch = parent in run.branches
        run.branches.discard(parent)
        run.own_tasks_at_work.discard(parent)
        run.branches |= self._runners
        if self._is_cleanup:
            run.cleanup_branches |= self._runners
        try:
            await self._join()
        finally:
            run.branches -= self._runners
            run.cleanup_branches -= self._runners
            if was_branch:
                run.branches.add(parent)
        errors = [error for _, error in sorted(self._errors.items())]
        if run.sealed or (run.was_interrupted and any(map(is_cancellation, errors))):
            await run.refuse()
        if errors and not self._tolerant:
            raise next((error for error in errors if not is_cancellation(error)), errors[0])
        if cancellation := next((error for error in errors if not isinstance(error, Exception)), None):
            raise cancellation
        return [self._errors.get(index, result) for index, result in enumerate(self._results)]

    async def _join(self) -> None:
        cancellation = None
        while pending := {runner for runner in self._runners if not runner.done()}:
            try:
                await asyncio.wait(pending)
            except asyncio.CancelledError as error:
                cancellation = error
                for runner in pending:
                    runner.cancel()
        if cancellation or any(runner.cancelled() for runner in self._runners):
            raise cancellation or asyncio.CancelledError

    async def _run_items(self, index: int) -> None:
        while index < self._limit:
            branch_var.set(Branch(f"{self._prefix}{index}/", self._fork, self._handling, self._in_finally))
            try:
                self._results[index] = await self._start(index)
            except (Exception, asyncio.CancelledError, BaseExceptionGroup) as error:
                self._errors[index] = error
                if not (self._tolerant and isinstance(error, Exception)):
                    self._halt()
            index, self._next = self._next, self._next + 1
        # The last runner stays counted, or the workflow would look idle before its parent has woken.
        self._active -= 1
        if self._active:
            self._run.branches.discard(asyncio.current_task())
            self._run.reassess()

    def _halt(self) -> None:
        run = self._run
        if self._fork.failed.done():
            return
        self._fork.failed.set_result(None)
        if self._halted is None:  # every item that an earlier slice began must be replayed, and no other may begin
            paths = (path.removeprefix(self._prefix) for path in run.history.branches if path.startswith(self._prefix))
            begun = max((int(path.partition("/")[0]) + 1 for path in paths), default=0)
            self._limit = min(self._limit, max(self._next, begun))
            if not run.sealed:
                run.recorder.note(Passed(at=run.now(), slot=self._slot, choice=self._limit))
        run.waits.recheck()
