"""Keeps one owner's flood from starving the others.

The store's queue is first come, first served. Beside it, a process remembers the first few queued tasks of each owner,
and starts those in turns.
"""

from collections.abc import Callable

from longcall.core.task import Task

REMEMBERED_FOR_EACH_OWNER = 50


class FairQueue:
    def __init__(self) -> None:
        self.is_next = True
        self._by_owner: dict[str, dict[str, Task]] = {}

    def add(self, task: Task) -> None:
        if len(queue := self._by_owner.setdefault(task.owner, {})) < REMEMBERED_FOR_EACH_OWNER:
            queue[task.id] = task

    def discard(self, task: Task) -> None:
        if (queue := self._by_owner.get(task.owner)) and queue.pop(task.id, None) and not queue:
            del self._by_owner[task.owner]

    def take(self, may_start: Callable[[str], bool]) -> Task | None:
        """The next task of the owner whose turn it is. That owner then goes to the back."""
        if (owner := next(filter(may_start, self._by_owner), None)) is None:
            return None
        self.is_next = False
        task = (queue := self._by_owner.pop(owner)).pop(next(iter(queue)))
        if queue:
            self._by_owner[owner] = queue
        return task
