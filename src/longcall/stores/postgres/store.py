import asyncio
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from longcall.core.digest import digest
from longcall.core.journal import Entry
from longcall.core.task import URGENT, Task
from longcall.stores.base import Backlog, Filter, WorkerRecord, decode_entry, decode_task, decode_worker, encode
from longcall.stores.postgres.driver import Connection, PostgresDriver
from longcall.stores.postgres.schema import MIGRATIONS, migrate
from longcall.stores.remote.address import Address
from longcall.stores.remote.store import KEEP_ALIVE_SECONDS, RemoteStore, Row, Wanted, Write, indexable

_BY_ID = "namespace || '' = $1 AND id"  # leaves the planner only the primary key
_STATE = re.compile(r"[a-z]+")


class PostgresStore(RemoteStore[Connection]):
    _driver: PostgresDriver

    def __init__(self, url: str, namespace: str) -> None:
        super().__init__(PostgresDriver(Address(url)), namespace)
        self._space = indexable(namespace)
        self._channel = f"longcall_{digest(namespace)}"

    async def journal(self, task_id: str, start: int = 0, stop: int | None = None) -> list[Entry]:
        rows = await self._rows(
            f"SELECT entry FROM longcall.journal WHERE task = (SELECT seq FROM longcall.tasks WHERE {_BY_ID} = $2)"
            " AND position >= $3 ORDER BY position LIMIT $4",
            *(indexable(task_id), start, None if stop is None else max(stop - start, 0)),
        )
        return [decode_entry(entry) for (entry,) in rows]

    async def versions(self, task_ids: Collection[str]) -> dict[str, int]:
        query = f"SELECT id, version FROM longcall.tasks WHERE {_BY_ID} = ANY($2::text[])"
        return dict(map(tuple, await self._rows(query, list(map(indexable, task_ids)))))

    async def scheduled(self, home: str, tool: str, limit: int, since: float = URGENT) -> list[Task]:
        # As a subquery, the bound cannot lead the planner to tasks_overdue, which holds every tool's tasks.
        condition = "home = $2 AND tool = $3 AND due_at >= (SELECT $4::float8) ORDER BY due_at LIMIT $5"
        return await self._tasks(condition, indexable(home), indexable(tool), since, limit)

    async def lane_head(self, lane: str) -> Task | None:
        heads = await self._tasks("lane = $2 AND ended_at IS NULL ORDER BY seq LIMIT 1", indexable(lane))
        return next(iter(heads), None)

    async def with_unique_key(self, unique_key: str) -> Task | None:
        return next(iter(await self._tasks("unique_key = $2", indexable(unique_key))), None)

    async def with_join_key(self, join_key: str, limit: int) -> list[Task]:
        return await self._tasks("join_key = $2 ORDER BY seq DESC LIMIT $3", indexable(join_key), limit)

    async def search(self, wanted: Filter, limit: int, before: str | None = None) -> list[Task]:
        prefix = wanted.id_prefix or None
        conditions = {
            "lister = ?": wanted.lister,
            "tool = ?": wanted.tool,
            "id >= ?": prefix,
            "id < (? || '~')": prefix,
            f"seq < (SELECT seq FROM longcall.tasks WHERE {_BY_ID} = ?)": before,
        }
        given = {condition: indexable(value) for condition, value in conditions.items() if value is not None}
        tests = [condition.replace("?", f"${number}") for number, condition in enumerate(given, 3)]
        if wanted.state is not None:  # in the text, where the planner can match it with an index's own condition
            tests.append(f"state = '{wanted.state}'" if _STATE.fullmatch(wanted.state) else "false")
        if prefix and len(prefix) > 1:  # so few that sorting them is quickest
            return await self._tasks(f"{' AND '.join(tests)} ORDER BY seq + 0 DESC LIMIT $2", limit, *given.values())
        return await self._tasks(
            f"{' AND '.join(['seq > 0', *tests])} ORDER BY seq DESC LIMIT $2", limit, *given.values()
        )

    async def overdue(self, due_before: float, limit: int) -> list[Task]:
        return await self._tasks("due_at >= 0 AND due_at <= $2 ORDER BY due_at LIMIT $3", due_before, limit)

    async def backlog(self) -> Backlog:
        ((depth, oldest),) = await self._rows(
            "SELECT count(*), min(nullif(due_at, 0)) FROM longcall.tasks"
            " WHERE namespace = $1 AND due_at >= 0 AND due_at <= $2",
            now := self.now(),
        )
        return Backlog(depth, now - (oldest or now))

    async def namespaces(self) -> list[str]:
        query = (
            "SELECT name FROM longcall.servers AS server WHERE EXISTS"
            " (SELECT FROM longcall.workers WHERE namespace = server.namespace) OR 0 <"
            " (SELECT max(seq) FROM longcall.tasks WHERE namespace = server.namespace AND seq > 0)"
        )
        return sorted(name.decode() for (name,) in await self._connections.run(lambda db: db.fetch(query)))

    async def count_live(self, owner: str) -> int:
        query = "SELECT count(*) FROM longcall.tasks WHERE namespace = $1 AND owner = $2 AND ended_at IS NULL"
        return int((await self._rows(query, indexable(owner)))[0][0])

    async def leaseholders(self) -> set[str]:
        query = "SELECT DISTINCT worker FROM longcall.tasks WHERE namespace = $1 AND worker IS NOT NULL"
        return {worker for (worker,) in await self._rows(query)}

    async def leased_to(self, worker: str) -> list[Task]:
        return await self._tasks("worker = $2", worker)

    async def purge(self, ended_before: float, limit: int) -> list[str]:
        rows = await self._rows(
            """WITH expired AS (
                SELECT id FROM longcall.tasks WHERE namespace = $1 AND ended_at < $2
                ORDER BY ended_at LIMIT $3 FOR UPDATE SKIP LOCKED
            ), removed AS (
                DELETE FROM longcall.tasks WHERE id = ANY(ARRAY(TABLE expired)) RETURNING seq, id, ended_at
            ), journals AS (
                DELETE FROM longcall.journal WHERE task = ANY(ARRAY(SELECT seq FROM removed))
            ) SELECT id FROM removed ORDER BY ended_at""",
            *(ended_before, limit),
        )
        return [task_id for (task_id,) in rows]

    async def workers(self) -> list[WorkerRecord]:
        rows = await self._rows("SELECT record FROM longcall.workers WHERE namespace = $1")
        return [decode_worker(record) for (record,) in rows]

    async def forget_worker(self, worker: str) -> None:
        await self._rows("DELETE FROM longcall.workers WHERE namespace = $1 AND id = $2", worker)

    async def _prepare(self, connection: Connection) -> None:
        query = "SELECT pg_backend_pid(), current_setting('transaction_isolation')"
        ((backend, isolation),) = await connection.fetch(query)
        if isolation != "read committed":
            raise self._refusal(
                f"has default_transaction_isolation set to {isolation}, under which servers would undo each other's "
                "writes. Run: ALTER ROLE CURRENT_USER SET default_transaction_isolation = 'read committed'"
            )
        self._check_format(await migrate(connection), len(MIGRATIONS))
        register = "INSERT INTO longcall.servers VALUES ($1, $2) ON CONFLICT DO NOTHING"
        await connection.execute(register, self._space, self.namespace.encode())
        self._driver.is_direct = backend == connection.get_server_pid()  # a pooler greets with a number of its own

    async def _write(self, connection: Connection, writes: list[Write]) -> Sequence[bool]:
        data = bytearray()
        described = encode([_describe(write, data) for write in writes]).decode()
        query = "SELECT longcall.write($1, $2, $3, $4, $5, $6)"
        values = (self._space, self._writer, self._voice, self._channel, described, data)
        return [outcome == "1" for outcome in await connection.fetchval(query, *values)]

    async def _fetch(self, connection: Connection, wanted: list[Wanted]) -> Sequence[Row]:
        rows = await connection.fetch(
            "SELECT id, record, CASE WHEN id = ANY($3::text[]) THEN payload END FROM longcall.tasks"
            f" WHERE {_BY_ID} = ANY($2::text[])",
            *(self._space, [each.task_id for each in wanted], [each.task_id for each in wanted if each.with_payload]),
        )
        found = {task_id: (record, payload) for task_id, record, payload in rows}
        return [found.get(each.task_id, (None, None)) for each in wanted]

    async def _pulse(self, connection: Connection) -> tuple[float, int]:
        ((now, others_latest),) = await connection.fetch(
            "SELECT date_part('epoch', clock_timestamp()), (SELECT CASE WHEN voice = $2 THEN others_latest"
            " ELSE batches END FROM longcall.servers WHERE namespace = $1)",
            *(self._space, self._voice),
        )
        return now, others_latest

    async def _listen(self, connection: Connection) -> None:
        if not self._driver.is_direct:  # the pooler would hand the session, still listening, to others
            return
        lost, patience = asyncio.Event(), self._driver.address.timeout_seconds
        connection.add_termination_listener(lambda _: lost.set())
        async with asyncio.timeout(patience):
            await connection.add_listener(self._channel, lambda _, __, ___, text: self._hear(str(text)))
        self._listening = True
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(lost.wait(), KEEP_ALIVE_SECONDS)
            await connection.execute("SELECT 1", timeout=patience)

    async def _beat(self, connection: Connection, worker: WorkerRecord) -> None:
        await connection.execute(
            "INSERT INTO longcall.workers VALUES ($1, $2, $3)"
            " ON CONFLICT (namespace, id) DO UPDATE SET record = excluded.record",
            *(self._space, worker.id, encode(worker)),
        )

    async def _tasks(self, condition: str, *values: object) -> list[Task]:
        rows = await self._rows(f"SELECT record FROM longcall.tasks WHERE namespace = $1 AND {condition}", *values)
        return [decode_task(record) for (record,) in rows]

    async def _rows(self, query: str, *values: object) -> list[Any]:
        return await self._connections.run(lambda connection: connection.fetch(query, self._space, *values))


def _describe(write: Write, data: bytearray) -> dict[str, object]:
    """The write as `longcall.write` takes it. Its bytes are added to `data`."""
    task, pieces = write.task, []
    for piece in (write.record, write.payload or b"", *write.entries):
        pieces.append((len(data) + 1, len(piece)))
        data += piece
    names = {
        "tool": task.tool,
        "owner": task.owner,
        "lister": task.lister,
        "lane": task.lane,
        "home": task.home,
        "unique_key": task.unique_key,
        "join_key": task.join_key,
    }
    return {
        **{column: indexable(name) for column, name in names.items() if name is not None},
        "id": task.id,
        "expected": write.expected_version,
        "version": task.version,
        "receipt": write.receipt,
        "due_at": task.due_at,
        "ended_at": task.ended_at,
        "state": task.state,
        "worker": task.worker,
        "pieces": pieces,
        "has_payload": write.payload is not None,
        "first_entry": task.entries - len(write.entries),
    }
