"""Calls a user's function so that, whatever interrupts it, the caller goes on only once it has really exited."""

import asyncio
import inspect
import math
from collections.abc import Callable
from contextvars import Context
from typing import Any

import anyio.to_thread
from anyio.lowlevel import RunVar

from longcall.runtime.scope import Scope, scope_var

_threads: RunVar[anyio.CapacityLimiter] = RunVar("longcall threads")


class Overran(Exception):
    """The function ran past its timeout, and has now exited."""


async def call_to_exit(fn: Callable[[], Any], scope: Scope, context: Context, timeout: float | None = None) -> Any:
    """Runs `fn`, sync or async, in `context`. A coroutine is stopped by cancelling it, a thread by `stopping()`."""
    in_thread = not inspect.iscoroutinefunction(fn)

    async def call() -> tuple[Any, BaseException | None]:
        nonlocal in_thread
        scope_var.set(scope)
        try:
            result = await anyio.to_thread.run_sync(fn, limiter=_unlimited()) if in_thread else fn()
            in_thread = False
            if asyncio.iscoroutine(result) and scope.stopping:
                result.close()
            elif inspect.isawaitable(result):
                result = await result
        except SystemExit as error:  # left alone, it would end the whole server
            return None, exit_as_error(error)
        except Exception as error:
            return None, error
        return result, None

    work = asyncio.get_running_loop().create_task(call(), context=context)
    interruption: BaseException | None = None
    while not work.done():
        try:
            await asyncio.wait([work], timeout=None if interruption else timeout)
            if work.done():
                break
            interruption = Overran()
        except asyncio.CancelledError as cancellation:
            interruption = cancellation
        scope.stopping = True
        if not in_thread:
            work.cancel()
    if interruption:
        raise interruption
    if work.cancelled():
        raise RuntimeError("The function raised CancelledError, though nothing had stopped it.")
    result, failure = work.result()
    if failure:
        raise failure
    return result


def exit_as_error(error: SystemExit) -> Exception:
    failure = RuntimeError(f"The tool's code called sys.exit({error.code!r}).")
    failure.__cause__ = error
    return failure


def _unlimited() -> anyio.CapacityLimiter:
    """Slots bound these threads. The default pool has 40, which the stdio transport also needs."""
    if (limiter := _threads.get(None)) is None:
        _threads.set(limiter := anyio.CapacityLimiter(math.inf))
    return limiter
