"""Processes that die, and processes that are replaced."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.fleet.support import Fleet, outcome
from tests.support.wire import accept, eventually

STEPS = ["first", "second", "third"]


def test_another_machine_takes_over_after_kill_9(fleet: Fleet) -> None:
    victim = fleet.serve(LONGCALL_LEASE_SECONDS="3")
    wire = victim.wire()
    asking, midway = wire.start("steps", job="asking", ask=True), wire.start("steps", job="midway", gated=True)
    plain = wire.start("plain", job="plain", gated=True)
    question = wire.questions(asking)
    fleet.reached("midway", "second")
    fleet.reached("plain", "begin")
    victim.kill()

    fleet.open_gate("midway")
    heir = fleet.serve(LONGCALL_LEASE_SECONDS="3")
    wire = heir.wire()
    assert wire.questions(asking) == question
    wire.answer(asking, accept(ok=True))
    assert (outcome(wire, asking), outcome(wire, midway)) == ("asking done", "midway done")
    assert "may have had effects" in wire.ended(plain)["error"]["message"]
    assert (fleet.effects("asking"), fleet.effects("plain")) == (STEPS, ["begin"])
    assert fleet.effects("midway") == ["first", "second", "second", "third"]
    assert fleet.runners("midway") == [victim.process.pid] * 2 + [heir.process.pid] * 2


def test_a_rolling_restart_of_servers_and_workers_loses_and_repeats_nothing(fleet: Fleet) -> None:
    fronts = [fleet.serve("--no-worker")]
    wire = fronts[0].wire()
    tasks = {tool: wire.start(tool, job=tool, gated=True) for tool in ("plain", "steps")}
    assert wire.get(tasks["plain"])["statusMessage"].startswith("Queued")
    old_worker = fleet.work()
    fleet.reached("plain", "begin")
    fleet.reached("steps", "second")
    routing, done = threading.Lock(), threading.Event()

    def traffic() -> None:
        while not done.wait(0.06):
            tool = ("plain", "steps")[len(tasks) % 2]
            with routing:
                job = f"{tool}-{len(tasks)}"
                tasks[job] = fronts[-1].wire().start(tool, job=job)

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(traffic)
        try:
            new_worker = fleet.work()
            old_worker.process.terminate()
            begun = len(tasks)
            eventually(lambda: len(tasks) > begun + 10 or sending.done())
            assert old_worker.process.poll() is None, "it left its running work"
            fleet.open_gate("plain")
            fleet.open_gate("steps")
            assert old_worker.process.wait(60) == 0
            new_front = fleet.serve("--no-worker")
            with routing:
                fronts.append(new_front)
            fronts[0].terminate()
        finally:
            done.set()
        sending.result()

    for job, task in tasks.items():
        assert outcome(new_front.wire(), task) == f"{job} done"
        assert fleet.effects(job) == (STEPS if job.startswith("steps") else ["begin", "end"])
    workers = [old_worker.process.pid, new_worker.process.pid]
    assert {pid for job in tasks for pid in fleet.runners(job)} == set(workers)
    assert fleet.runners("steps") == [workers[0], workers[0], workers[1]]
