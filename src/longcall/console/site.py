"""One server's pages: where they are served, and the address that they go by."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from mcp.server.auth.settings import AuthSettings
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from longcall.console.listener import Listener, mounted
from longcall.console.options import MOUNT, SignIn, console_url, is_local
from longcall.core.errors import ConfigurationError, StoreError
from longcall.core.task import LIVE_STATES
from longcall.runtime.background import log, when_available
from longcall.runtime.hooks import Site
from longcall.runtime.pages import is_loopback
from longcall.runtime.service import Service
from longcall.stores.base import Filter

CALLBACK_SEARCH_TASKS = 1000


class ConsoleSite(Site):
    def __init__(
        self,
        running: Callable[[], Service],
        *,
        enabled: bool = True,
        public_url: str | None = None,
        auth: AuthSettings | None = None,
        sign_in: SignIn | None = None,
    ) -> None:
        if sign_in and not sign_in.issuer:
            if auth is None:
                raise ConfigurationError("SignIn needs issuer=, since this server has no auth= to take it from.")
            sign_in = replace(sign_in, issuer=str(auth.issuer_url))
        self._running, self._enabled, self._auth, self._sign_in = running, enabled, auth, sign_in
        self._public = self._bound = self._borrowed = ""
        self.is_worker = False
        self._hosts: Collection[str] = ()
        self._is_exposed = False
        self._listener: Listener | None = None
        self._app: ASGIApp | None = None
        self.publish_at(public_url)

    @property
    def url(self) -> str:  # type: ignore[override]
        return self.lasting_url or self._borrowed or (self._listener.url if self._listener else "")

    @property
    def lasting_url(self) -> str:
        return (self._public or self._bound) if self._enabled else ""

    @property
    def public_hosts(self) -> list[str]:
        """The name in `public_url`, if there is one."""
        return [urlsplit(self._public).netloc] if self._public else []

    def publish_at(self, public_url: str | None) -> None:
        if public_url:
            self._public = console_url(public_url)

    def listens_on(self, host: str, port: int) -> None:
        """Says where the app that holds `routes` is about to be served."""
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self._bound = f"http://{f'[{name}]' if ':' in name else name}:{port}{MOUNT}"

    def routes(self, host: str, allowed_hosts: Collection[str]) -> list[BaseRoute]:
        """For the HTTP app that will listen on `host`. A proxy may strip the public path's prefix or leave it."""
        self._hosts, self._is_exposed, self._app = allowed_hosts, not is_loopback(host), None
        resource = str(self._auth.resource_server_url or "") if self._auth else ""
        if not self._public and resource and not is_local(resource):
            self.publish_at(resource)
        paths = dict.fromkeys([MOUNT, urlsplit(self._public).path or MOUNT]) if self._enabled else {}
        return [Route("/health", self._health), *(route for path in paths for route in mounted(self._serve, path))]

    async def find_url(self) -> str:
        if self.is_worker and self._enabled and not self.lasting_url:
            servers = await when_available(self._running().presence.living)
            self._borrowed = max((each.site_url for each in servers if each.site_url), default=self._borrowed)
        return self.url

    async def ensure_url(self) -> str:
        if not await self.find_url() and (self._is_exposed or not self._enabled):
            await super().ensure_url()
        if not self.url:
            if self.is_worker:
                log.warning("No server has told its address, so this worker serves callbacks. Set LONGCALL_PUBLIC_URL")
            self._listen()
        return self.url

    async def reopen(self) -> None:
        """Listens again after a restart, if a callback's address from before may still be used."""
        if self.lasting_url or self._listener or self._is_exposed or not (self._enabled and self._port_file.exists()):
            return
        with suppress(StoreError):
            for state in LIVE_STATES:
                tasks = await self._running().store.search(Filter(state=state), CALLBACK_SEARCH_TASKS)
                if any(task.callbacks for task in tasks):
                    self._listen()
                    return

    async def close(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            await listener.close()

    @property
    def _port_file(self) -> Path:
        return self._running().store.folder / "console.port"

    def _listen(self) -> None:
        """On the same port as last time, if it is free: addresses that were handed out stay good."""
        earlier = 0
        with suppress(OSError, ValueError):
            earlier = int(self._port_file.read_text())
        self._listener = Listener.preferring(earlier, Router(mounted(self._serve)))
        if not earlier:
            with suppress(OSError):
                self._port_file.write_text(str(self._listener.port))
        log.info("Pages are served at %s", self._listener.url)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._app is None:  # most servers never show a page, and need not load the templates
            from longcall.console.app import console_app
            from longcall.console.catalog import Catalog

            catalog, hosts = Catalog(lambda: [self._running()]), [*self._hosts, *self.public_hosts]
            self._app = console_app(catalog, public_url=self._public, hosts=hosts, sign_in=self._sign_in)
        await self._app(scope, receive, send)

    async def _health(self, request: Request) -> Response:
        """Open to anyone under any Host, as a load balancer needs, so it tells nothing but the state."""
        try:
            service = self._running()
            await service.store.workers()
            status = "draining" if service.worker.draining else "ok"
        except StoreError:
            status = "store unavailable"
        except RuntimeError:
            status = "not running"
        return JSONResponse({"status": status}, 200 if status == "ok" else 503, {"Cache-Control": "no-store"})
