"""Connections to Redis."""

import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection

from longcall.core.errors import ConfigurationError
from longcall.stores.remote.address import Address
from longcall.stores.remote.connections import Driver

Connection = AbstractConnection
Word = bytes | str | int


class RedisDriver(Driver[Connection]):
    errors = (OSError, exceptions.RedisError)

    def __init__(self, address: Address) -> None:
        self.address = address
        self.database = address.options.get("db") or address.path or "0"
        if not self.database.isdecimal():  # redis-py would quietly take database 0
            raise ConfigurationError("In a Redis URL, only the database's number may follow the host, as in /0.")
        try:
            # Every wait is bounded by `Connections`, where one timer costs less than redis-py's two for each command.
            unbounded = {"socket_timeout": None, "socket_connect_timeout": None}
            factory = ConnectionPool.from_url(address.for_driver, protocol=2, **unbounded)
            self._new_connection = factory.make_connection
            self._new_connection()  # type: ignore[no-untyped-call]
        except (TypeError, ValueError, exceptions.RedisError) as error:
            problem = address.without_password(str(error)).rpartition("() got ")[2]
            raise ConfigurationError(f"The store's URL is wrong: {problem}") from None

    async def connect(self) -> Connection:
        connection: Connection = self._new_connection()  # type: ignore[no-untyped-call]
        try:
            await connection.connect()  # type: ignore[no-untyped-call]
        except BaseException:
            await self.disconnect(connection)
            raise
        return connection

    async def disconnect(self, connection: Connection) -> None:
        await connection.disconnect(nowait=True)

    def is_refusal(self, error: BaseException) -> bool:
        answers = (exceptions.ResponseError, exceptions.BusyLoadingError, exceptions.AuthenticationError)
        return isinstance(error, answers)


async def call(connection: Connection, *words: Word) -> Any:
    await connection.send_command(*words)
    return await connection.read_response()


class Script:
    """A Lua file beside this one. It may touch only the keys that it is given."""

    def __init__(self, name: str) -> None:
        self._source = files(__package__).joinpath(f"{name}.lua").read_bytes()
        self._sha = hashlib.sha1(self._source, usedforsecurity=False).hexdigest()

    async def __call__(self, connection: Connection, keys: Sequence[Word], values: Sequence[Word] = ()) -> Any:
        try:
            return await call(connection, b"EVALSHA", self._sha, len(keys), *keys, *values)
        except exceptions.NoScriptError:
            return await call(connection, b"EVAL", self._source, len(keys), *keys, *values)
