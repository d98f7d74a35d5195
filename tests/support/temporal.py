"""A real Temporal server on loopback."""

import json
import subprocess
from pathlib import Path
from typing import Any, Self

from tests.support.process import free_port
from tests.support.tools import program
from tests.support.wire import eventually


class Temporal:
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.url = f"temporal://127.0.0.1:{self.port}"
        self._folder = folder
        self._program = program("temporal", conda="temporalio-cli")
        self._env = {"HOME": str(folder), "TEMPORAL_VERSION_CHECK_DISABLED": "true"}

    def start(self) -> Self:
        options = ["--headless", "--ip", "127.0.0.1", "--port", str(self.port), "--db-filename", "temporal.db"]
        with (self._folder / "temporal.log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._program, "server", "start-dev", *options],
                cwd=self._folder,
                env=self._env,
                stdout=log,
                stderr=log,
            )
        eventually(lambda: self._ask("workflow", "count").returncode == 0)
        return self

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def workflow(self, command: str, workflow_id: str) -> Any:
        """What `temporal workflow COMMAND` prints, or None if there is no such workflow."""
        done = self._ask("workflow", command, "--workflow-id", workflow_id, "--output", "json")
        return json.loads(done.stdout) if done.returncode == 0 else None

    def _ask(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        command = [self._program, *arguments, "--address", f"127.0.0.1:{self.port}"]
        return subprocess.run(command, env=self._env, capture_output=True, timeout=60)
