"""What longcall needs of a database. No lifecycle rule lives in a store; one contract suite defines them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec

from longcall.core.journal import Entry
from longcall.core.lifecycle import Change
from longcall.core.task import URGENT, State, Task


class WorkerRecord(msgspec.Struct, frozen=True):
    id: str
    home: str
    pid: int
    expires_at: float
    site_url: str = ""
    """Where its pages are, if that address outlasts the process."""
    only_tools: tuple[str, ...] | None = None
    """The tools whose tasks it runs; None for all."""


class Filter(msgspec.Struct, frozen=True, kw_only=True):
    lister: str | None = None
    tool: str | None = None
    state: State | None = None
    id_prefix: str | None = None


class Backlog(msgspec.Struct, frozen=True):
    """The tasks that are due and not running."""

    depth: int
    age_seconds: float


encode = msgspec.json.Encoder().encode
decode_task = msgspec.json.Decoder(Task).decode
decode_entry: Callable[[bytes], Entry] = msgspec.json.Decoder(Entry).decode
decode_worker = msgspec.json.Decoder(WorkerRecord).decode


class Store(ABC):
    """One server's tasks. Servers with different namespaces share a database without seeing each other.

    A write returns only once it is durable. Any method may raise `StoreUnavailable`, which means that nothing was
    stored, and `create` and `replace` also `WriteInDoubt`. `replace` keeps or frees a `unique_key`, and never sets one.
    """

    namespace: str
    location: str
    """Where the store is, fit for a log: no password."""
    folder: Path
    """A private folder on this machine, for worker locks and command logs."""
    spans_machines = False
    """Whether other machines may share the store. If so, `folder` is this namespace's alone."""
    on_change: Callable[[str | None], None] = staticmethod(lambda task_id: None)
    """Called when another process changed this task, or (None) may have changed any. It is only a hint."""

    @abstractmethod
    async def open(self) -> None:
        """Raises `StoreError` for a store that is corrupt, too new or unwritable, and leaves it as it is."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def now(self) -> float:
        """The store's time, which all servers on it share, in seconds since 1970."""

    @abstractmethod
    async def create(self, change: Change) -> Task | None:
        """Adds the task and its first entries, unless another holds its `unique_key`: that one is returned."""

    @abstractmethod
    async def replace(self, expected_version: int, change: Change) -> bool:
        """Writes the record, its due time, new entries and any payload at once, if the version still matches."""

    @abstractmethod
    async def get(self, task_id: str) -> Task | None: ...

    @abstractmethod
    async def get_with_payload(self, task_id: str) -> tuple[Task, bytes | None] | None: ...

    @abstractmethod
    async def journal(self, task_id: str, start: int = 0, stop: int | None = None) -> list[Entry]: ...

    @abstractmethod
    async def versions(self, task_ids: Collection[str]) -> dict[str, int]: ...

    @abstractmethod
    async def scheduled(self, home: str, tool: str, limit: int, since: float = URGENT) -> list[Task]:
        """Tasks with a due time from `since` on, past or future, earliest first."""

    @abstractmethod
    async def lane_head(self, lane: str) -> Task | None:
        """The live task that was stored first in this lane."""

    @abstractmethod
    async def with_unique_key(self, unique_key: str) -> Task | None: ...

    @abstractmethod
    async def with_join_key(self, join_key: str, limit: int) -> list[Task]:
        """Newest first."""

    @abstractmethod
    async def search(self, wanted: Filter, limit: int, before: str | None = None) -> list[Task]:
        """Newest first; with `before`, only tasks older than the one with that id. Quick among a million."""

    @abstractmethod
    async def overdue(self, due_before: float, limit: int) -> list[Task]:
        """Tasks of any tool and home that were due by then, for a dispatcher that may have lost their wake-ups."""

    @abstractmethod
    async def backlog(self) -> Backlog: ...

    @abstractmethod
    async def namespaces(self) -> list[str]:
        """Every server that has tasks or workers in this database."""

    @abstractmethod
    async def count_live(self, owner: str) -> int: ...

    @abstractmethod
    async def leaseholders(self) -> set[str]: ...

    @abstractmethod
    async def leased_to(self, worker: str) -> list[Task]: ...

    @abstractmethod
    async def purge(self, ended_before: float, limit: int) -> list[str]:
        """Removes ended tasks with their journals, and returns their ids."""

    @abstractmethod
    def beat(self, worker: WorkerRecord) -> None:
        """Adds or renews a worker. It blocks, on a thread of its own, so that a blocked event loop loses no lease."""

    @abstractmethod
    async def workers(self) -> list[WorkerRecord]: ...

    @abstractmethod
    async def forget_worker(self, worker: str) -> None: ...
