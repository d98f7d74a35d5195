import asyncio
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from redis.exceptions import ResponseError

from longcall.core.errors import ConfigurationError
from longcall.core.journal import Entry
from longcall.core.task import URGENT, Task
from longcall.stores.base import Backlog, Filter, WorkerRecord, decode_entry, decode_task, decode_worker, encode
from longcall.stores.redis.driver import Connection, RedisDriver, Script, Word, call
from longcall.stores.redis.durability import unsafe_settings
from longcall.stores.redis.index import END, INDEXED_ID_CHARS, TAIL_CHARS, heading, headings, id_in, sortable, time_in
from longcall.stores.remote.address import Address
from longcall.stores.remote.store import KEEP_ALIVE_SECONDS, RemoteStore, Row, Wanted, Write, indexable

FORMAT = 1
FORMAT_KEY = "longcall:format"
NAMESPACES_KEY = "longcall:namespaces"
OPT_OUT = "accept_data_loss"
PAGE = 1000
MOST_SORTED = 10_000

_WRITE, _FETCH, _PURGE, _LEASEHOLDERS = map(Script, ["write", "fetch", "purge", "leaseholders"])


class RedisStore(RemoteStore[Connection]):
    def __init__(self, url: str, namespace: str) -> None:
        address = Address(url)
        if (opt_out := address.options.pop(OPT_OUT, "false").lower()) not in ("true", "false"):
            raise ConfigurationError(f"{OPT_OUT} in the store's URL must be true or false, not {opt_out!r}.")
        self._accepts_loss = opt_out == "true"
        super().__init__(driver := RedisDriver(address), namespace)
        self._prefix = prefix = _prefix_of(namespace)
        self._index, self._counters, self._workers = f"{prefix}index", f"{prefix}counters", f"{prefix}workers"
        self._channel = f"{prefix}changes:{driver.database}"  # channels span a server's databases

    async def journal(self, task_id: str, start: int = 0, stop: int | None = None) -> list[Entry]:
        if stop is not None and stop <= start:
            return []
        entries = await self._call("LRANGE", self._keys(indexable(task_id))[1], start, (stop or 0) - 1)
        return list(map(decode_entry, entries))

    async def versions(self, task_ids: Collection[str]) -> dict[str, int]:
        return {task_id: int(version) for task_id, version in (await self._field("version", list(task_ids))).items()}

    async def scheduled(self, home: str, tool: str, limit: int, since: float = URGENT) -> list[Task]:
        return await self._listed(heading("queue", home, tool), limit, since=sortable(since))

    async def lane_head(self, lane: str) -> Task | None:
        return next(iter(await self._listed(heading("lane", lane), 1)), None)

    async def with_unique_key(self, unique_key: str) -> Task | None:
        return next(iter(await self._listed(heading("unique", unique_key), 1)), None)

    async def with_join_key(self, join_key: str, limit: int) -> list[Task]:
        return await self._listed(heading("join", join_key), limit, newest_first=True)

    async def search(self, wanted: Filter, limit: int, before: str | None = None) -> list[Task]:
        below = END
        if before is not None and not (below := (await self._field("seq", [before])).get(before, b"")):
            return []
        prefix = wanted.id_prefix or ""
        lists = [_by_tool_and_state(wanted), *([] if wanted.lister is None else [heading("lister", wanted.lister)])]

        def fits(task: Task) -> bool:
            own = headings(task)
            return task.id.startswith(prefix) and all(each in own for each in lists)

        by_id = b"id\t" + indexable(prefix[:INDEXED_ID_CHARS]).encode()
        if prefix and await self._count(by_id) <= MOST_SORTED:
            members = await self._call("ZRANGEBYLEX", self._index, b"[" + by_id, b"(" + by_id + END)
            tails = sorted((tail for member in members if (tail := member[-TAIL_CHARS:]) < below), reverse=True)
            found: list[Task] = []
            while tails and len(found) < limit:
                page, tails = tails[: limit + 100], tails[limit + 100 :]
                found += filter(fits, (await self._load(page)).values())
            return found[:limit]
        shortest = lists[0] if len(lists) == 1 else min([(await self._count(each), each) for each in lists])[1]
        return await self._listed(shortest, limit, below=below, newest_first=True, id_prefix=prefix, fits=fits)

    async def overdue(self, due_before: float, limit: int) -> list[Task]:
        return await self._listed(heading("due"), limit, below=sortable(due_before) + END)

    async def backlog(self) -> Backlog:
        due, now = heading("due"), self.now()
        depth = await self._count(due, below=sortable(now) + END)
        not_urgent, not_future = b"(" + due + sortable(0) + END, b"(" + due + sortable(now) + END
        oldest = await self._call("ZRANGEBYLEX", self._index, not_urgent, not_future, "LIMIT", 0, 1)
        return Backlog(depth, now - time_in(oldest[0]) if oldest else 0)

    async def namespaces(self) -> list[str]:
        names = sorted(name.decode() for name in await self._call("SMEMBERS", NAMESPACES_KEY))
        prefixes = {name: _prefix_of(name) for name in names}
        return [name for name, at in prefixes.items() if await self._call("EXISTS", f"{at}index", f"{at}workers")]

    async def count_live(self, owner: str) -> int:
        return await self._count(heading("live", owner))

    async def leaseholders(self) -> set[str]:
        return {worker.decode() for worker in await self._connections.run(partial(_LEASEHOLDERS, keys=[self._index]))}

    async def leased_to(self, worker: str) -> list[Task]:
        return await self._listed(heading("worker", worker), 2**63)

    async def purge(self, ended_before: float, limit: int) -> list[str]:
        ended = heading("ended")
        bounds = (b"[" + ended, b"(" + ended + sortable(ended_before))
        if not (ids := list(map(id_in, await self._call("ZRANGEBYLEX", self._index, *bounds, "LIMIT", 0, limit)))):
            return []
        keys = [self._index, *(key for task_id in ids for key in self._keys(task_id))]
        return [task_id.decode() for task_id in await self._connections.run(partial(_PURGE, keys=keys, values=ids))]

    async def workers(self) -> list[WorkerRecord]:
        return list(map(decode_worker, await self._call("HVALS", self._workers)))

    async def forget_worker(self, worker: str) -> None:
        await self._call("HDEL", self._workers, worker)

    async def _prepare(self, connection: Connection) -> None:
        if not self._accepts_loss and (problems := await unsafe_settings(connection)):
            raise self._refusal(
                f"could lose tasks that it has acknowledged: {'; '.join(problems)}. "
                f"Change that, or add ?{OPT_OUT}=true to its URL."
            )
        if (found := await call(connection, "GET", FORMAT_KEY)) is None:
            await call(connection, "SET", FORMAT_KEY, FORMAT, "NX")
            found = await call(connection, "GET", FORMAT_KEY)
        if not found.isdigit():
            raise self._refusal(f"has another program's key {FORMAT_KEY}. It was left as it is.")
        self._check_format(int(found), FORMAT)
        if not await call(connection, "SISMEMBER", NAMESPACES_KEY, self.namespace):  # a full Redis refuses any SADD
            await call(connection, "SADD", NAMESPACES_KEY, self.namespace)
        await call(connection, "HDEL", self._workers, "")  # proves that it is no read-only replica

    async def _write(self, connection: Connection, writes: list[Write]) -> Sequence[bool]:
        keys: list[Word] = [self._counters, self._index]
        values: list[Word] = [f"by:{self._writer}", self._voice, self._channel]
        for task, expected_version, receipt, record, entries, payload in writes:
            keys += self._keys(task.id)
            numbers = f"{task.id} {expected_version} {task.version} {receipt} {payload is not None:d} {len(entries)}"
            unique = b"" if task.unique_key is None else heading("unique", task.unique_key)
            values += (numbers, unique, b"\n".join(headings(task)), record, payload or b"", *entries)
        return list(map(bool, await _WRITE(connection, keys, values)))

    async def _fetch(self, connection: Connection, wanted: list[Wanted]) -> Sequence[Row]:
        keys = [self._keys(each.task_id)[0] for each in wanted]
        payloads = "".join("01"[each.with_payload] for each in wanted)
        rows: list[Row] = await _FETCH(connection, keys, ["record", payloads])
        return rows

    async def _pulse(self, connection: Connection) -> tuple[float, int]:
        voice, batches, others = await call(connection, "HMGET", self._counters, "voice", "batches", "others_latest")
        seconds, microseconds = await call(connection, "TIME")
        return int(seconds) + int(microseconds) / 1e6, int(others if voice == self._voice.encode() else batches or 0)

    async def _listen(self, connection: Connection) -> None:
        patience = self._driver.address.timeout_seconds
        try:
            await asyncio.wait_for(call(connection, "SUBSCRIBE", self._channel), patience)
        except ResponseError:
            return
        self._listening = True
        while True:
            if (message := await connection.read_response(timeout=KEEP_ALIVE_SECONDS)) is None:
                message = await asyncio.wait_for(call(connection, "PING"), patience)
            if message[0] == b"message":
                self._hear(message[2].decode())

    async def _beat(self, connection: Connection, worker: WorkerRecord) -> None:
        await call(connection, "HSET", self._workers, worker.id, encode(worker))

    def _keys(self, task_id: str) -> tuple[str, str]:
        return f"{self._prefix}task:{task_id}", f"{self._prefix}journal:{task_id}"

    async def _call(self, *words: Word) -> Any:
        return await self._connections.run(lambda connection: call(connection, *words))

    async def _count(self, under: bytes, below: bytes = END) -> int:
        return int(await self._call("ZLEXCOUNT", self._index, b"[" + under, b"(" + under + below))

    async def _field(self, name: str, task_ids: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for start in range(0, len(task_ids), PAGE):
            page = task_ids[start : start + PAGE]
            keys = [self._keys(indexable(task_id))[0] for task_id in page]
            rows = await self._connections.run(partial(_FETCH, keys=keys, values=[name, ""]))
            found |= {task_id: value for task_id, (value, _) in zip(page, rows, strict=True) if value is not None}
        return found

    async def _load(self, members: list[bytes]) -> dict[bytes, Task]:
        records = await self._field("record", list(map(id_in, members)))
        return {member: decode_task(record) for member in members if (record := records.get(id_in(member)))}

    async def _listed(
        self,
        under: bytes,
        limit: int,
        *,
        since: bytes = b"",
        below: bytes = END,
        newest_first: bool = False,
        id_prefix: str = "",
        fits: Callable[[Task], bool] = lambda task: True,
    ) -> list[Task]:
        """The first tasks under a heading. One that moves between the index's reading and its own is passed over."""
        command, start, stop = "ZRANGEBYLEX", b"[" + under + since, b"(" + under + below
        if newest_first:
            command, start, stop = "ZREVRANGEBYLEX", stop, start
        found: dict[str, Task] = {}
        size = min(limit, PAGE)
        while len(found) < limit:
            members = await self._call(command, self._index, start, stop, "LIMIT", 0, size)
            tasks = await self._load([member for member in members if id_in(member).startswith(id_prefix)])
            found |= {t.id: t for member, t in tasks.items() if member[:-TAIL_CHARS] in headings(t) and fits(t)}
            if len(members) < size:
                break
            start, size = b"(" + members[-1], min(size * 2, PAGE)
        return list(found.values())[:limit]


def _prefix_of(namespace: str) -> str:
    """The braces keep a namespace's keys on one shard, as a script needs."""
    return f"longcall:{{{quote(namespace, safe='')}}}:"


def _by_tool_and_state(wanted: Filter) -> bytes:
    if wanted.tool is None:
        return heading("all") if wanted.state is None else heading("state", wanted.state)
    return heading("tool", wanted.tool) if wanted.state is None else heading("both", wanted.tool, wanted.state)
