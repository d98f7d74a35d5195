"""`notifications/tasks`, on the SDK's `subscriptions/listen` stream."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mcp.server import OutgoingMiddleware
from mcp.server.context import CallNext, HandlerResult
from mcp.server.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS

from longcall.core.digest import digest
from longcall.core.errors import UnknownTask
from longcall.core.lifecycle import Change
from longcall.runtime.background import logged, when_available
from longcall.runtime.service import Service
from longcall.server import requester
from longcall.server.replies import as_protocol_errors, detailed_task, missing_extension
from longcall.server.requester import RequestContext

MAX_TASKS_A_STREAM = 10_000


class _Listener:
    """Remembers which tasks changed, not how. So a slow reader costs no memory, and still gets each last state."""

    def __init__(self, service: Service, ctx: RequestContext) -> None:
        self._service, self._ctx, self._owner = service, ctx, requester.owner()
        self._sent: dict[str, str] = {}
        self._changed: dict[str, None] = {}
        self._woken = asyncio.Event()
        self._acknowledged = asyncio.Event()

    async def watch(self, task_id: str, watches: ExitStack) -> None:
        with suppress(UnknownTask):
            task = (await self._service.get(task_id, self._owner)).task
            watches.callback(self._service.ledger.watch(task, self._mark))
            self._sent[task_id] = ""
            self._mark(Change(task))

    async def acknowledge(self, message: Any, send: Any) -> Any:
        if message.method != "notifications/subscriptions/acknowledged":
            return await send(message)
        agreed = {**message.params["notifications"], "taskIds": list(self._sent)}
        sent = await send(replace(message, params={**message.params, "notifications": agreed}))
        self._acknowledged.set()
        return sent

    async def pump(self) -> None:
        await self._acknowledged.wait()
        while await self._woken.wait():
            self._woken.clear()
            changed, self._changed = self._changed, {}
            for task_id in changed:
                with suppress(UnknownTask):
                    await self._send(task_id)

    def _mark(self, change: Change) -> None:
        self._changed[change.task.id] = None
        self._woken.set()

    async def _send(self, task_id: str) -> None:
        snapshot = await when_available(partial(self._service.get, task_id, self._owner))
        task = detailed_task(self._ctx, snapshot, self._service.settings)
        news = digest(task["status"], task["statusMessage"], list(task.get("inputRequests", ())))
        if news != self._sent[task_id]:
            self._sent[task_id] = news
            task["_meta"] = {SUBSCRIPTION_ID_META_KEY: self._ctx.request_id}
            await self._ctx.session._request_outbound.notify("notifications/tasks", task)


async def listen_middleware(service: Callable[[], Service], ctx: RequestContext, call_next: CallNext) -> HandlerResult:
    wanted = (ctx.params or {}).get("notifications") if ctx.method == "subscriptions/listen" else None
    if not isinstance(wanted, dict) or (task_ids := wanted.get("taskIds")) is None:
        return await call_next(ctx)
    if not requester.follows_tasks(ctx):
        raise missing_extension()
    if (
        not isinstance(task_ids, list)
        or len(task_ids) > MAX_TASKS_A_STREAM
        or not all(type(i) is str for i in task_ids)
    ):
        raise MCPError(INVALID_PARAMS, f"taskIds must be a list of at most {MAX_TASKS_A_STREAM:,} task ids.")
    listener = _Listener(service(), ctx)
    with ExitStack() as watches:
        with as_protocol_errors():
            for task_id in dict.fromkeys(task_ids):
                await listener.watch(task_id, watches)
        watches.callback(asyncio.create_task(logged(listener.pump())).cancel)
        return await OutgoingMiddleware(listener.acknowledge)(ctx, call_next)
