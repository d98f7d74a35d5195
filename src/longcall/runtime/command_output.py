"""Where a command's output goes: all of it to the log, its end to the tail, and its last line to the status."""

import codecs
import time
from collections.abc import Callable, Collection
from itertools import dropwhile, islice
from operator import not_
from pathlib import Path

from longcall.core.plaintext import plain
from longcall.runtime.background import log
from longcall.runtime.vault import Vault

TAIL_CHARS = 16_000
STATUS_SECONDS = 0.1
MOST_HELD_CHARS = 1024 * 1024


class Output:
    def __init__(self, log_path: Path, show: Callable[[str], None], secrets: Vault) -> None:
        self._log_path, self._show, self._secrets = log_path, show, secrets
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = self._recent = self._log_fault = ""
        self._is_shown, self._next_status = True, 0.0

    def note(self, words: str) -> None:
        """A line of longcall's own in the log."""
        line_end = "\n" if self._recent[-1:] not in ("", "\n") else ""
        self._write(f"{line_end}[{self._secrets.mask(words)}]\n")

    def feed(self, data: bytes, *, final: bool = False) -> None:
        """Takes the next bytes, or none, to let a status that was not yet due go out."""
        if data or final:
            text = self._held + self._decoder.decode(data, final)
            must_pass = final or len(self._held) > MOST_HELD_CHARS
            cut = len(text) if must_pass else safe_cut(text, self._secrets.spellings)
            text, self._held = self._secrets.mask(text[:cut]), text[cut:]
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
        lines = (plain(line).rstrip().rpartition("\n")[2] for line in reversed(self._recent.split("\n")))
        text = "\n".join(reversed(list(islice(dropwhile(not_, lines), count))))
        return self._secrets.mask(text)  # a secret with a colour code in its middle is whole only now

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
