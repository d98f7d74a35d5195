"""How an operation gets its place in the journal, and whether it may still begin."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import ref

from longcall.core.errors import ConfigurationError, EventTimeout, LimitExceeded, NoAnswer, ReplayMismatch
from longcall.core.journal import Interrupted, Slot
from longcall.runtime.finally_blocks import in_finally_block
from longcall.runtime.run import Run

REPLAYED_INTERRUPTION_SLACK_SECONDS = 30


@dataclass(slots=True)
class Fork:
    """One `gather` or `map`."""

    parent: "Branch"
    failed: asyncio.Future[None] = field(default_factory=asyncio.Future)


@dataclass(slots=True)
class Branch:
    """A line of operations that happen one after another. Paths nest: "/", "/gather.0:2/", ..."""

    path: str = "/"
    fork: Fork | None = None
    handling: BaseException | None = None
    """The exception that was being handled when it was started."""
    in_finally: bool = False
    _uses: dict[str, tuple[int, ref[asyncio.Task[Any]] | None]] = field(default_factory=dict)

    def slot(self, name: str, *, any_task: bool = False) -> Slot:
        current = asyncio.current_task()
        task = ref(current) if current else None  # weak, as its context holds this branch
        count, user = self._uses.get(name, (0, task))
        if user != task and not any_task:
            raise ConfigurationError(
                f"The {label(name)} is used from two asyncio tasks, so a replay could mix the two up. "
                "Run concurrent work with flow.gather or flow.map, or give each its own name."
            )
        self._uses[name] = (count + 1, task)
        return self.path, name, count

    @property
    def forks(self) -> list[Fork]:
        return [self.fork, *self.fork.parent.forks] if self.fork else []

    @property
    def abandoned(self) -> bool:
        """Whether a sibling has failed, so that waiting for a person or an event has no point."""
        return self.fork is not None and any(fork.failed.done() for fork in self.forks)

    @property
    def is_cleaning_up(self) -> bool:
        """Whether the code is handling a cancellation, or is in a `finally` block."""
        return (
            is_cancellation(self.handling) or is_cancellation(sys.exception()) or self.in_finally or in_finally_block()
        )

    @property
    def is_rolling_back(self) -> bool:
        """Whether the code is handling a failure, as opposed to a wait that came to nothing."""
        errors = (self.handling, sys.exception())
        return any(error is not None and not isinstance(error, NoAnswer | EventTimeout) for error in errors)

    @property
    def is_handling_error(self) -> bool:
        return self.handling is not None or sys.exception() is not None


branch_var: ContextVar[Branch] = ContextVar("longcall branch")


def label(name: str) -> str:
    """ "step:build" in words: "step 'build'"."""
    kind, _, own_name = name.partition(":")
    return f"{kind} {own_name!r}" if own_name else kind


def is_cancellation(error: BaseException | None) -> bool:
    """Whether the error is a cancellation, or was raised while one was being handled."""
    while error is not None:
        if isinstance(error, asyncio.CancelledError):
            return True
        error = error.__context__
    return False


async def refuse_if_stopped(run: Run, cleaning_up: bool) -> None:
    """After a stop, only clean-up may do anything new."""
    if run.task.stop and not cleaning_up:
        run.was_interrupted = True
        raise asyncio.CancelledError
    if run.sealed:
        await run.refuse()


@asynccontextmanager
async def operation(run: Run, branch: Branch, slot: Slot, *, is_cleanup: bool = False) -> AsyncIterator[None]:
    """Surrounds an operation that the journal does not already settle. A stop neither refuses nor cancels clean-up."""
    await refuse_if_stopped(run, is_cleanup)
    if run.task.entries >= (limit := run.settings.max_journal_entries):
        cause = f"The journal is full at the {label(slot[1])}: the limit (max_journal_entries) is {limit:,} entries"
        await run.fail(LimitExceeded(cause))
    task, began = asyncio.current_task(), time.monotonic()
    assert task is not None
    run.in_operation[task] = is_cleanup
    try:
        if earlier := run.history.interrupted.get(slot):
            await _await_same_interruption(run, branch, earlier)
        yield
    except asyncio.CancelledError:
        if not run.sealed:
            if slot not in run.history.interrupted:
                run.recorder.note(Interrupted(at=run.now(), slot=slot, seconds=time.monotonic() - began))
            run.meter.resume_now()
        raise
    finally:
        del run.in_operation[task]


async def _await_same_interruption(run: Run, branch: Branch, earlier: Interrupted) -> None:
    """The code once went on without this operation's result, so whatever cancelled it then must do so again."""
    run.history.take_step(earlier.slot)
    await refuse_if_stopped(run, cleaning_up=False)
    patience = earlier.seconds + REPLAYED_INTERRUPTION_SLACK_SECONDS
    failures = [fork.failed for fork in branch.forks] if not earlier.slot[1].startswith("step:") else []
    failed, _ = await asyncio.wait([*failures, asyncio.Future[None]()], timeout=patience, return_when="FIRST_COMPLETED")
    if not failed:
        await run.fail(ReplayMismatch(f"The {label(earlier.slot[1])} was cancelled earlier, but not in this replay"))
    raise asyncio.CancelledError
