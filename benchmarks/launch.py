"""Starts the servers that are measured."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.process import LONGCALL, free_port, listens

SERVERS = Path(__file__).with_name("servers")
APP = SERVERS / "longcall_server.py"


class Served(NamedTuple):
    port: int
    process: psutil.Process
    folder: Path
    start_seconds: float


@contextmanager
def launched(*command: object, **env: str) -> Iterator[Served]:
    """Runs the command, in which PORT stands for a free port, with a state folder of its own."""
    port, began = free_port(), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        env = {**os.environ, "LONGCALL_HOME": folder, "FASTMCP_CHECK_FOR_UPDATES": "off", **env}
        words = [str(port if word == "PORT" else word) for word in command]
        process = psutil.Popen(words, cwd=folder, env=env, stdin=subprocess.DEVNULL, stderr=log)
        try:
            while not listens(port):
                assert process.poll() is None, Path(folder, "log").read_text()
                time.sleep(0.005)
            yield Served(port, process, Path(folder), time.perf_counter() - began)
        finally:
            process.kill()
            process.wait()


def longcall(*options: object, **env: str):
    return launched(*LONGCALL, "serve", APP, "--port", "PORT", *options, **env)


def fastmcp(backend: str):
    return launched(sys.executable, SERVERS / "fastmcp_server.py", "PORT", backend)


def sdk_limit():
    return launched(sys.executable, SERVERS / "sdk_limit.py", "PORT")
