"""A task's slot and its running time. While it only waits, it has no slot and its time stands still."""

import asyncio
import time
from collections.abc import Callable

from longcall.runtime.slots import Slots
from longcall.runtime.tool import TaskTool


class Meter:
    def __init__(self, slots: Slots, tool: TaskTool, spent: float, on_timeout: Callable[[], None]) -> None:
        """Starts with a slot that was taken for it."""
        self._slots, self._tool, self._spent, self._on_timeout = slots, tool, spent, on_timeout
        self._since: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._start()

    @property
    def running(self) -> bool:
        return self._since is not None

    @property
    def must_queue(self) -> bool:
        return not self.running and not self._slots.free(self._tool)

    def spent(self) -> float:
        return self._spent + (0 if self._since is None else time.monotonic() - self._since)

    def pause(self) -> None:
        if self.running:
            self._spent, self._since = self.spent(), None
            if self._timer:
                self._timer.cancel()
                self._timer = None
            self._slots.give_back(self._tool)

    def close(self) -> None:
        self.pause()
        self._on_timeout = _do_nothing

    def resume_now(self) -> None:
        """Takes a slot, free or not."""
        if self._start():
            self._slots.take(self._tool)

    async def resume(self) -> None:
        if self.must_queue:
            await self._slots.wait_for(self._tool, self._start)
        else:
            self.resume_now()

    def _start(self) -> bool:
        if self.running:
            return False
        self._since = time.monotonic()
        if (limit := self._tool.run_timeout) is not None:
            self._timer = asyncio.get_running_loop().call_later(max(limit - self._spent, 0), self._on_timeout)
        return True


def _do_nothing() -> None: ...
