"""A few connections to a database, with every wait bounded and every failure named `StoreUnavailable`.

The drivers' own pools do not say whether a failed request was sent, and wait on a dead server to give one back.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from longcall.core.errors import StoreUnavailable, WriteInDoubt
from longcall.stores.remote.address import Address

C = TypeVar("C")
T = TypeVar("T")
MOST_CONNECTIONS = 5


class Driver(ABC, Generic[C]):
    address: Address
    errors: tuple[type[Exception], ...]
    """What it raises when the database or the network fails."""

    @abstractmethod
    async def connect(self) -> C: ...

    @abstractmethod
    async def disconnect(self, connection: C) -> None:
        """Never waits for the database."""

    @abstractmethod
    def is_refusal(self, error: BaseException) -> bool:
        """Whether this is the database's own answer, so that the request surely had no effect."""


class Connections(Generic[C]):
    """For one event loop."""

    def __init__(self, driver: Driver[C]) -> None:
        self._driver = driver
        self._idle: list[C] = []
        self._turns = asyncio.Semaphore(MOST_CONNECTIONS)
        self._closed = False

    async def run(self, request: Callable[[C], Awaitable[T]], *, is_write: bool = False) -> T:
        """The request must be safe to repeat: a connection that was kept may have died, so a new one is tried too."""
        driver, may_have_arrived = self._driver, False
        while True:
            connection, was_kept = None, False
            try:
                async with asyncio.timeout(driver.address.timeout_seconds), self._turns:
                    was_kept = bool(self._idle) and not may_have_arrived
                    connection = self._idle.pop() if was_kept else await driver.connect()
                    reply = await request(connection)
                    if not self._closed:
                        self._idle.append(connection)
                        connection = None
                    return reply
            except driver.errors as error:
                if connection is not None and not driver.is_refusal(error):
                    may_have_arrived = True
                    await self._drop_idle()
                    if was_kept:
                        continue
                kind = WriteInDoubt if is_write and may_have_arrived else StoreUnavailable
                raise kind(f"The task store is unavailable ({self._cause(error)}). Try again.") from error
            finally:
                if connection is not None:
                    await driver.disconnect(connection)

    async def close(self) -> None:
        self._closed = True
        await self._drop_idle()

    async def _drop_idle(self) -> None:
        while self._idle:
            await self._driver.disconnect(self._idle.pop())

    def _cause(self, error: BaseException) -> str:
        """Clients see this, so it names no host."""
        address = self._driver.address
        if self._driver.is_refusal(error):
            return address.without_password(str(error)).partition("\n")[0].rstrip(".")
        return f"no answer in {address.timeout_seconds:g} s" if isinstance(error, TimeoutError) else "no connection"
