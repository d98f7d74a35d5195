"""Ways to break the server on purpose, to show that the checker notices."""

import sqlite3
import time

from longcall.core import lifecycle
from longcall.stores.sqlite.writer import Writer


def break_fencing() -> None:
    """A runner's writes are taken whoever holds the lease."""
    lifecycle.holds_lease = lambda task, lease: True


class _LateCommits:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._committed_at = connection, time.monotonic()

    def __getattr__(self, name: str):
        return getattr(self._connection, name)

    def execute(self, statement: str, *values):
        if statement.startswith("BEGIN") and self._connection.in_transaction:
            return None
        if statement == "COMMIT":
            if time.monotonic() - self._committed_at < 1:
                return None
            self._committed_at = time.monotonic()
        return self._connection.execute(statement, *values)


def break_commit() -> None:
    """SQLite's writes are acknowledged at once and committed once a second. Only a kill can tell."""
    begin = Writer.__init__
    Writer.__init__ = lambda writer, connection: begin(writer, _LateCommits(connection))


BREAKAGES = {"fencing": break_fencing, "commit": break_commit}
