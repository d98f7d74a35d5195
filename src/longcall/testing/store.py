"""The real SQLite store, with a clock that a test can move and a fuse that crashes the server."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from longcall.core.errors import LeaseLost
from longcall.core.journal import Slot, StepEnded, StepStarted
from longcall.core.lifecycle import Change
from longcall.core.task import Task
from longcall.stores.sqlite import SqliteStore


class Crash(NamedTuple):
    step: str
    when: Literal["before it ran", "before it was recorded", "after it was recorded"]

    def __str__(self) -> str:
        return f"at step {self.step!r}, {self.when}"


class SandboxStore(SqliteStore):
    def __init__(self, path: Path, namespace: str, on_crash: Callable[[], None]) -> None:
        super().__init__(path, namespace)
        self.ahead_seconds = 0.0
        self.fuse: int | None = None
        """How many places to crash at are still to be passed over."""
        self.crash: Crash | None = None
        self.dead = False
        self._on_crash = on_crash

    def now(self) -> float:
        return time.time() + self.ahead_seconds

    def die(self) -> None:
        self.dead = True
        self._on_crash()

    async def create(self, change: Change) -> Task | None:
        self._refuse_if_dead()
        return await super().create(change)

    async def replace(self, expected_version: int, change: Change) -> bool:
        self._burn(_crashes(change, stored=False))
        self._refuse_if_dead()
        if stored := await super().replace(expected_version, change):
            self._burn(_crashes(change, stored=True))
        return stored

    def _burn(self, crashes: Iterator[Crash]) -> None:
        for crash in crashes:
            if self.fuse == 0:
                self.fuse, self.crash = None, crash
                self.die()
            elif self.fuse:
                self.fuse -= 1

    def _refuse_if_dead(self) -> None:
        if self.dead:
            raise LeaseLost("The server has crashed.")


def step_name(slot: Slot) -> str:
    return slot[1].removeprefix("step:")


def _crashes(change: Change, *, stored: bool) -> Iterator[Crash]:
    for entry in change.entries:
        if isinstance(entry, StepEnded):
            yield Crash(step_name(entry.slot), "after it was recorded" if stored else "before it was recorded")
        elif isinstance(entry, StepStarted) and stored:
            yield Crash(step_name(entry.slot), "before it ran")
