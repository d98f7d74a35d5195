"""The default store: one SQLite file, shared by any number of processes on one machine."""

from longcall.stores.sqlite.store import SqliteStore

__all__ = ["SqliteStore"]
