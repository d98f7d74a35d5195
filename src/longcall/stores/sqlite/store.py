import asyncio
import json
import sqlite3
import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from longcall.core.errors import StoreUnavailable
from longcall.core.home import expanded
from longcall.core.journal import Entry
from longcall.core.lifecycle import Change
from longcall.core.task import URGENT, Task
from longcall.stores.base import Backlog, Filter, Store, WorkerRecord, decode_entry, decode_task, decode_worker, encode
from longcall.stores.sqlite.schema import connect, prepare
from longcall.stores.sqlite.writer import Writer, unavailable

WATCH_SECONDS = 0.04  # SQLite cannot signal another process, so each one looks
_CHANGING = "version, state, home, worker, due_at, ended_at, unique_key, join_key, record"


class SqliteStore(Store):
    def __init__(self, path: Path, namespace: str) -> None:
        self.path = expanded(path).resolve()
        self.namespace = namespace
        self.location = str(self.path)
        self.folder = self.path.with_name(f"{self.path.name}.files")

    async def open(self) -> None:
        await asyncio.to_thread(prepare, self.path, self.folder)
        self._reader = connect(self.path, busy_seconds=1)
        self._writer = Writer(connect(self.path, busy_seconds=0))
        self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        self._watcher.cancel()
        self._reader.close()
        await self._writer.close()

    def now(self) -> float:
        return time.time()

    async def create(self, change: Change) -> Task | None:
        task = change.task
        row = (self.namespace, task.id, task.tool, task.owner, task.lister, task.lane, *_changing(task), change.payload)
        entries = [encode(entry) for entry in change.entries]

        def insert(db: sqlite3.Connection) -> Task | None:
            if task.unique_key:
                holder = "SELECT record FROM tasks WHERE namespace = ? AND unique_key = ?"
                for (record,) in db.execute(holder, (self.namespace, task.unique_key)).fetchall():
                    return decode_task(record)
            added = db.execute(
                f"INSERT INTO tasks (namespace, id, tool, owner, lister, lane, {_CHANGING}, payload)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                row,
            )
            _append(db, added.lastrowid, task, entries)
            return None

        return await self._writer.submit(insert)

    async def replace(self, expected_version: int, change: Change) -> bool:
        task = change.task
        row = (*_changing(task), change.payload, task.id, expected_version, self.namespace)
        entries = [encode(entry) for entry in change.entries]

        def update(db: sqlite3.Connection) -> bool:
            updated = db.execute(
                f"UPDATE tasks SET ({_CHANGING}) = (?, ?, ?, ?, ?, ?, ?, ?, ?), payload = coalesce(?, payload)"
                " WHERE id = ? AND version = ? AND namespace = ?",
                row,
            ).rowcount
            if updated and entries:
                _append(db, db.execute("SELECT seq FROM tasks WHERE id = ?", (task.id,)).fetchone()[0], task, entries)
            return bool(updated)

        return await self._writer.submit(update)

    async def get(self, task_id: str) -> Task | None:
        return next(iter(self._tasks("id = ?", task_id)), None)

    async def get_with_payload(self, task_id: str) -> tuple[Task, bytes | None] | None:
        rows = self._read("SELECT record, payload FROM tasks WHERE namespace = ? AND id = ?", task_id)
        return (decode_task(rows[0][0]), rows[0][1]) if rows else None

    async def journal(self, task_id: str, start: int = 0, stop: int | None = None) -> list[Entry]:
        rows = self._read(
            "SELECT entry FROM journal WHERE task = (SELECT seq FROM tasks WHERE namespace = ? AND id = ?)"
            " AND position >= ? ORDER BY position LIMIT ?",
            *(task_id, start, -1 if stop is None else max(stop - start, 0)),
        )
        return [decode_entry(entry) for (entry,) in rows]

    async def versions(self, task_ids: Collection[str]) -> dict[str, int]:
        query = "SELECT id, version FROM tasks WHERE +namespace = ? AND id IN (SELECT value FROM json_each(?))"
        return dict(self._read(query, json.dumps(list(task_ids))))

    async def scheduled(self, home: str, tool: str, limit: int, since: float = URGENT) -> list[Task]:
        return self._tasks("home = ? AND tool = ? AND due_at >= ? ORDER BY due_at LIMIT ?", home, tool, since, limit)

    async def lane_head(self, lane: str) -> Task | None:
        return next(iter(self._tasks("lane = ? AND ended_at IS NULL ORDER BY seq LIMIT 1", lane)), None)

    async def with_unique_key(self, unique_key: str) -> Task | None:
        return next(iter(self._tasks("unique_key = ?", unique_key)), None)

    async def with_join_key(self, join_key: str, limit: int) -> list[Task]:
        return self._tasks("join_key = ? ORDER BY seq DESC LIMIT ?", join_key, limit)

    async def search(self, wanted: Filter, limit: int, before: str | None = None) -> list[Task]:
        conditions: dict[str, object] = {
            "lister = ?": wanted.lister,
            "tool = ?": wanted.tool,
            "state = ?": wanted.state,
            "id >= ?": wanted.id_prefix,
            "id < ?": f"{wanted.id_prefix}~" if wanted.id_prefix else None,
            "seq < (SELECT seq FROM tasks WHERE id = ?)": before,
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        rows = self._read(
            f"SELECT record FROM tasks {_narrowest_index(wanted)} WHERE {' AND '.join(['namespace = ?', *given])}"
            " ORDER BY seq DESC LIMIT ?",
            *(*given.values(), limit),
        )
        return [decode_task(record) for (record,) in rows]

    async def overdue(self, due_before: float, limit: int) -> list[Task]:
        query = (
            "SELECT record FROM tasks INDEXED BY tasks_due WHERE namespace = ? AND due_at <= ? ORDER BY due_at LIMIT ?"
        )
        return [decode_task(record) for (record,) in self._read(query, due_before, limit)]

    async def backlog(self) -> Backlog:
        query = (
            "SELECT count(*), min(nullif(due_at, 0)) FROM tasks INDEXED BY tasks_due"
            " WHERE namespace = ? AND due_at <= ?"
        )
        ((depth, oldest),) = self._read(query, now := self.now())
        return Backlog(depth, now - (oldest or now))

    async def namespaces(self) -> list[str]:
        query = (  # hops from name to name, where DISTINCT would walk a whole index
            "WITH RECURSIVE names(name) AS (SELECT min(namespace) FROM tasks UNION ALL"
            " SELECT (SELECT min(namespace) FROM tasks WHERE namespace > name) FROM names WHERE name IS NOT NULL)"
            " SELECT name FROM names WHERE name IS NOT NULL AND ?1 IS NOT NULL UNION SELECT namespace FROM workers"
        )
        return sorted(name for (name,) in self._read(query))

    async def count_live(self, owner: str) -> int:
        query = "SELECT count(*) FROM tasks WHERE namespace = ? AND owner = ? AND ended_at IS NULL"
        return int(self._read(query, owner)[0][0])

    async def leaseholders(self) -> set[str]:
        rows = self._read("SELECT DISTINCT worker FROM tasks WHERE namespace = ? AND worker IS NOT NULL")
        return {worker for (worker,) in rows}

    async def leased_to(self, worker: str) -> list[Task]:
        return self._tasks("worker = ?", worker)

    async def purge(self, ended_before: float, limit: int) -> list[str]:
        expired = "SELECT seq, id FROM tasks WHERE namespace = ? AND ended_at < ? ORDER BY ended_at LIMIT ?"

        def delete(db: sqlite3.Connection) -> list[str]:
            rows = db.execute(expired, (self.namespace, ended_before, limit)).fetchall()
            db.executemany("DELETE FROM journal WHERE task = ?", [row[:1] for row in rows])
            db.executemany("DELETE FROM tasks WHERE seq = ?", [row[:1] for row in rows])
            return [task_id for _, task_id in rows]

        return await self._writer.submit(delete) if self._read(expired, ended_before, 1) else []

    def beat(self, worker: WorkerRecord) -> None:
        try:
            with closing(connect(self.path, busy_seconds=5)) as db:
                db.execute("REPLACE INTO workers VALUES (?, ?, ?)", (self.namespace, worker.id, encode(worker)))
        except sqlite3.Error as error:
            raise unavailable(error) from error

    async def workers(self) -> list[WorkerRecord]:
        return [decode_worker(record) for (record,) in self._read("SELECT record FROM workers WHERE namespace = ?")]

    async def forget_worker(self, worker: str) -> None:
        await self._writer.submit(lambda db: db.execute("DELETE FROM workers WHERE id = ?", (worker,)).rowcount)

    def _tasks(self, condition: str, *values: object) -> list[Task]:
        rows = self._read(f"SELECT record FROM tasks WHERE namespace = ? AND {condition}", *values)
        return [decode_task(record) for (record,) in rows]

    def _read(self, query: str, *values: object) -> list[Any]:
        # The writing connection's page cache is warm; the other one's is emptied by every commit.
        connection = self._writer.idle_connection or self._reader
        try:
            return connection.execute(query, (self.namespace, *values)).fetchall()
        except sqlite3.Error as error:
            raise unavailable(error) from error

    async def _watch(self) -> None:
        seen = None
        while True:
            with suppress(sqlite3.Error, StoreUnavailable):
                idle = self._writer.idle_connection
                version = _data_version(idle) if idle else await self._writer.submit(_data_version)
                if version != seen:
                    seen = version
                    self.on_change(None)
            await asyncio.sleep(WATCH_SECONDS)


def _narrowest_index(wanted: Filter) -> str:
    """SQLite has no statistics to choose by. Nearly all tasks are completed, so any other state is the best guess."""
    if wanted.id_prefix and len(wanted.id_prefix) > 1:
        return "INDEXED BY sqlite_autoindex_tasks_1"
    if wanted.state not in (None, "completed"):
        return "INDEXED BY tasks_state"
    if wanted.lister is not None:
        return "INDEXED BY tasks_lister"
    if wanted.tool is not None:
        return "INDEXED BY tasks_tool"
    return "INDEXED BY tasks_state" if wanted.state else "NOT INDEXED"


def _data_version(db: sqlite3.Connection) -> int:
    """A number that only other connections' commits move."""
    return int(db.execute("PRAGMA data_version").fetchone()[0])


def _changing(task: Task) -> tuple[object, ...]:
    return (
        task.version,
        task.state,
        task.home,
        task.worker,
        task.due_at,
        task.ended_at,
        task.unique_key,
        task.join_key,
        encode(task),
    )


def _append(db: sqlite3.Connection, seq: int | None, task: Task, entries: list[bytes]) -> None:
    for position, entry in enumerate(entries, task.entries - len(entries)):
        db.execute("INSERT INTO journal VALUES (?, ?, ?)", (seq, position, entry))
