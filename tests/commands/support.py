import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.process import ServerProcess
from tests.support.wire import Json, Wire, eventually

LAB = Path(__file__).with_name("lab.py")


def as_user(server: ServerProcess, name: str = "ann") -> Wire:
    return server.wire(headers={"Authorization": f"Bearer {name}"})


def python(code: str) -> list[str]:
    return [sys.executable, "-S", "-c", code]


def outcome(wire: Wire, tool: str, /, **arguments: object) -> Json:
    return wire.ended(wire.start(tool, **arguments))["result"]


def read(wire: Wire, uri: str) -> str:
    return wire.request("resources/read", {"uri": uri})["contents"][0]["text"]


def is_alive(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Build:
    """A shell with a grandchild, which runs until `finish`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def argv(self, manner: str = "polite") -> list[str]:
        grandchild = [sys.executable, "-S", str(Path(__file__).with_name("grandchild.py")), str(self.folder), manner]
        return ["sh", "-c", '"$@" & wait', "sh", *grandchild]

    def notes(self, file: str) -> list[str]:
        return (self.folder / file).read_text().splitlines() if (self.folder / file).exists() else []

    def started(self, number: int = 1) -> list[int]:
        """The shell's and the grandchild's process ids."""
        return [int(pid) for pid in eventually(lambda: self.notes("starts")[number - 1 :])[0].split()]

    def finish(self) -> None:
        (self.folder / "finish").touch()
