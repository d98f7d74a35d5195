"""The handles of this user's tasks, one small file each, so that a closed terminal loses nothing.

`longcall tasks` reads them before it imports anything slow. Keep the SDK out of this module.
"""

import hashlib
import json
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from longcall.core.errors import ConfigurationError
from longcall.core.home import state_folder
from longcall.core.protocol import ENDED

KEEP_SECONDS = 7 * 24 * 3600
SHORT_ID_CHARS = 8
LOST = "lost"


@dataclass(frozen=True)
class Origin:
    """How the server was named, without credentials."""

    server: str
    cwd: str
    fingerprint: str
    config: str | None = None
    complete: bool = True  # false if a credential had to be taken out of `server`
    environment: str = ""  # a digest of the variables that a stdio server inherited
    header_names: list[str] = field(default_factory=list)


@dataclass(eq=False)
class SavedHandle:
    task_id: str
    tool: str
    origin: Origin
    shell: str | None = None
    status: str = "working"
    delivered: bool = False  # whether its outcome has been shown
    started_at: float = field(default_factory=time.time)
    changed_at: float = field(default_factory=time.time)

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def path(self) -> Path:
        name = hashlib.sha256(f"{self.origin.fingerprint} {self.task_id!a}".encode()).hexdigest()[:32]
        return client_folder("handles") / f"{name}.json"

    def save(self) -> None:
        private_folder("handles")
        draft = self.path.with_suffix(f".{os.getpid()}.tmp")
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            json.dump(asdict(self), file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def note(self, status: str, *, delivered: bool = False) -> None:
        """An end is final. The saved status is only a cache, so a full disk must not cost the result."""
        status, delivered = self.status if self.ended else status, self.delivered or delivered
        if (status, delivered) != (self.status, self.delivered):
            self.status, self.delivered, self.changed_at = status, delivered, time.time()
            with suppress(OSError, ConfigurationError):
                self.save()


def client_folder(name: str) -> Path:
    return state_folder() / "client" / name


def private_folder(name: str) -> Path:
    """A folder in the state folder, made if need be, that only this user can enter."""
    folder = client_folder(name)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigurationError(f"Cannot write to {folder}: {error.strerror}. Set LONGCALL_HOME.") from error
    return folder


def saved_handles() -> list[SavedHandle]:
    """Oldest first. A task that has been over for a week is forgotten on the way."""
    handles = []
    for path in client_folder("handles").glob("*.json"):
        try:
            fields = json.loads(path.read_bytes())
            handle = SavedHandle(**fields | {"origin": Origin(**fields["origin"])})
        except FileNotFoundError:
            continue
        except (OSError, ValueError, TypeError, KeyError):
            print(f"longcall: skipping {path}, which is not a readable handle.", file=sys.stderr)
            continue
        if (handle.ended or handle.status == LOST) and handle.changed_at < time.time() - KEEP_SECONDS:
            path.unlink(missing_ok=True)
        else:
            handles.append(handle)
    return sorted(handles, key=lambda handle: handle.started_at)


def find_handle(prefix: str, fingerprint: str | None) -> SavedHandle:
    """`fingerprint` chooses between servers that happen to use the same id."""
    handles = saved_handles()
    task_id = complete_id(prefix, {handle.task_id for handle in handles}, "`longcall tasks` lists them.")
    same_id = [handle for handle in handles if handle.task_id == task_id]
    same_id = [handle for handle in same_id if handle.origin.fingerprint == fingerprint] or same_id
    if len(same_id) > 1:
        servers = " and ".join(handle.origin.server for handle in same_id)
        raise ConfigurationError(f"{servers} each have a task {task_id}. Choose one with --server.")
    return same_id[0]


def complete_id(prefix: str, task_ids: Iterable[str], hint: str) -> str:
    matches = sorted(task_id for task_id in task_ids if prefix and task_id.startswith(prefix))
    if prefix in matches or len(matches) == 1:
        return matches[0]
    if not matches:
        raise ConfigurationError(f"No task's id starts with {prefix!r}. {hint}")
    choices = ", ".join(short_id(match, matches) for match in matches[:10])
    raise ConfigurationError(f"{prefix!r} fits {len(matches)} tasks: {choices}. Type more of the id.")


def short_id(task_id: str, among: Iterable[str]) -> str:
    """The shortest start of an id, from 8 characters, that tells it from the others."""
    length = SHORT_ID_CHARS
    for other in among:
        while other != task_id and length < len(task_id) and other.startswith(task_id[:length]):
            length += 1
    return task_id[:length]
