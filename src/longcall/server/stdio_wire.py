"""Standard input and output on the event loop. The SDK's use threads, which are slower and cannot be interrupted."""

import asyncio
import io
import os
import sys
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio

from longcall.server.refusals import ENDS_BYTES, if_too_deep, too_large
from longcall.server.stdio_launcher import CHUNK_BYTES, is_pipe


class Wire:
    """The two methods of a file that the SDK's transport writes with, and the lines that it reads."""

    def __init__(self, reading: int, writing: int) -> None:
        self._reading, self._writing = reading, writing
        self.max_line_bytes = sys.maxsize
        self._one_at_a_time = asyncio.Lock()
        self._can_wait = is_pipe(reading) or os.isatty(reading)
        if is_pipe(writing):
            os.set_blocking(writing, False)

    async def __aiter__(self) -> AsyncIterator[str]:
        line, is_too_large = bytearray(), False
        while chunk := await self._read():
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                line += end
                if is_too_large or len(line) > self.max_line_bytes:
                    await self.write(too_large(line, self.max_line_bytes))
                elif refusal := if_too_deep(line):
                    await self.write(refusal)
                else:
                    yield line.decode(errors="replace")
                line, is_too_large = bytearray(), False
            line += rest
            if is_too_large := is_too_large or len(line) > self.max_line_bytes:
                del line[ENDS_BYTES:-ENDS_BYTES]
        if line and not is_too_large:
            yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        unsent = memoryview(text.encode())
        async with self._one_at_a_time:
            with suppress(ConnectionError):  # the client has gone, which the reader will notice
                while unsent:
                    try:
                        unsent = unsent[os.write(self._writing, unsent) :]
                    except BlockingIOError:
                        await anyio.wait_writable(self._writing)

    async def flush(self) -> None:
        """Nothing is buffered."""

    def close(self) -> None:
        os.close(self._reading)
        os.close(self._writing)

    async def _read(self) -> bytes:
        if self._can_wait:
            await anyio.wait_readable(self._reading)
        with suppress(ConnectionError):
            return os.read(self._reading, CHUNK_BYTES)
        return b""


def claim() -> Wire:
    """Takes both streams for the protocol, for good: stray output goes to standard error, and stray input is empty."""
    wire = Wire(os.dup(0), os.dup(1))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    return wire
