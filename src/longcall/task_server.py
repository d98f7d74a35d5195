"""`TaskServer`: the one place that wires the store, the runtime and the MCP front door together."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, Unpack

import anyio
from mcp.server.lowlevel.server import LifespanResultT
from mcp.server.mcpserver import MCPServer, RequestStateSecurity
from starlette.applications import Starlette

from longcall.console.options import SignIn
from longcall.console.site import ConsoleSite
from longcall.core.collector import collect_less_often
from longcall.core.errors import ConfigurationError
from longcall.core.function_hosts import refuse_what_would_be_lost
from longcall.core.settings import MIB, Settings
from longcall.dispatch import dispatcher_for
from longcall.runtime import operations
from longcall.runtime.background import log
from longcall.runtime.dispatcher import Dispatcher
from longcall.runtime.hooks import QuestionHook
from longcall.runtime.keys import keys
from longcall.runtime.service import Service
from longcall.runtime.tool import TaskTool
from longcall.server import command_log, exposure, http, large_results, requester, stdio, stdio_launcher
from longcall.server.calls import Calls
from longcall.server.extension import TasksExtension
from longcall.server.holds import Holds
from longcall.server.invoker import Invoker
from longcall.server.options import TaskOptions, register
from longcall.server.push import listen_middleware
from longcall.server.round_state import StateCodec
from longcall.server.sdk_tool import ServedTool
from longcall.server.shortcuts import take_shortcuts
from longcall.server.task_tools import add_task_tools
from longcall.server.web_server import WebServer
from longcall.stores import Store, store_at
from longcall.stores.default import default_path, namesakes

Fn = TypeVar("Fn", bound=Callable[..., Any])
Hook = TypeVar("Hook", bound=QuestionHook)
STATE_SECONDS = 7 * 24 * 3600  # a person may leave a form open for days


class TaskServer(MCPServer[LifespanResultT]):
    """An `MCPServer` whose tools can be durable tasks and workflows."""

    def __init__(
        self,
        name: str | None = None,
        *args: Any,
        store: str | Store | None = None,
        dispatch: str | None = None,
        public_url: str | None = None,
        keep_headers: Collection[str] = (),
        task_tools: bool = True,
        allowed_hosts: Collection[str] = (),
        allow_anonymous: bool = False,
        outlive_client: bool | None = None,
        console: bool = True,
        sign_in: SignIn | None = None,
        questions_in_console: bool = False,
        **options: Any,
    ) -> None:
        """Takes all of `MCPServer`'s arguments, and any of longcall's `Settings` by name."""
        self.store, self.dispatch = store, dispatch
        self.public_url = public_url or os.environ.get("LONGCALL_PUBLIC_URL")
        self.allowed_hosts = list(allowed_hosts)
        self.allow_anonymous = allow_anonymous or os.environ.get("LONGCALL_ALLOW_ANONYMOUS") == "1"
        settings = {name: options.pop(name) for name in Settings.names() & set(options)}
        self.task_settings = Settings.load(settings, os.environ)
        self.only_tools: Collection[str] | None = None
        """The tools whose tasks this process runs; None for all."""
        self._questions_in_console = questions_in_console
        self._question_hooks: list[QuestionHook] = []
        self._identity = [_source_file()]
        self._is_stdio, self._outlive_client = False, outlive_client
        self._served: dict[str, ServedTool] = {}
        self._specs: dict[str, TaskTool] = {}
        self._service: Service | None = None
        self._code_still_runs = self._awaits_port = False
        self._opening = anyio.Lock()
        self._holds = Holds(self._running, has_task_tools=task_tools)
        self._invoker = Invoker(self, self._holds.pass_on_log)

        calls = Calls(self, self._running, self._holds, requester.header_names(keep_headers))
        options["extensions"] = [*(options.get("extensions") or ()), TasksExtension(self._running, self._served, calls)]
        if options.get("request_state_security") is None:
            codec, audience = StateCodec(), name or "mcp-server"
            options["request_state_security"] = RequestStateSecurity(codec=codec, ttl=STATE_SECONDS, audience=audience)
        super().__init__(name, *args, **options)
        self.site = ConsoleSite(
            self._running, enabled=console, public_url=self.public_url, auth=self.settings.auth, sign_in=sign_in
        )
        take_shortcuts(self._lowlevel_server)
        self.middleware.append(partial(listen_middleware, self._running))
        self._lowlevel_server.lifespan = partial(self._lifespan, self._lowlevel_server.lifespan)
        self.resource(large_results.PAGE_URI, name="task_result")(self._read_result_page)
        command_log.add_log_resources(self, self._running)
        if task_tools:
            add_task_tools(self, self._running, self._holds)

    def task(self, name: str | None = None, **options: Unpack[TaskOptions]) -> Callable[[Fn], Fn]:
        """As `tool`, but each call is stored, answered with a handle, and run in the background."""
        return self._decorator("task", name, options)

    def workflow(self, name: str | None = None, **options: Unpack[TaskOptions]) -> Callable[[Fn], Fn]:
        """As `task`, for a function with a `flow: Workflow`. It goes on after a crash, and waits at no cost."""
        return self._decorator("workflow", name, options)

    def on_question(self, hook: Hook) -> Hook:
        """Calls `hook(question)`, sync or async, for each question that a task opens. A failing hook is tried again."""
        self._question_hooks.append(hook)
        return hook

    def remove_tool(self, name: str) -> None:
        super().remove_tool(name)
        self._served.pop(name, None)
        self._specs.pop(name, None)

    async def send_event(self, task_id: str, name: str, value: Any = None) -> None:
        """Stores a value for the task's `flow.event(name)`. It works from any process on the same store."""
        async with self.visit() as service:
            await operations.send_event(service, task_id, name, value)

    @asynccontextmanager
    async def visit(self) -> AsyncIterator[Service]:
        """This server's running service, or else one that reaches its tasks without running any."""
        if self._service:
            yield self._service
            return
        service = self._new_service()
        await service.open(visiting=True)
        try:
            yield service
        finally:
            await service.close()

    async def run_worker_async(self) -> None:
        """Runs tasks without serving clients, until SIGTERM or SIGINT."""
        await self._check_start()
        self.site.is_worker = True
        stopped = asyncio.Event()
        with suppress(NotImplementedError):
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        async with self._lowlevel_server.lifespan(self._lowlevel_server):
            log.info("This worker runs: %s", ", ".join(filter(self._running().worker.runs_tool, self._specs)))
            await stopped.wait()

    def run(self, transport: Literal["stdio", "sse", "streamable-http", "worker"] = "stdio", **options: Any) -> None:
        serve: dict[str, Callable[..., Any]] = {
            "stdio": self.run_stdio_async,
            "worker": self.run_worker_async,
            "sse": self.run_sse_async,
            "streamable-http": self.run_streamable_http_async,
        }
        if transport not in serve:
            raise ValueError(f"Unknown transport: {transport}")
        if transport == "stdio":
            stdio_launcher.hand_over(self._outlive_client)
        collect_less_often()
        gc.freeze()  # what start-up loaded stays for good, so the collector need not walk it again and again

        async def serve_then_exit() -> None:
            try:
                await serve[transport](**options)
            finally:
                if self._code_still_runs:  # a thread cannot be stopped otherwise, and its task waits for this process
                    logging.shutdown()
                    os._exit(1)

        anyio.run(serve_then_exit, backend_options={"use_uvloop": sys.platform != "win32"})

    async def run_stdio_async(self) -> None:
        self._is_stdio = True
        self._identity[1:] = [os.getcwd(), "stdio", *sys.argv[1:]]
        await self._check_start()
        await stdio.serve(self._lowlevel_server, self._running, self._drain, self._outlive_client)

    def streamable_http_app(self, **options: Any) -> Starlette:
        host = self._guard(options)
        options.setdefault("max_request_body_size", self.task_settings.max_argument_bytes + MIB)
        app = super().streamable_http_app(**options)
        app.router.routes.append(http.delivery_route(self._running))
        app.router.routes += self.site.routes(host, options["transport_security"].allowed_hosts)
        endpoint = http.mcp_endpoint(manager := self.session_manager, self._served)
        manager.asgi_app = exposure.loopback_only(endpoint) if self._is_for_loopback_only else endpoint  # type: ignore[assignment]
        return app

    def sse_app(self, **options: Any) -> Starlette:
        self._guard(options)
        app = super().sse_app(**options)
        if self._is_for_loopback_only:
            app.add_middleware(exposure.loopback_only)
        return app

    async def run_streamable_http_async(self, *, host: str = "127.0.0.1", port: int = 8000, **options: Any) -> None:
        self.site.listens_on(host, port)
        await self._run_uvicorn(self.streamable_http_app(host=host, **options), host=host, port=port)

    async def _run_uvicorn(self, app: Starlette, *, host: str, port: int) -> None:
        await self._check_start()
        self._awaits_port = True  # uvicorn binds it only after the lifespan has begun
        await WebServer(app, host, port, self._port_bound, self._drain).serve()

    def _port_bound(self) -> None:
        worker = self._running().worker
        self._awaits_port = worker.is_held_back = False
        worker.slots.on_free()

    @property
    def _is_for_loopback_only(self) -> bool:
        return not (self.settings.auth or self.allow_anonymous)

    def _guard(self, options: dict[str, Any]) -> str:
        """Fills in an app's Host checks, and returns the address that it is for."""
        host: str = options.get("host", "127.0.0.1")
        exposure.refuse_open_door(host, self.settings.auth, self.allow_anonymous)
        if options.get("transport_security") is None:
            names = [*self.site.public_hosts, *self.allowed_hosts]
            options["transport_security"] = exposure.host_checks(host, self.settings.auth, names)
        return host

    def _decorator(self, kind: str, name: str | None, options: TaskOptions) -> Callable[[Fn], Fn]:
        if callable(name):
            raise ConfigurationError(f"Write @server.{kind}(), with the parentheses.")

        def decorate(fn: Fn) -> Fn:
            tool = register(self, self._invoker, fn, name, options, is_workflow=kind == "workflow")
            self._served[tool.spec.name], self._specs[tool.spec.name] = tool, tool.spec
            return fn

        return decorate

    def _running(self) -> Service:
        if self._service is None:
            raise RuntimeError(
                "The server's lifespan is not running. If it is mounted, run server.session_manager.run()."
            )
        return self._service

    def _chosen_store(self) -> str | Store | None:
        return self.store or os.environ.get("LONGCALL_STORE")

    def new_dispatcher(self) -> Dispatcher:
        return dispatcher_for(self._dispatch_url(), self.public_url)

    def new_store(self) -> Store:
        refuse_what_would_be_lost(self._chosen_store(), self._dispatch_url())
        store = self._chosen_store() or f"sqlite:///{default_path(self.name, self._identity)}"
        return store_at(store, self.name) if isinstance(store, str) else store

    def _new_service(self) -> Service:
        private = self._is_stdio and self._dispatch_url() == "local"
        service = Service(self.new_store(), self.new_dispatcher(), self._specs, self.task_settings, private=private)
        worker = service.worker
        worker.only_tools, worker.question_hooks = self.only_tools, self._question_hooks
        worker.site, worker.is_held_back = self.site, self._awaits_port
        service.presence.site_url, service.presence.only_tools = self.site.lasting_url, self.only_tools
        worker.questions_in_console = self._questions_in_console
        return service

    async def _check_start(self) -> None:
        """Raises what would stop start-up, before a transport can bury it in a traceback."""
        await self.new_dispatcher().check()
        if unknown := set(self.only_tools or ()) - self._specs.keys():
            raise ConfigurationError(f"This server has no task or workflow named {min(unknown)}.")
        if os.environ.get("LONGCALL_KEY"):
            keys()
        await (store := self.new_store()).open()
        await store.close()

    def _dispatch_url(self) -> str:
        return self.dispatch or os.environ.get("LONGCALL_DISPATCH") or "local"

    @asynccontextmanager
    async def _lifespan(self, inner: Callable[[Any], Any], server: Any) -> AsyncIterator[Any]:
        """Runs tasks inside the application's lifespan, so its state is there for those that resume at start-up."""
        states = self._invoker.lifespan_states
        async with inner(server) as state:
            states.append(state)
            try:
                async with self._opening:
                    if self._service is None:
                        await self._open()
                yield state
            finally:
                with anyio.CancelScope(shield=True):
                    async with self._opening:
                        if len(states) == 1:
                            await self._close()
                        states.pop(next(index for index, each in enumerate(states) if each is state))

    async def _open(self) -> None:
        self._service = self._new_service()
        store = self._service.store
        try:
            await self._service.open()
        except BaseException:
            self._service = None
            raise
        log.info("Tasks are stored in %s", store.location)
        await self.site.reopen()
        if self.site.url:
            log.info("The console is at %s (`longcall console` signs you in)", self.site.url)
        if store.spans_machines and not os.environ.get("LONGCALL_KEY"):
            log.warning("LONGCALL_KEY is not set, so other machines cannot open this one's secrets or rounds")
        if not self._chosen_store():
            for path, live in namesakes(self.name, Path(store.location)):
                log.warning("%d unfinished tasks of a server named %r are in another store: %s", live, self.name, path)

    async def _drain(self) -> None:
        if self._service:
            await self._service.drain()
        await self._holds.end_all()

    async def _close(self) -> None:
        if service := self._service:
            await self._drain()
            await self.site.close()
            self._service = None
            await service.close()
            self._code_still_runs = service.worker.code_still_runs

    async def _read_result_page(self, task_id: str, page: int) -> str:
        """One page of a task's result that was too large for one reply."""
        return await large_results.read_page(self._running(), task_id, page)


def _source_file() -> str:
    """The file that is constructing the server, past any subclass's `__init__`."""
    frame = sys._getframe(1)
    while frame.f_back and (frame.f_code.co_name == "__init__" or frame.f_globals.get("__name__") == "typing"):
        frame = frame.f_back
    return os.path.realpath(frame.f_code.co_filename)
