"""The test's side of `lab_server.py`, and of any other server that an outside client is pointed at."""

from collections.abc import Callable
from pathlib import Path

from tests.support.process import LONGCALL, ServerProcess
from tests.support.wire import Json, eventually

LAB_SERVER = Path(__file__).with_name("lab_server.py")
HOLD_SECONDS = 1
SHORT_HOLD = {"LONGCALL_HOLD_SECONDS": str(HOLD_SECONDS)}

# Words that occur in the questions, or in the tests' answer, and nowhere else.
NICKNAME_QUESTION, PAGE_QUESTION, PAGE, GATE_QUESTION = "otters", "heron register", "heron-page", "walrus"
CRATE_QUESTION = "pelican crate"
NICKNAME = "Quillfeather"
PRIVATE_WORDS = (NICKNAME_QUESTION, PAGE_QUESTION, PAGE, GATE_QUESTION, CRATE_QUESTION, NICKNAME)


class Lab:
    def __init__(self, serve: Callable[..., ServerProcess], folder: Path, state_folder: Path) -> None:
        self._serve, self._folder = serve, folder
        self._env = {"LAB_FOLDER": str(folder), "LONGCALL_HOME": str(state_folder)}
        self.server: ServerProcess

    def entry(self, transport: str = "http", file: Path = LAB_SERVER, **env: str) -> Json:
        """The server's entry in a client's configuration. An HTTP server is started now, as `self.server`."""
        if transport == "http":
            self.server = self._serve(file, **self._env | env)
            return {"type": "http", "url": self.server.url}
        python, *arguments = [*LONGCALL, "serve", str(file), "--stdio"]
        return {"type": "stdio", "command": python, "args": arguments, "env": self._env | env}

    @property
    def effects(self) -> list[str]:
        log = self._folder / "effects.log"
        return log.read_text().splitlines() if log.exists() else []

    def reaches(self, effect: str) -> None:
        eventually(lambda: effect in self.effects)

    def finish_baking(self) -> None:
        (self._folder / "oven-ready").touch()
