"""Client libraries of other projects, each in a process of its own, run by a script in `drivers/`."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.real_clients.json_lines import JsonLinesProcess
from tests.real_clients.mock_model import task_to_wait_for
from tests.support import tools
from tests.support.node import node, node_modules
from tests.support.wire import Json, text_of

DRIVERS = Path(__file__).with_name("drivers")
SDK_1X = "mcp==1.30.0"


def _ext_tasks(folder: Path) -> list[str | Path]:
    # Node looks for packages beside the script.
    (folder / "node_modules").symlink_to(node_modules())
    return [node(), shutil.copy(DRIVERS / "ext_tasks.mjs", folder)]


def _fastmcp(folder: Path) -> list[str | Path]:
    return [sys.executable, DRIVERS / "fastmcp_client.py"]


def _fastmcp_with_tasks(folder: Path) -> list[str | Path]:
    return [*_fastmcp(folder), "--tasks"]


def _sdk_1x(folder: Path) -> list[str | Path]:
    def install(venv: Path) -> None:
        uv = (sys.executable, "-m", "uv", "--quiet", "--no-config")
        tools.run_installer(*uv, "venv", "--python", sys.executable, venv)
        tools.run_installer(*uv, "pip", "install", "--compile-bytecode", "--python", venv, SDK_1X)

    venv = tools.first_available(SDK_1X, lambda: tools.installed("mcp-1x", f"{SDK_1X} {sys.version}", install))
    return [venv / "bin" / "python", DRIVERS / "sdk_1x.py"]


@dataclass(frozen=True)
class Library:
    command: Callable[[Path], list[str | Path]]
    transport: str
    follows_tasks: bool
    protocol: str = "2026-07-28"


LIBRARIES = {
    "ext-tasks": Library(_ext_tasks, "http", follows_tasks=True),
    "fastmcp-tasks-http": Library(_fastmcp_with_tasks, "http", follows_tasks=True),
    "fastmcp-tasks-stdio": Library(_fastmcp_with_tasks, "stdio", follows_tasks=True),
    "fastmcp-plain-http": Library(_fastmcp, "http", follows_tasks=False),
    "sdk-1x-http": Library(_sdk_1x, "http", follows_tasks=False, protocol="2025-11-25"),
    "sdk-1x-stdio": Library(_sdk_1x, "stdio", follows_tasks=False, protocol="2025-11-25"),
}


class LibraryClient(JsonLinesProcess):
    def __init__(self, library: Library, folder: Path) -> None:
        super().__init__(library.command(folder), folder, os.environ)
        self.seconds_to_answer = 0
        self.questions: list[Json] = []
        self.progress: list[str] = []
        self.results: list[Json] = []

    def connect(self, server: Json) -> str:
        """Returns the protocol version that was agreed."""
        self.send({key: value for key, value in server.items() if key != "type"})
        return self.receive()["protocol"]

    def start(self, tool: str, /, **arguments: Any) -> None:
        self.send({"tool": tool, "arguments": arguments})

    def result(self, answers: list[Json]) -> Json:
        """The reply to the call in flight. Each question on the way takes the first of `answers`."""
        while True:
            match self.receive():
                case {"question": question}:
                    assert answers, f"one question too many: {question}"
                    self.questions.append(question)
                    time.sleep(self.seconds_to_answer)
                    self.send(answers.pop(0))
                case {"progress": message}:
                    self.progress.append(message or "")
                case {"result": result}:
                    self.results.append(result)
                    return result

    def call_to_the_end(self, tool: str, arguments: Json, answers: Sequence[Json] = ()) -> Json:
        """Calls the tool, and then `task_wait` for as long as the replies say so, as a model would."""
        unused = list(answers)
        self.start(tool, **arguments)
        while task_id := task_to_wait_for(text_of(result := self.result(unused))):
            self.start("task_wait", task_id=task_id)
        assert unused == []
        return result
