"""A shell's identity: the id that its handles carry, its history, and a lock that keeps it to one terminal."""

import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from prompt_toolkit.history import FileHistory

from longcall.cli.handles import Origin, private_folder
from longcall.client.credentials import hide_in_text
from longcall.core.errors import ConfigurationError


@dataclass(frozen=True)
class ShellSession:
    id: str
    history: FileHistory


class _DiscreetHistory(FileHistory):
    def store_string(self, string: str) -> None:
        mentions_one = any(hide_in_text(word) != word for word in _as_pairs(string).split())
        if not mentions_one:
            super().store_string(string)


@contextmanager
def open_session(origin: Origin, *, resume: bool, fork: bool, chosen: str | None) -> Iterator[ShellSession]:
    """Shells are kept by their server's fingerprint, so none is ever resumed against another configuration."""
    folder = private_folder(f"shells/{origin.fingerprint}")
    if resume and fork:
        raise ConfigurationError("Give --resume or --fork, not both.")
    if chosen and not (resume or fork):
        raise ConfigurationError("--id chooses the shell for --resume or --fork.")
    history = folder / f"{secrets.token_hex(3)}.history"
    if resume:
        history = _earlier(folder, chosen, origin)
    elif fork:
        shutil.copy(_earlier(folder, chosen, origin), history)
    try:
        held = FileLock(history.with_suffix(".lock"), blocking=False).acquire()
    except Timeout:
        raise ConfigurationError(f"Shell {history.stem} is open in another terminal. --id chooses another.") from None
    with held:
        history.touch(0o600)
        yield ShellSession(history.stem, _DiscreetHistory(history))


def _earlier(folder: Path, chosen: str | None, origin: Origin) -> Path:
    shells = sorted(folder.glob("*.history"), key=lambda path: path.stat().st_mtime, reverse=True)
    if found := next((path for path in shells if chosen in (None, path.stem)), None):
        return found
    others = f" It has: {', '.join(path.stem for path in shells[:10])}." if shells else ""
    which = f"shell {chosen}" if chosen else "shell"
    raise ConfigurationError(f"{origin.server}, as configured now, has no earlier {which}.{others}")


def _as_pairs(line: str) -> str:
    """Spells `name:=…` and JSON's `"name": …` as `name=…`."""
    return re.sub(r':=|"\s*:', "=", line).translate(str.maketrans("\"'{,", "    "))
