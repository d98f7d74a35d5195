"""The waits that one slice's branches are in."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(eq=False, slots=True)
class Wait:
    ready: Callable[[], object]
    until: float | None = None
    activity: str = ""
    question_key: str | None = None
    over: asyncio.Future[None] = field(default_factory=asyncio.Future)
    timer: asyncio.TimerHandle | None = None


class Waits:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._open: dict[Wait, None] = {}

    def __len__(self) -> int:
        return len(self._open)

    @property
    def earliest(self) -> float | None:
        return min((wait.until for wait in self._open if wait.until is not None), default=None)

    @property
    def activity(self) -> str:
        return next((wait.activity for wait in self._open if wait.activity), "")

    @property
    def question_keys(self) -> set[str | None]:
        return {wait.question_key for wait in self._open}

    def is_over(self, wait: Wait) -> bool:
        return bool(wait.ready()) or (wait.until is not None and wait.until <= self._now())

    def add(self, wait: Wait) -> None:
        self._open[wait] = None
        self._tick(wait)

    def remove(self, wait: Wait) -> None:
        self._open.pop(wait, None)
        if wait.timer:
            wait.timer.cancel()

    def recheck(self) -> None:
        for wait in [wait for wait in self._open if self.is_over(wait)]:
            self._end(wait)

    def _tick(self, wait: Wait) -> None:
        """Deadlines are in the store's time, which the loop's timers only estimate."""
        if self.is_over(wait):
            self._end(wait)
        elif wait.until is not None:
            wait.timer = wait.over.get_loop().call_later(min(wait.until - self._now(), 60) + 0.001, self._tick, wait)

    def _end(self, wait: Wait) -> None:
        self.remove(wait)
        if not wait.over.done():
            wait.over.set_result(None)
