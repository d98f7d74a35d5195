"""Kills real servers under load, and checks what happened against the promises.

    python -m tests.faults --seed 1 --kills 1000 --store postgres --replicas 2 --workers 2

It needs Linux. The logs, and the evidence for each violation, stay in the folder that it names.
The disk fault needs root, and puts the store on a tmpfs for the whole run, where fsync costs nothing.
"""

import argparse
import os
import pprint
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.faults import rig
from tests.faults.breakages import BREAKAGES
from tests.faults.checker import Violation, violations
from tests.faults.disk import CannotMount, Disk
from tests.faults.history import History
from tests.support.databases import Database, Postgres, Redis

OWN_STORES = ("sqlite", "postgres", "redis")


def start_store(kind: str, disk: Disk | None, stack: ExitStack) -> str | Database | None:
    if kind == "postgres":
        return stack.enter_context(Postgres(disk.folder / "data") if disk else Postgres())
    if kind == "redis":
        return stack.enter_context(Redis(dir=str(disk.folder)) if disk else Redis())
    return f"sqlite:///{disk.folder}/tasks.db" if disk else None


def keep_evidence(folder: Path, history: History, found: list[Violation]) -> None:
    for name in list(dict.fromkeys(violation.job for violation in found if violation.job))[:50]:
        job = next(job for job in history.jobs if job.name == name)
        stored = [(history.tasks.get(task_id), history.journals.get(task_id)) for task_id in job.task_ids]
        effects = [effect for effect in history.effects if effect.job == name]
        (folder / f"job-{name}.txt").write_text(pprint.pformat([job, effects, stored], width=200))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--store", default="sqlite", help="sqlite, postgres or redis to start one; or a store's URL")
    parser.add_argument("--replicas", type=int, default=1)
    parser.add_argument("--workers", type=int, default=0, help="with none, the replicas run the tasks")
    parser.add_argument("--clients", type=int, default=200, help="each has one task at a time")
    parser.add_argument("--faults", nargs="*", help="of sigterm, freeze, clock, store, disk; by default all that apply")
    parser.add_argument("--break", dest="breakage", choices=BREAKAGES, help="break the server, to try the checker")
    parser.add_argument("--folder", type=Path, help="an empty one to work in; by default a new one")
    options = vars(parser.parse_args())
    chosen = options.pop("store")
    folder = Path(options.pop("folder") or tempfile.mkdtemp(prefix="longcall-rig-")).resolve()
    os.environ["LONGCALL_HOME"] = str(folder / "home")
    print("Working in", folder)
    with ExitStack() as stack:
        store, disk = chosen, None
        if chosen in OWN_STORES:
            if options["faults"] is None or "disk" in options["faults"]:
                disk = stack.enter_context(Disk())
                print("The store is on a tmpfs, so its fsyncs cost nothing.")
            store = start_store(chosen, disk, stack)
        history = rig.run(folder, store=store, disk=disk, on_fault=partial(print, end=" ", flush=True), **options)
        if isinstance(store, Database):
            (folder / "database.log").write_text(store.log)
    print()
    for name, value in rig.summary(history).items():
        print(f"{name}: {value}")
    found = violations(history)
    keep_evidence(folder, history, found)
    for violation in found[:20]:
        print(*violation, sep=": ")
    print("violations:", dict(Counter(violation.promise for violation in found)) or 0)
    return bool(found)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CannotMount as error:
        sys.exit(str(error))
