"""Lets only a few requests begin in each turn of the event loop.

A write, a step or a task's end takes several turns. Were each turn to serve a thousand polls, they would take seconds.
"""

import asyncio
from collections import deque

EACH_TURN = 16


class Turnstile:
    def __init__(self) -> None:
        self._passed = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self) -> None:
        if self._passed < EACH_TURN:
            self._count()
        else:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn

    def _count(self) -> None:
        if not self._passed:
            asyncio.get_running_loop().call_soon(self._next_turn)
        self._passed += 1

    def _next_turn(self) -> None:
        self._passed = 0
        while self._waiting and self._passed < EACH_TURN:
            if not (turn := self._waiting.popleft()).cancelled():
                turn.set_result(None)
                self._count()
