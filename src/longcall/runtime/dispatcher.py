"""What the runtime needs of a dispatcher."""

from abc import ABC, abstractmethod

from longcall.core.task import Task
from longcall.runtime.tool import TaskTool
from longcall.runtime.worker import Worker


class Dispatcher(ABC):
    """Decides when and where `Worker.take_up` is called. The store is the truth: a lost or doubled call is harmless."""

    @abstractmethod
    async def start(self, worker: Worker) -> None: ...

    @abstractmethod
    async def stop(self) -> None: ...

    @abstractmethod
    async def schedule(self, task: Task) -> None:
        """This process stored the task with a new `due_at`."""

    def starts_here(self, tool: TaskTool) -> bool:
        """Whether a new task may be claimed by this process in the write that creates it."""
        return False

    def changed_elsewhere(self) -> None:  # noqa: B027
        """Another process may have made tasks due."""
