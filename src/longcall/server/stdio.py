"""Serves one client over standard input and output, and then stays for the work that it left."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

import anyio
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_dual_era_loop
from mcp.server.stdio import stdio_server

from longcall.core.settings import MIB
from longcall.runtime.service import Service
from longcall.server import outliving_work, stdio_launcher, stdio_wire

LAST_REPLIES_SECONDS = 0.1


async def serve(
    server: Server[Any], service: Callable[[], Service], drain: Callable[[], Awaitable[None]], outlive: bool | None
) -> None:
    if sys.platform == "win32":
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
        return
    loop, launcher = asyncio.get_running_loop(), stdio_launcher.current()
    connected, terminated = anyio.CancelScope(), asyncio.Event()
    if launcher:
        launcher.watch(partial(loop.call_soon_threadsafe, connected.cancel))
    with suppress(RuntimeError, ValueError):  # not the main thread
        loop.add_signal_handler(signal.SIGTERM, terminated.set)

    async def drain_on_sigterm() -> None:
        await terminated.wait()
        await drain()
        await asyncio.sleep(LAST_REPLIES_SECONDS)
        work.cancel_scope.cancel()

    wire = stdio_wire.claim()
    async with server.lifespan(server) as state, anyio.create_task_group() as work:
        running = service()
        wire.max_line_bytes = running.settings.max_argument_bytes + MIB
        work.start_soon(drain_on_sigterm)
        with connected, closing(wire):
            await _converse(server, wire, state)
        if launcher:
            launcher.report_success()
            if stdio_launcher.is_wanted(outlive):
                await outliving_work.stay(server.name, running, launcher)
        work.cancel_scope.cancel()
    if launcher:
        launcher.tidy_logs()
    if terminated.is_set():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # whoever sent it expects to see it in the exit status
        signal.raise_signal(signal.SIGTERM)


async def _converse(server: Server[Any], wire: Any, state: Any) -> None:
    async with stdio_server(wire, wire) as streams:
        options = server.create_initialization_options()
        await serve_dual_era_loop(server, *streams, lifespan_state=state, init_options=options)
