"""Connections to PostgreSQL. Each request is one statement and leaves nothing in the session, as a pooler needs."""

from typing import TYPE_CHECKING, Any

import asyncpg

from longcall.core.errors import ConfigurationError
from longcall.stores.remote.address import Address
from longcall.stores.remote.connections import Driver

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

_LOST_CONNECTION = ("08", "57P")  # SQLSTATE classes that may follow a commit


class PostgresDriver(Driver[Connection]):
    errors = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

    def __init__(self, address: Address) -> None:
        self.address = address
        self.is_direct = False
        """Whether a connection is known to be a session of its own, which can listen and keep prepared statements."""

    async def connect(self) -> Connection:
        options: dict[str, Any] = {"statement_cache_size": 0}
        if self.is_direct:  # a plan that is kept must still suit the table when that has grown
            options = {"server_settings": {"enable_seqscan": "off", "jit": "off"}}
        try:
            connection: Connection = await asyncpg.connect(self.address.for_driver, **options)
        except (ValueError, OverflowError, IndexError) as error:
            raise ConfigurationError(f"The store's URL is wrong: {self.address.without_password(str(error))}") from None
        return connection

    async def disconnect(self, connection: Connection) -> None:
        connection.terminate()

    def is_refusal(self, error: BaseException) -> bool:
        return isinstance(error, asyncpg.PostgresError) and not error.sqlstate.startswith(_LOST_CONNECTION)
