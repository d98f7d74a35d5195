"""The tasks of one server or several, as one list."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from longcall.core.digest import digest
from longcall.core.errors import UnknownTask
from longcall.core.journal import Call
from longcall.core.task import Task
from longcall.runtime.service import Service
from longcall.stores.base import Filter

ID_PREFIX = re.compile(r"[0-9a-f]{4,32}")
_POSITION = re.compile(r"([0-9a-f]{8})-([0-9a-f]{32})")


class Found(NamedTuple):
    service: Service
    task: Task

    @property
    def server(self) -> str:
        return self.service.store.namespace

    async def call(self) -> Call:
        for entry in await self.service.store.journal(self.task.id, 0, 1):
            if isinstance(entry, Call):
                return entry
        raise UnknownTask


class Batch(NamedTuple):
    found: list[Found]
    older: str
    """The cursor for the next batch; empty at the end."""


@dataclass
class _Stream:
    service: Service
    wanted: Filter

    @cached_property
    def key(self) -> str:
        store = self.service.store
        return digest(store.location, store.namespace, self.wanted.lister, self.wanted.state)[:8]


class Catalog:
    def __init__(self, services: Callable[[], Sequence[Service]]) -> None:
        self.services = services

    @property
    def server_names(self) -> list[str]:
        return sorted({service.store.namespace for service in self.services()})

    async def find(self, task_id: str) -> Found:
        for service in self.services() if ID_PREFIX.fullmatch(task_id) else ():
            if task := await service.store.get(task_id):
                return Found(service, task)
        raise UnknownTask

    async def search(self, filters: Iterable[Filter], limit: int, cursor: str = "", server: str = "") -> Batch:
        """The newest tasks that fit any of the filters, which must not overlap."""
        services = [service for service in self.services() if server in ("", service.store.namespace)]
        streams = [_Stream(service, wanted) for wanted in filters for service in services]
        positions: dict[str, str] = dict(_POSITION.findall(cursor))
        # Each stream keeps its store's order, which the times of creation follow only roughly.
        unread = [
            (stream, tasks[::-1])
            for stream in streams
            if (tasks := await stream.service.store.search(stream.wanted, limit + 1, positions.get(stream.key)))
        ]
        found: list[Found] = []
        while unread and len(found) < limit:
            stream, tasks = max(unread, key=lambda pair: pair[1][-1].created_at)
            found.append(Found(stream.service, task := tasks.pop()))
            positions[stream.key] = task.id
            unread = [pair for pair in unread if pair[1]]
        return Batch(found, ".".join(f"{key}-{task_id}" for key, task_id in positions.items()) if unread else "")
