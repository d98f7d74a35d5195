"""Each kind of store as text, written and loaded with the database's own means and none of longcall's."""

import json
import os
import re
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import anyio

from longcall.core.journal import Entry
from longcall.core.task import Task
from longcall.stores import store_at
from longcall.stores.base import Filter
from tests.support import databases
from tests.support.process import ServerProcess
from tests.support.wire import Wire, text_of

ARCHIVE = Path(__file__).with_name("archive.py")
FORMAT_1 = Path(__file__).with_name("1")
KEY = "a-made-up-key-that-opens-only-these-dumps"
HEADERS = {"Authorization": "Bearer ann.made-up", "X-Tenant": "north"}


class Sqlite:
    file_name = "sqlite.sql"

    def __init__(self, folder: Path) -> None:
        self._file = folder / "tasks.db"
        self.url = f"sqlite:///{self._file}"

    def dump(self) -> str:
        with closing(sqlite3.connect(self._file)) as database:
            names = ("application_id", "user_version")
            header = [f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
            text = "\n".join([*header, *database.iterdump(), ""])
        return re.sub(r"\bX'([0-9A-F]*)'", self._as_text, text)

    @staticmethod
    def _as_text(blob: re.Match[str]) -> str:
        return "CAST('{}' AS BLOB)".format(bytes.fromhex(blob[1]).decode().replace("'", "''"))

    def load(self, text: str) -> None:
        with closing(sqlite3.connect(self._file)) as database:
            database.executescript(text)


class Postgres(databases.Postgres):
    file_name = "postgres.sql"

    def dump(self) -> str:
        command = [self.programs / "pg_dump", "--no-owner", "--schema=longcall", self.url]
        text = subprocess.check_output(command, text=True, env=os.environ | {"PGOPTIONS": "-c bytea_output=escape"})
        # These lines tie a dump to one version of PostgreSQL.
        return re.sub(r"^(--.*|SET (?!check_function_bodies).*|\\(un)?restrict .*|)\n", "", text, flags=re.MULTILINE)

    def load(self, text: str) -> None:
        command = [self.programs / "psql", "-Xq", "--set=ON_ERROR_STOP=1", self.url]
        subprocess.run(command, input=text, encoding="utf-8", stdout=subprocess.DEVNULL, check=True)


class Redis(databases.Redis):
    """A line of the dump is the command that makes one key."""

    file_name = "redis.jsonl"

    def dump(self) -> str:
        with self.client() as client:
            commands = {
                b"string": lambda key: [b"SET", key, client.get(key)],
                b"set": lambda key: [b"SADD", key, *sorted(client.smembers(key))],
                b"list": lambda key: [b"RPUSH", key, *client.lrange(key, 0, -1)],
                b"hash": lambda key: [b"HSET", key, *(word for pair in client.hgetall(key).items() for word in pair)],
                b"zset": lambda key: [
                    b"ZADD",
                    key,
                    *(word for each in client.zrange(key, 0, -1) for word in (b"0", each)),
                ],
            }
            lines = [[word.decode() for word in commands[client.type(key)](key)] for key in sorted(client.keys())]
        return "".join(f"{json.dumps(line)}\n" for line in lines)

    def load(self, text: str) -> None:
        with self.client() as client:
            for line in text.splitlines():
                client.execute_command(*json.loads(line))


KINDS = ("sqlite", "postgres", "redis")


@contextmanager
def empty_database(kind: str, folder: Path) -> Iterator[Sqlite | Postgres | Redis]:
    if kind == "sqlite":
        yield Sqlite(folder)
    else:
        with Postgres() if kind == "postgres" else Redis() as database:
            yield database


@contextmanager
def archive_on(url: str, folder: Path, **env: str) -> Iterator[Wire]:
    """The archive's server, until kill -9."""
    own = {"LONGCALL_STORE": url, "LONGCALL_KEY": KEY, "LONGCALL_HOME": str(folder)}
    server = ServerProcess(ARCHIVE, folder, env=own | env).start()
    try:
        yield server.wire(headers=HEADERS)
    finally:
        server.kill()


def operate(wire: Wire, what: str, task_id: str) -> str:
    result = wire.call("operate", what=what, task_id=task_id)
    assert not result.get("isError"), result
    return text_of(result)


def read_all(url: str) -> dict[str, tuple[Task, list[Entry]]]:
    async def read() -> dict[str, tuple[Task, list[Entry]]]:
        await (store := store_at(url, "archive")).open()
        try:
            return {task.id: (task, await store.journal(task.id)) for task in await store.search(Filter(), 1000)}
        finally:
            await store.close()

    return anyio.run(read)
