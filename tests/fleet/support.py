import secrets
from pathlib import Path
from typing import TypeVar

from tests.support.process import ServerProcess, WorkerProcess
from tests.support.wire import Wire, eventually, text_of

APP = Path(__file__).with_name("app.py")
Member = TypeVar("Member", bound=ServerProcess)


class Fleet:
    """Processes that share a database, a name and a key. Each has its own state folder, as if on its own machine."""

    def __init__(self, folder: Path, url: str) -> None:
        self.folder = folder
        self.members: list[ServerProcess] = []
        name, key = f"fleet-{secrets.token_hex(4)}", secrets.token_hex(32)
        self._env = {"LONGCALL_STORE": url, "FLEET_NAME": name, "LONGCALL_KEY": key}
        self._env |= {"LONGCALL_LINGER_SECONDS": "0.05", "LONGCALL_DRAIN_SECONDS": "60"}

    def serve(self, *options: str, **env: str) -> ServerProcess:
        return self._start(ServerProcess(APP, self.folder, *options, env=self._machine() | env))

    def work(self) -> WorkerProcess:
        return self._start(WorkerProcess(APP, self.folder, env=self._machine()))

    def open_gate(self, job: str) -> None:
        (self.folder / f"{job}.open").touch()

    def effects(self, job: str) -> list[str]:
        return [line.split()[0] for line in self._lines(job)]

    def runners(self, job: str) -> list[int]:
        return [int(line.split()[1]) for line in self._lines(job)]

    def reached(self, job: str, effect: str) -> None:
        eventually(lambda: effect in self.effects(job))

    def _lines(self, job: str) -> list[str]:
        path = self.folder / f"{job}.effects"
        return path.read_text().splitlines() if path.exists() else []

    def _machine(self) -> dict[str, str]:
        return self._env | {"LONGCALL_HOME": str(self.folder / f"machine-{len(self.members)}")}

    def _start(self, member: Member) -> Member:
        self.members.append(member.start())
        return member


def outcome(wire: Wire, task_id: str) -> str:
    task = wire.ended(task_id)
    assert task["status"] == "completed", task
    return text_of(task)
