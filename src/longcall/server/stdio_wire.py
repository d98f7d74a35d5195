"""Standard input and output on the event loop. The SDK's use threads, which are slower and cannot be interrupted."""

import io
import os
import sys
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio

from longcall.server.stdio_launcher import CHUNK_BYTES, is_pipe


class Wire:
    """The two methods of a file that the SDK's transport writes with, and the lines that it reads."""

    def __init__(self, reading: int, writing: int) -> None:
        self._reading, self._writing = reading, writing
        self._can_wait = is_pipe(reading) or os.isatty(reading)
        if is_pipe(writing):
            os.set_blocking(writing, False)

    async def __aiter__(self) -> AsyncIterator[str]:
        pieces: list[bytes] = []
        while chunk := await self._read():
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield b"".join([*pieces, end]).decode(errors="replace")
                pieces.clear()
            pieces.append(rest)
        if any(pieces):
            yield b"".join(pieces).decode(errors="replace")

    async def write(self, text: str) -> None:
        unsent = memoryview(text.encode())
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
