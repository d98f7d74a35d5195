"""Where a command's output goes: all of it to the log, its end to the tail, and its last line to the status."""

import codecs
import re
import time
from collections.abc import Callable, Collection
from pathlib import Path

from longcall.runtime.background import log

TAIL_CHARS = 16_000
STATUS_SECONDS = 0.1
MOST_HELD_CHARS = 1024 * 1024
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]?|\][^\a\x1b\n]*(?:\a|\x1b\\)?|[ -/]*[0-~]?)")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Output:
    def __init__(
        self,
        log_path: Path,
        show: Callable[[str], None],
        secrets: Callable[[], Collection[str]],
        mask: Callable[[str], str],
    ) -> None:
        self._log_path, self._show, self._secrets, self._mask = log_path, show, secrets, mask
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = self._recent = self._log_fault = ""
        self._is_shown, self._next_status = True, 0.0

    def note(self, words: str) -> None:
        """A line of longcall's own in the log."""
        line_end = "\n" if self._recent[-1:] not in ("", "\n") else ""
        self._write(f"{line_end}[{self._mask(words)}]\n")

    def feed(self, data: bytes, *, final: bool = False) -> None:
        """Takes the next bytes, or none, to let a status that was not yet due go out."""
        if data or final:
            text = self._held + self._decoder.decode(data, final)
            cut = len(text) if final or len(self._held) > MOST_HELD_CHARS else safe_cut(text, self._secrets())
            text, self._held = self._mask(text[:cut]), text[cut:]
            self._write(text)
            self._recent, self._is_shown = (self._recent + text[-TAIL_CHARS:])[-TAIL_CHARS:], False
        if not self._is_shown and (final or time.monotonic() >= self._next_status):
            self._is_shown, self._next_status = True, time.monotonic() + STATUS_SECONDS
            if line := self._last_lines(1).strip():
                self._show(line)

    def tail(self, lines: int) -> str:
        return self._last_lines(lines) + self._log_fault

    def _last_lines(self, count: int) -> str:
        """As a terminal would leave them: no colours or control characters, and of a redrawn line its last state."""
        lines = _ESCAPES.sub("", self._recent).rstrip().split("\n")[-count:]
        text = "\n".join(_CONTROLS.sub("", line.rstrip().rpartition("\r")[2]) for line in lines)
        return self._mask(text)  # a secret with a colour code in its middle is whole only now

    def _write(self, text: str) -> None:
        if self._log_fault:
            return
        try:
            with self._log_path.open("ab") as file:
                file.write(text.encode(errors="replace"))
        except OSError as error:  # a full disk is no reason to break off a deploy
            self._log_fault = f"\n[The log is incomplete: {error.strerror}]"
            log.warning("Cannot write %s: %s", self._log_path, error)


def safe_cut(text: str, secrets: Collection[str]) -> int:
    """How much of the text can be masked and passed on without splitting a secret, whatever comes next."""
    cut = len(text)
    for secret in secrets:
        start = max(len(text) - len(secret) + 1, 0)
        while 0 <= (start := text.find(secret[0], start)) < cut:
            if secret.startswith(text[start:]):
                cut = start
            start += 1
    while straddling := [
        start
        for secret in secrets
        if (start := text.find(secret, max(cut - len(secret) + 1, 0), cut + len(secret) - 1)) >= 0
    ]:
        cut = min(straddling)
    return cut
