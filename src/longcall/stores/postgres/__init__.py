"""Tasks in PostgreSQL, shared by any number of machines."""

from longcall.stores.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
