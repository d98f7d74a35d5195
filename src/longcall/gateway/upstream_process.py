"""A wrapped command's process. Unlike the SDK's transport, this one tells how the process ended."""

import asyncio
import os
import subprocess
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.text import TextReceiveStream
from mcp.client import stdio as sdk
from mcp.shared.message import SessionMessage

from longcall.client.servers import StdioServer
from longcall.core.settings import NOT_FOR_CHILDREN
from longcall.runtime.background import log

LAST_LINES = 12
LINE_CHARS = 400
EXIT_POLL_SECONDS = 0.2
LAST_WORDS_SECONDS = 0.5


class UpstreamEnded(Exception):
    """Its text completes the sentence "The wrapped server …"."""


class ServerProcess:
    """Both of a transport's streams."""

    def __init__(self, process: Any) -> None:
        self._process = process
        self._last_lines = deque([""], maxlen=LAST_LINES + 1)
        self._errors = asyncio.create_task(self._pass_errors_on())

    async def send(self, message: SessionMessage) -> None:
        line = message.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):  # the reader tells of its end
            await self._process.stdin.send(line.encode())

    async def __aiter__(self) -> AsyncIterator[SessionMessage | Exception]:
        output = BufferedByteReceiveStream(self._process.stdout)
        with suppress(anyio.IncompleteRead, anyio.ClosedResourceError, anyio.BrokenResourceError):
            while True:
                line = (await output.receive_until(b"\n", sys.maxsize)).decode("utf-8-sig", errors="replace")
                if line.lstrip().startswith("{"):
                    yield sdk._parse_line(line)
                elif line.strip():
                    log.warning("The wrapped server printed: %.200r", line)
        raise await self._ending()

    async def watch(self) -> None:
        """Raises once it has exited, even if a child of its own keeps its output open."""
        while self._process.returncode is None:
            await asyncio.sleep(EXIT_POLL_SECONDS)
        await asyncio.sleep(LAST_WORDS_SECONDS)
        raise await self._ending()

    async def stop(self) -> None:
        await sdk._stop_server_process(self._process)
        self._errors.cancel()

    async def _ending(self) -> UpstreamEnded:
        await asyncio.wait([self._errors], timeout=LAST_WORDS_SECONDS)
        await sdk._wait_for_process_exit(self._process, LAST_WORDS_SECONDS)
        match self._process.returncode:
            case None:
                how = "closed its output"
            case code if code < 0:
                how = f"was killed by signal {-code}"
            case code:
                how = f"exited with code {code}"
        lines = "\n".join(self._last_lines).strip()
        return UpstreamEnded(f"{how}. Its last error lines:\n{lines}" if lines else f"{how}.")

    async def _pass_errors_on(self) -> None:
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            async for text in TextReceiveStream(self._process.stderr, errors="replace"):
                lines = (self._last_lines.pop() + text).split("\n")
                self._last_lines.extend(line[:LINE_CHARS] for line in lines)
                with suppress(OSError):
                    sys.stderr.write(text)


@asynccontextmanager
async def process_transport(server: StdioServer) -> AsyncIterator[tuple[ServerProcess, ServerProcess]]:
    env = {name: value for name, value in os.environ.items() if name not in NOT_FOR_CHILDREN} | dict(server.env)
    command = await sdk._get_executable_command(server.command)
    errors: Any = subprocess.PIPE
    try:
        started = await sdk._create_platform_compatible_process(command, list(server.args), env, errors, server.cwd)
    except OSError as error:
        raise UpstreamEnded(f"could not be started: {error.strerror}: {server.command}") from error
    process = ServerProcess(started)
    try:
        async with anyio.create_task_group() as watching:
            watching.start_soon(process.watch)
            yield process, process
            watching.cancel_scope.cancel()
    finally:
        with anyio.CancelScope(shield=True):
            await process.stop()
