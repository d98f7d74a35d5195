"""A retry is made in the store, so no client has its handle. It inherits the one of the task that it repeats."""

from contextlib import suppress

from longcall.cli.handles import SavedHandle, saved_handles
from longcall.core.errors import LongcallError


async def inherit_handle(prefix: str) -> None:
    saved = {handle.task_id: handle for handle in saved_handles()}
    if not saved or not prefix or any(task_id.startswith(prefix) for task_id in saved):
        return
    from longcall.cli.admin_stores import Stores, Where
    from longcall.stores.base import Filter

    with suppress(LongcallError):
        async with Stores(Where(None, None, "local", None)) as stores:
            for _, task in (await stores.catalog.search([Filter(id_prefix=prefix)], 10)).found:
                if earlier := saved.get(task.retry_of or "") or saved.get(task.origin or ""):
                    SavedHandle(task.id, task.tool, earlier.origin).save()
