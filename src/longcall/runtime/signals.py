"""A workflow's waits for a time and for an event."""

from collections import defaultdict
from typing import Any

from longcall.core.errors import EventTimeout, ReplayMismatch
from longcall.core.journal import Passed, Slot, Waiting
from longcall.core.status import timestamp
from longcall.runtime.branch import Branch, operation
from longcall.runtime.run import Run
from longcall.runtime.user_classes import UnknownClass
from longcall.runtime.values import from_stored
from longcall.runtime.waits import Wait


async def sleep(run: Run, branch: Branch, slot: Slot, seconds: float) -> None:
    if await _replayed(run, slot):
        return
    async with operation(run, branch, slot, is_cleanup=branch.is_cleaning_up):
        until = await _deadline(run, slot, seconds) or 0
        await run.wait(Wait(bool, until, f"Sleeping until {timestamp(until)}"))
    run.recorder.note(Passed(at=run.now(), slot=slot))


class Mailbox:
    """Hands each event to one wait, in the order of arrival."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._taken: defaultdict[str, set[int]] = defaultdict(set)
        self._first_free: defaultdict[str, int] = defaultdict(int)
        for (_, name, _), passed in run.history.passed.items():
            if name.startswith("event:") and passed.choice is not None:
                self._taken[name.removeprefix("event:")].add(passed.choice)

    async def receive(self, branch: Branch, slot: Slot, name: str, timeout: float | None) -> Any:
        run = self._run
        if not (passed := await _replayed(run, slot)):
            async with operation(run, branch, slot):
                choice = await self._wait(branch, name, await _deadline(run, slot, timeout))
            run.recorder.note(passed := Passed(at=run.now(), slot=slot, choice=choice))
        if passed.choice is None:
            raise EventTimeout(f"The event {name!r} did not arrive in time.")
        try:
            return from_stored(run.history.events[name][passed.choice].value)
        except UnknownClass as problem:
            await run.fail(ReplayMismatch(f"The value of the event {name!r} cannot be read: {problem}"))

    async def _wait(self, branch: Branch, name: str, until: float | None) -> int | None:
        run = self._run
        activity = f"Waiting for the event '{name}'" + (f" until {timestamp(until)}" if until else "")
        while True:
            await run.wait(Wait(lambda: self._next(name, until) is not None or branch.abandoned, until, activity))
            if (choice := self._next(name, until)) is not None:
                self._taken[name].add(choice)
                return choice
            if branch.abandoned:
                await run.refuse()
            if until is not None and until <= run.now():
                # A write brings the record up to date, so an event that was acknowledged in time is never missed.
                await run.write()
                await run.wait(Wait(lambda: run.history.length >= run.task.entries))
                if self._next(name, until) is None:
                    return None

    def _next(self, name: str, until: float | None) -> int | None:
        while self._first_free[name] in self._taken[name]:
            self._first_free[name] += 1
        index, events = self._first_free[name], self._run.history.events[name]
        return index if index < len(events) and (until is None or events[index].at <= until) else None


async def _replayed(run: Run, slot: Slot) -> Passed | None:
    if run.sealed:
        await run.refuse()
    return run.history.passed.get(slot)


async def _deadline(run: Run, slot: Slot, seconds: float | None) -> float | None:
    """Fixed when the wait first begins, so that no replay starts it over."""
    if not (waiting := run.history.waiting.get(slot)):
        now = run.now()
        await run.write(waiting := Waiting(at=now, slot=slot, until=None if seconds is None else now + seconds))
    return waiting.until
