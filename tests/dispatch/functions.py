"""A server's file deployed behind one of the shipped entry points, on the stand-in for a function host."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.examples.scenarios import EXAMPLES
from tests.support.process import free_port, listens
from tests.support.wire import Wire, eventually

HOST = Path(__file__).parents[1] / "support" / "function_host.py"
HOST_VARIABLES = {"lambda": {"AWS_LAMBDA_FUNCTION_NAME": "tools"}, "vercel": {"VERCEL": "1"}}


class Functions:
    def __init__(self, kind: str, tools: Path, folder: Path, env: dict[str, str], limit_seconds: int = 60) -> None:
        shutil.copytree(EXAMPLES / "serverless", folder, dirs_exist_ok=True)
        shutil.copy(tools, folder / "tools.py")
        port = free_port()
        self.wire, self.url = Wire(port), f"http://127.0.0.1:{port}"
        self.delivery_url = f"{self.url}/longcall/deliveries"
        settings = {
            "LONGCALL_DISPATCH": "qstash",
            "LONGCALL_KEY": "k" * 32,
            "LONGCALL_PUBLIC_URL": self.url,
            "LONGCALL_ALLOW_ANONYMOUS": "1",
            "LONGCALL_LINGER_SECONDS": "0",
            "LONGCALL_LEASE_SECONDS": "4",
        }
        self._log = folder / "functions.log"
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, HOST, kind, str(port), str(limit_seconds)],
                cwd=folder,
                env=os.environ | HOST_VARIABLES[kind] | settings | env,
                stdout=log,
                stderr=log,
            )
        eventually(lambda: self.process.poll() is not None or listens(port))

    @property
    def log(self) -> str:
        return self._log.read_text()

    def kill_invocations(self) -> None:
        for invocation in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                invocation.kill()

    def close(self) -> None:
        if self.process.poll() is None:
            psutil.Process(self.process.pid).suspend()
            self.kill_invocations()
            self.process.kill()
        self.process.wait()
