"""`longcall` as a person meets it: in a pseudo-terminal whose screen is emulated, or in a pipe."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Self

import pexpect
import pyte

from tests.support.process import LONGCALL

UP, DOWN, ENTER, ESCAPE, TAB = "\x1b[A", "\x1b[B", "\r", "\x1b", "\t"
CTRL_C, CTRL_D, CLEAR_LINE = "\x03", "\x04", "\x15"
ROWS, COLUMNS = 120, 120


def piped(*arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run([*LONGCALL, *arguments], input=stdin, capture_output=True, text=True, timeout=120)


class Terminal:
    def __init__(self, arguments: Sequence[str]) -> None:
        env = {name: value for name, value in os.environ.items() if name not in ("NO_COLOR", "COLUMNS", "LINES")}
        self.process = pexpect.spawn(
            LONGCALL[0],
            [*LONGCALL[1:], *arguments],
            env=env | {"TERM": "xterm-256color"},
            dimensions=(ROWS, COLUMNS),
            encoding="utf-8",
        )
        self.process.delaybeforesend = None
        self.raw = ""
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._screen.write_process_input = self.process.send  # replies to "where is the cursor?"
        self._stream = pyte.Stream(self._screen)
        self._ended = False

    @property
    def text(self) -> str:
        return "\n".join(map(self._line, range(ROWS))).strip()

    def sees(self, words: str, times: int = 1) -> Self:
        return self.until(lambda: self.text.count(words) >= times)

    def until(self, condition: Callable[[], object]) -> Self:
        deadline = time.monotonic() + 60
        while not condition():
            assert not self._ended, f"it exited, showing:\n{self.text}"
            assert time.monotonic() < deadline, f"it stayed at:\n{self.text}"
            self._read()
        return self

    def press(self, *keys: str) -> Self:
        self.process.send("".join(keys))
        return self

    def choose(self, label: str) -> Self:
        """Moves down the open menu to this row, and presses Enter."""
        self.until(lambda: "↑↓ move" in self.text and re.search(rf"^  [ >] {re.escape(label)}", self.text, re.M))
        while not (row := self._menu_row()).startswith(label):
            self.press(DOWN).until(lambda: self._menu_row() not in ("", row))
        return self.press(ENTER)

    def enter(self, line: str) -> Self:
        """Types a line at the shell's prompt, once that is empty."""
        return self.at_prompt().press(line, ENTER).sees(f"> {line}")

    def at_prompt(self) -> Self:
        cursor = self._screen.cursor
        return self.until(lambda: self._line(cursor.y).endswith(">") and not cursor.hidden)

    def style_of(self, words: str) -> pyte.screens.Char:
        row = next(row for row in range(ROWS) if words in self._line(row))
        return self._screen.buffer[row][self._line(row).index(words)]

    def exit_code(self) -> int:
        self.until(lambda: self._ended)
        return self.process.wait()

    def hang_up(self) -> None:
        if self.process.isalive():
            self.process.kill(signal.SIGHUP)
        self.process.close(force=True)

    def _menu_row(self) -> str:
        return next((line[4:] for line in reversed(self.text.splitlines()) if line.startswith("  > ")), "")

    def _line(self, row: int) -> str:
        cells = self._screen.buffer[row]
        return "".join(cells[column].data for column in range(max(cells, default=-1) + 1)).rstrip()

    def _read(self) -> None:
        try:
            output = self.process.read_nonblocking(65536, timeout=0.05)
        except pexpect.TIMEOUT:
            return
        except pexpect.EOF:
            self._ended = True
            return
        self.raw += output
        self._stream.feed(output)
