"""Hands recorded results to concurrent branches in the order of the first run, for code that collects as they come."""

import asyncio

from longcall.core.journal import Slot
from longcall.runtime.history import History

IDLE_TURNS = 20


class ReplayOrder:
    def __init__(self, history: History) -> None:
        self._history = history
        self._waiting: dict[Slot, asyncio.Future[None]] = {}
        self._usher: asyncio.Task[None] | None = None

    async def turn(self, slot: Slot) -> None:
        """Returns when all steps that ended before this one have been replayed. A new step comes after them all."""
        steps = self._history.steps
        if slot == next(iter(steps), slot) or (slot not in steps and not self._waiting):
            return
        self._waiting[slot] = turn = asyncio.get_running_loop().create_future()
        if self._usher is None or self._usher.done():
            self._usher = asyncio.create_task(self._let_in())
        await turn

    async def _let_in(self) -> None:
        steps, idle_turns = self._history.steps, 0
        while self._waiting:
            slot = next(iter(steps), None)
            if slot not in self._waiting and idle_turns >= IDLE_TURNS:  # changed code may never ask for that one
                slot = next((each for each in steps if each in self._waiting), None)
                while slot and (skipped := next(iter(steps))) != slot:
                    steps.move_to_end(skipped)
            elif slot not in self._waiting and slot is not None:
                idle_turns += 1
                await asyncio.sleep(0)
                continue
            turn, idle_turns = self._waiting.pop(slot or next(iter(self._waiting))), 0
            if not turn.done():
                turn.set_result(None)
            await asyncio.sleep(0)
