"""Coroutines that run beside requests, owned by none of them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from typing import Any, TypeVar

from longcall.core.errors import StoreUnavailable

T = TypeVar("T")
log = logging.getLogger("longcall")


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Runs in an empty context, so nothing inherits the token of the request that happened to start it."""
        task = asyncio.get_running_loop().create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def every(self, seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
        async def repeat() -> None:
            while True:
                await logged(chore())
                await asyncio.sleep(seconds)

        self.spawn(repeat())

    async def finish(self, seconds: float) -> None:
        """Gives what is running this long to end, and cancels the rest."""
        if self._tasks and seconds:
            await asyncio.wait(self._tasks, timeout=seconds)
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)


async def logged(chore: Awaitable[object]) -> bool:
    """Runs a chore that nobody waits for, and says whether it succeeded."""
    try:
        await chore
    except StoreUnavailable as error:
        log.warning("%s", error)
    except Exception:
        log.exception("A background chore failed")
    else:
        return True
    return False


async def when_available(read: Callable[[], Awaitable[T]]) -> T:
    """Repeats a read until the store is back."""
    while True:
        try:
            return await read()
        except StoreUnavailable:
            await asyncio.sleep(0.2)
