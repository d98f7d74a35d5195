"""Drives a fleet with clients while faults strike it, and gathers the history.

The seed fixes the faults and each job's plan. How they interleave is up to the machine.
"""

import asyncio
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

from longcall.stores import store_at
from tests.faults.clients import Client
from tests.faults.disk import Disk
from tests.faults.fleet import Fleet
from tests.faults.history import History
from tests.support.databases import Database
from tests.support.wire import eventually

KILLS_PER_OTHER_FAULT = 25


def run(
    folder: Path,
    *,
    seed: int,
    kills: int,
    store: str | Database | None = None,
    disk: Disk | None = None,
    replicas: int = 1,
    workers: int = 0,
    clients: int = 200,
    faults: Collection[str] | None = None,
    breakage: str | None = None,
    finish_seconds: float = 90,
    on_fault: Callable[[str], None] = lambda fault: None,
) -> History:
    """`faults` come on top of the kills. By default they are all that the store, and the `disk` it is on, allow."""
    dice, last_job, time_is_up = random.Random(seed), threading.Event(), threading.Event()
    with Fleet(folder, store or f"sqlite:///{folder}/tasks.db", disk, replicas, workers, breakage) as fleet:
        others = fleet.possible_faults if faults is None else list(faults)
        if impossible := set(others) - set(fleet.possible_faults):
            raise ValueError(f"With this store the faults are {fleet.possible_faults}, not {min(impossible)!r}.")
        plan = ["kill"] * kills + others * max(1, kills // KILLS_PER_OTHER_FAULT)
        dice.shuffle(plan)
        ports = [replica.port for replica in fleet.replicas]
        crowd = [Client(f"{seed}-{number}", ports, last_job, time_is_up) for number in range(clients)]
        try:
            for client in crowd:
                client.start()
            for fault in plan:
                _let_work_resume(fleet, clients // 4)
                time.sleep(dice.uniform(0, 1))
                on_fault(fault)
                getattr(fleet, fault)(dice)
            last_job.set()
            deadline = time.monotonic() + finish_seconds
            for client in crowd:
                client.join(max(deadline - time.monotonic(), 0))
        finally:
            last_job.set()
            time_is_up.set()
        for client in crowd:
            client.join()
    jobs = [job for client in crowd for job in client.jobs]
    history = History(jobs, fleet.effects, {}, {}, fleet.logs, fleet.exits, plan, fleet.full_disks)
    asyncio.run(_read_store(fleet, history))
    return history


def summary(history: History) -> dict[str, object]:
    """How hard the run pressed: a check means little if nothing was cut off."""
    exchanges = [exchange for job in history.jobs for exchange in job.exchanges]
    leases = {(effect.task, effect.step, effect.lease) for effect in history.effects}
    records = [entry for journal in history.journals.values() for entry in journal]
    refused_writes = [each.sent_at for each in exchanges if each.error and each.method != "tasks/get"]
    return {
        "faults": dict(Counter(history.faults)),
        "tasks": dict(Counter(task.end for task in history.tasks.values())),
        "requests": len(exchanges),
        "requests without a reply": sum(each.reply is None and each.error is None for each in exchanges),
        "requests refused": sum(each.error is not None for each in exchanges),
        "full disks that the store ran into": len(history.full_disks),
        "writes refused on a full disk": sum(
            since < at < until for at in refused_writes for since, until in history.full_disks
        ),
        "steps run": len(history.effects),
        "steps run again by a later runner": len(leases) - len({each[:2] for each in leases}),
        "steps left in doubt": sum("StepInterrupted" in str(getattr(entry, "error", "")) for entry in records),
        "runners refused": history.logs.count("was taken from this worker"),
    }


def _let_work_resume(fleet: Fleet, steps: int) -> None:
    """So that each fault strikes work in flight, however slow the machine is."""
    before = len(fleet.effects)
    try:
        eventually(lambda: len(fleet.effects) >= before + steps, 30)
    except AssertionError:
        fleet.exits.append("Hardly a step ran for 30 s after a fault.")


async def _read_store(fleet: Fleet, history: History) -> None:
    ids = {effect.task for effect in history.effects} | {each for job in history.jobs for each in job.task_ids}
    await (store := store_at(fleet.url, fleet.name)).open()
    try:
        for task_id in ids:
            if task := await store.get(task_id):
                history.tasks[task_id], history.journals[task_id] = task, await store.journal(task_id)
    finally:
        await store.close()
