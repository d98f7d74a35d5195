"""A child process that reads and writes one JSON object a line."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tests.support.wire import Json


class JsonLinesProcess:
    def __init__(self, command: Sequence[str | Path], folder: Path, env: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )

    def send(self, message: Json) -> None:
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def receive(self) -> Json:
        line = self._process.stdout.readline()
        assert line, f"the process ended with status {self._process.wait()}"
        print(line, end="")  # pytest shows it when the test fails
        return json.loads(line)

    def until(self, **fields: object) -> Json:
        """The next message that has these fields."""
        while not fields.items() <= (message := self.receive()).items():
            pass
        return message

    def close(self) -> None:
        with self._process, suppress(subprocess.TimeoutExpired):
            try:
                self._process.communicate(timeout=10)
            finally:
                self._process.kill()
