"""What the runtime needs of a dispatcher."""

# ruff: noqa: B027 - most hooks are optional

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from longcall.core.task import Task
from longcall.runtime.tool import TaskTool
from longcall.runtime.worker import Worker

DELIVERY_PATH = "/longcall/deliveries"


class Receipt(NamedTuple):
    status: int
    headers: dict[str, str]


class Dispatcher(ABC):
    """Decides when and where `Worker.take_up` is called. The store is the truth: a lost or doubled call is harmless."""

    on_demand = False
    """Whether the process may be frozen or gone as soon as it has responded."""

    async def check(self) -> None:
        """Raises `ConfigurationError` if `start` would fail."""

    @abstractmethod
    async def start(self, worker: Worker) -> None: ...

    async def stop(self) -> None:
        """Begins no more slices. Those that run are drained next."""

    async def close(self) -> None:
        """Nothing will be scheduled any more."""

    @abstractmethod
    async def schedule(self, task: Task) -> None:
        """This process gave the task a new `due_at`, or ended it while nothing ran it."""

    def starts_here(self, tool: TaskTool, owner: str) -> bool:
        """Whether a new task may be claimed by this process in the write that creates it."""
        return False

    def changed_elsewhere(self) -> None:
        """Another process may have made tasks due."""

    async def polled(self, task: Task) -> None:
        """Its owner asked about a live task that does not run here."""

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Receipt:
        """Handles a POST to `DELIVERY_PATH`."""
        return Receipt(404, {})
