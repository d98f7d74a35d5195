"""Finds and opens the stores that `longcall admin` and `longcall console` work on."""

import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple, Self

from longcall.console.catalog import Catalog
from longcall.core.errors import ConfigurationError, StoreError
from longcall.core.home import state_folder
from longcall.core.plaintext import one_line
from longcall.core.settings import Settings
from longcall.dispatch import dispatcher_for
from longcall.runtime.service import Service
from longcall.stores import Store, store_at


class Where(NamedTuple):
    file: str | None
    store: str | None
    dispatch: str | None
    server: str | None


class Stores:
    """A visiting service for each server in each store."""

    def __init__(self, where: Where) -> None:
        self._store: str | Store | None = where.store
        self._name, self._dispatch = where.server, where.dispatch
        self._public_url = os.environ.get("LONGCALL_PUBLIC_URL")
        self._settings = Settings.load({}, os.environ)
        if where.file:
            self._take_from(where.file)
        self._store = self._store or os.environ.get("LONGCALL_STORE")
        self._services: dict[tuple[str, str], Service] = {}
        self._probes: dict[str, Store] = {}
        self._left_out: set[str] = set()
        self._open = AsyncExitStack()
        self.catalog = Catalog(lambda: list(self._services.values()))

    async def __aenter__(self) -> Self:
        try:
            await self._open_chosen()
            await self.look_again()
        except BaseException:
            await self._open.aclose()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._open.aclose()

    async def look_again(self) -> None:
        """Adds the servers that have appeared since."""
        if not self._store:
            await self._add_default_stores()
        for url, probe in self._probes.items():
            await self._add_servers(url, await probe.namespaces())

    def _take_from(self, file: str) -> None:
        from longcall.cli.serving import load_server
        from longcall.task_server import TaskServer

        if not isinstance(server := load_server(file), TaskServer):
            raise ConfigurationError(f"The server in {file} is not a TaskServer.")
        self._name, self._settings, self._public_url = server.name, server.task_settings, server.public_url
        self._store, self._dispatch = self._store or server.store, self._dispatch or server.dispatch

    async def _open_chosen(self) -> None:
        if isinstance(self._store, Store):
            await self._visit("", self._store)
        elif self._store:
            probe = store_at(self._store, "")
            if self._store.lower().startswith("sqlite:") and not Path(probe.location).exists():
                raise StoreError(f"There is no store at {probe.location}.")  # opening it would make one
            await probe.open()
            self._open.push_async_callback(probe.close)
            self._probes[self._store] = probe

    async def _add_default_stores(self) -> None:
        """Each belongs to one server, so one that has shown its name needs no second look."""
        settled = self._left_out | {url for url, _ in self._services}
        for path in sorted((state_folder() / "stores").glob("*.db")):
            if (url := f"sqlite:///{path}") in settled:
                continue
            try:
                await (probe := store_at(url, "")).open()
                try:
                    names = await probe.namespaces()
                finally:
                    await probe.close()
                await self._add_servers(url, names)
                if names and self._name not in (None, *names):
                    self._left_out.add(url)
            except StoreError as error:
                self._left_out.add(url)
                print(f"Warning: {one_line(error)}", file=sys.stderr)

    async def _add_servers(self, url: str, names: list[str]) -> None:
        for name in names:
            if self._name in (None, name) and (url, name) not in self._services:
                await self._visit(url, store_at(url, name))

    async def _visit(self, url: str, store: Store) -> None:
        dispatch = self._dispatch or os.environ.get("LONGCALL_DISPATCH") or "local"
        service = Service(store, dispatcher_for(dispatch, self._public_url), {}, self._settings, private=False)
        await service.open(visiting=True)
        self._open.push_async_callback(service.close)
        self._services[url, store.namespace] = service
