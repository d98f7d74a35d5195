import os

from longcall.core.journal import Call
from longcall.core.lifecycle import Change
from longcall.core.task import Task
from longcall.runtime.janitor import log_file, purge_orphaned_logs
from longcall.stores import store_at


async def test_an_old_log_goes_once_another_machine_has_removed_its_task(tmp_path):
    store = store_at(f"sqlite:///{tmp_path}/tasks.db", "logs")
    await store.open()
    await store.create(Change(Task(id="live", tool="t", created_at=0, updated_at=0), (Call(at=0, arguments="{}"),)))
    for name in ("live", "removed", "recent"):
        log_file(store, name).touch()
    for name in ("live", "removed"):
        os.utime(log_file(store, name), (0, 0))

    await purge_orphaned_logs(store, 3600)

    assert sorted(log.stem for log in store.folder.glob("*.log")) == ["live", "recent"]
    await store.close()
