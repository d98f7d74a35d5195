"""The processes under the rig, and what can be done to them."""

import json
import os
import random
import re
import secrets
import signal
import sqlite3
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from pathlib import Path

from tests.faults.disk import Disk
from tests.faults.history import Effect
from tests.support.databases import Database
from tests.support.preloaded import Preloaded
from tests.support.process import ServerProcess, WorkerProcess
from tests.support.wire import eventually

APP = Path(__file__).with_name("app.py")
LEASE_SECONDS = 2
NO_ROOM = re.compile("No space left on device|database or disk is full|AOF write error")  # Redis may name no cause
SETTINGS = {
    "LONGCALL_LEASE_SECONDS": str(LEASE_SECONDS),
    "LONGCALL_LINGER_SECONDS": "0.05",
    "LONGCALL_RETRY_SECONDS": "0.01",
    "LONGCALL_HOLD_SECONDS": "2",
    "LONGCALL_MAX_CRASHES": "1000",  # the rig's kills are no task's fault
    "PYTHONPATH": str(APP.parents[2]),
}


class Fleet:
    """Without workers, the replicas run the tasks."""

    def __init__(
        self, folder: Path, store: str | Database, disk: Disk | None, replicas: int, workers: int, breakage: str | None
    ) -> None:
        self.name = f"rig-{secrets.token_hex(4)}"
        self.database = None if isinstance(store, str) else store
        self.url = store if isinstance(store, str) else store.url
        self.sqlite_file = self.url.removeprefix("sqlite:///") if self.url.startswith("sqlite:") else None
        self.effects: list[Effect] = []
        self.exits: list[str] = []
        self.full_disks: list[tuple[float, float]] = []
        self._folder, self._disk = folder, disk
        self._shifts: dict[Path, float] = {}
        env = SETTINGS | {"LONGCALL_STORE": self.url, "LONGCALL_HOME": str(folder / "home"), "RIG_NAME": self.name}
        env["RIG_BREAK"] = breakage or ""
        options = ["--no-worker"] if workers else []
        self.replicas = [ServerProcess(APP, folder, *options, env=env | self._new_clock()) for _ in range(replicas)]
        self.workers = [WorkerProcess(APP, folder, env=env | self._new_clock()) for _ in range(workers)]
        self.members = [*self.replicas, *self.workers]
        for member in self.members:
            member.launch = Preloaded

    def __enter__(self):
        os.mkfifo(pipe := self._folder / "effects")
        self._pipe_keeper = os.open(pipe, os.O_RDWR)  # so that the pipe stays open while no server is up
        self._listener = threading.Thread(target=self._listen, args=[pipe], daemon=True)
        self._listener.start()
        try:
            _start(self.members)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error) -> None:
        for member in self.members:
            if hasattr(member, "process"):
                self._note_exit(member)
                member.kill()
        os.close(self._pipe_keeper)
        self._listener.join(60)

    @property
    def logs(self) -> str:
        return "".join(member.log for member in self.members)

    @property
    def possible_faults(self) -> list[str]:
        return ["sigterm", "freeze", "clock", *["store"] * bool(self.database), *["disk"] * bool(self._disk)]

    def kill(self, dice: random.Random) -> None:
        victims = dice.sample(self.members, dice.choice([1, 1, 1, min(2, len(self.members))]))
        for member in victims:
            self._note_exit(member)
            member.kill()
        _start(victims)

    def sigterm(self, dice: random.Random) -> None:
        """A rolling restart."""
        for member in dice.sample(self.members, len(self.members)):
            self._note_exit(member)
            member.terminate()
            member.start()

    def freeze(self, dice: random.Random) -> None:
        """SIGSTOP for a process that runs tasks, until another has taken them over."""
        runners = self.workers or self.replicas
        member, takeovers = dice.choice(runners), self.logs.count("is gone; recovering")
        with closing(sqlite3.connect(self.sqlite_file, timeout=60)) if self.sqlite_file else nullcontext() as db:
            if db:  # a process frozen with SQLite's write lock would stop all others, and so keep its tasks
                db.execute("BEGIN IMMEDIATE")
            member.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(2 * LEASE_SECONDS)
            with suppress(AssertionError):  # it may have held no task
                eventually(lambda: len(runners) == 1 or self.logs.count("is gone; recovering") > takeovers, 10)
            time.sleep(dice.uniform(0.3, 1))
        finally:
            member.process.send_signal(signal.SIGCONT)

    def clock(self, dice: random.Random) -> None:
        """SQLite's time is the one machine's, so all jump together. Elsewhere one machine's clock goes wrong."""
        if self.sqlite_file:
            for seconds in (-3, 600):
                for clock, shift in self._shifts.items():
                    self._shift(clock, shift + seconds)
                time.sleep(1)
        else:
            self._shift(dice.choice(list(self._shifts)), dice.choice([-3600, 3600]))

    def store(self, dice: random.Random) -> None:
        self.database.kill()
        time.sleep(dice.uniform(0, 2 * LEASE_SECONDS))
        self.database.start()

    def disk(self, dice: random.Random) -> None:
        """The store's disk is full until a write has failed for that, and a while longer. A database may die of it."""
        writers = [self.database] if self.database else self.members
        read = {writer: len(writer.log) for writer in writers}

        def news() -> str:
            return "".join(writer.log[start:] for writer, start in read.items())

        with self._disk.full():
            since = time.monotonic()
            with suppress(AssertionError):  # a store can go on for long in the room that its files already have
                eventually(lambda: self._disk.top_up() or NO_ROOM.search(news()), 30)
            time.sleep(dice.uniform(1, 2 * LEASE_SECONDS))
            if NO_ROOM.search(news()):
                self.full_disks.append((since, time.monotonic()))
        if self.database and (not self.database.running or "PANIC" in news()):
            self.database.restart()

    def _new_clock(self) -> dict[str, str]:
        (clock := self._folder / f"clock-{len(self._shifts)}").touch()
        self._shift(clock, 0)
        return {"RIG_CLOCK": str(clock)}

    def _shift(self, clock: Path, seconds: float) -> None:
        self._shifts[clock] = seconds
        with clock.open("r+b") as file:  # in place: the servers have it mapped
            file.write(struct.pack("d", seconds))

    def _note_exit(self, member: ServerProcess) -> None:
        if (code := member.process.poll()) is not None:
            self.exits.append(f"{member.command[3]} exited with {code}: {member.log[-500:]}")

    def _listen(self, pipe: Path) -> None:
        with pipe.open() as lines:
            self.effects.extend(Effect(*json.loads(line)) for line in lines)


def _start(members: list[ServerProcess]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda member: member.start(), members))
