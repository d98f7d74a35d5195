"""A full-screen program in a pseudo-terminal, seen as a person sees it."""

import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pexpect
import pyte

from tests.support.wire import eventually

ENTER, ESCAPE, SPACE, DOWN, RIGHT = "\r", "\x1b", " ", "\x1b[B", "\x1b[C"
ROWS, COLUMNS = 50, 160


class Terminal:
    def __init__(self, command: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._drawing = threading.Lock()
        self._child = pexpect.spawn(command[0], list(command[1:]), cwd=folder, env=env, dimensions=(ROWS, COLUMNS))
        # A program blocks when nobody reads its output, also while the test waits for something else.
        self._reader = threading.Thread(target=self._draw, daemon=True)
        self._closing = threading.Event()
        self._reader.start()

    @property
    def text(self) -> str:
        with self._drawing:
            return "\n".join(line.rstrip() for line in self._screen.display).strip()

    def shows(self, pattern: str) -> re.Match[str]:
        """Waits until the regular expression matches the screen."""
        return eventually(lambda: re.search(pattern, self.text))

    def hides(self, pattern: str) -> None:
        eventually(lambda: not re.search(pattern, self.text))

    def press(self, keys: str) -> None:
        self._child.send(keys)

    def exit_status(self) -> int:
        self._reader.join(60)
        assert not self._reader.is_alive(), "the program is still running"
        return self._child.wait()

    def close(self) -> None:
        print(self.text)  # pytest shows it when the test fails
        self._closing.set()
        self._reader.join()
        self._child.close(force=True)

    def _draw(self) -> None:
        stream = pyte.ByteStream(self._screen)
        with suppress(pexpect.EOF):
            while not self._closing.is_set():
                with suppress(pexpect.TIMEOUT):
                    output = self._child.read_nonblocking(65536, timeout=0.1)
                    with self._drawing:
                        stream.feed(output)
