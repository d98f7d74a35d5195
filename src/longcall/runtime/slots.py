"""How many tasks run at once in this process."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable

from longcall.runtime.tool import TaskTool


class Slots:
    def __init__(self, total: int) -> None:
        self.on_free: Callable[[], None] = lambda: None
        self._free = total
        self._taken: Counter[str] = Counter()
        self._resuming: dict[str, deque[tuple[TaskTool, Callable[[], bool]]]] = {}

    @property
    def free_in_all(self) -> int:
        return self._free

    def free(self, tool: TaskTool) -> int:
        own = self._free if tool.concurrency is None else tool.concurrency - self._taken[tool.name]
        return max(0, min(self._free, own))

    def take(self, tool: TaskTool) -> None:
        self._free -= 1
        self._taken[tool.name] += 1

    def give_back(self, tool: TaskTool) -> None:
        self._free += 1
        self._taken[tool.name] -= 1
        for queue in self._resuming.values():  # work that has begun goes before work that has not
            while queue and self.free(queue[0][0]):
                waiting_tool, grant = queue.popleft()
                if grant():
                    self.take(waiting_tool)
        self.on_free()

    async def wait_for(self, tool: TaskTool, wanted: Callable[[], bool]) -> None:
        """Queues for a slot. When one is free, it is taken if `wanted` says that it is still needed."""
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def grant() -> bool:
            if turn.cancelled():
                return False
            turn.set_result(None)
            return wanted()

        self._resuming.setdefault(tool.name, deque()).append((tool, grant))
        await turn
