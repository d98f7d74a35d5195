"""Times the console's pages over HTTP with a million stored tasks.

    python benchmarks/console.py [--tasks 1000000] [--store URL] [--requests 30]

This file is also the server. A store that is given is filled only if it is empty, so a second run is quick. Of the
tasks, 95% are completed, 1% ask their caller and 1% a group; one owner of 200 has a third of them. Sessions are
made with the server's key, so no provider takes part.
"""

import argparse
import asyncio
import os
import random
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from http.client import HTTPConnection
from socket import create_server

import psutil

from longcall import SignIn, TaskServer
from longcall.console import sessions
from longcall.core.accounts import account
from longcall.core.journal import Call, Caller
from longcall.core.lifecycle import Change
from longcall.core.questions import form_request
from longcall.core.task import Question, Task
from longcall.stores import store_at
from longcall.stores.base import Filter

ISSUER, BATCH = "https://id.example.com", 5000
STATES = {"completed": 950, "error": 20, "failed": 3, "cancelled": 2, "asking": 10, "approval": 10, "waiting": 5}
CONFIRM = form_request("Deploy?", {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})
server = TaskServer("bench", sign_in=SignIn(client_id="bench", issuer=ISSUER, operators="oncall"), log_level="WARNING")


def made_up(chance: random.Random, at: float) -> Change:
    (state,) = chance.choices(list(STATES), list(STATES.values()))
    user = "heavy" if chance.random() < 1 / 3 else f"user{chance.randrange(199)}"
    owner, fields = account(ISSUER, user, None), {}
    if state in ("asking", "approval"):
        group = chance.choice(["release", "security"]) if state == "approval" else None
        fields = {"questions": (Question(chance.randbytes(8).hex(), CONFIRM, None, group, bool(group)),)}
    elif state != "waiting":
        end = "completed" if state == "error" else state
        fields = {"end": end, "ended_at": at + 1, "end_reason": "" if state == "completed" else state}
    tool = "rare" if chance.random() < 1e-4 else f"tool{chance.randrange(10)}"
    task = Task(
        id=chance.randbytes(16).hex(), tool=tool, created_at=at, updated_at=at, owner=owner, lister=owner, **fields
    )
    call = Call(at=at, arguments='{"version": "2.4.1", "target": "production"}', caller=Caller(user, ISSUER, "cli"))
    return Change(task, (call,), b'{"content": [{"type": "text", "text": "deployed"}]}' if task.end else None)


async def fill(url: str, count: int) -> str:
    """Returns the id of a task."""
    store, chance = store_at(url, server.name), random.Random(1)
    await store.open()
    if not await store.search(Filter(), 1):
        began = store.now() - 86400
        for start in range(0, count, BATCH):
            numbers = range(start, min(start + BATCH, count))
            await asyncio.gather(*(store.create(made_up(chance, began + 86400 * n / count)) for n in numbers))
    (task,) = await store.search(Filter(state="error"), 1)
    await store.close()
    return task.id


def cookie(user: str, *groups: str) -> str:
    session = {"through": [ISSUER, "bench"], "issuer": ISSUER, "subject": user, "name": user, "email": None}
    return f"longcall-session={sessions.seal('session', session | {'groups': groups, 'csrf': 'x'})}"


def measure(port: int, process: psutil.Process, task_id: str, requests: int) -> None:
    operator, approver = cookie("olga", "oncall"), cookie("carol", "release")
    pages = {
        "list, operator": ("/", operator),
        "list, one state": ("/?state=failed", operator),
        "list, a rare tool": ("/?tool=rare", operator),
        "list, a rare tool's errors": ("/?tool=rare&state=error", operator),
        "list, by id": (f"/?id={task_id[:6]}", operator),
        "list, an owner": ("/", cookie("user7")),
        "list, an owner's errors": ("/?state=error", cookie("user7")),
        "list, the busiest owner": ("/", cookie("heavy")),
        "list, the busiest owner's rare tool": ("/?tool=rare", cookie("heavy")),
        "inbox, an approver": ("/inbox", approver),
        "inbox, a group with no request": ("/inbox", cookie("dana", "finance")),
        "inbox, an owner": ("/inbox", cookie("user7")),
        "inbox, an owner with no task": ("/inbox", cookie("nobody")),
        "a task": (f"/tasks/{task_id}", operator),
    }
    connection = HTTPConnection("127.0.0.1", port)
    print(f"{'page':38}{'rows':>5}{'first':>9}{'median':>9}{'slowest':>9}{'CPU':>9}   (ms)")
    for name, (path, session) in pages.items():
        times, cpu = [], sum(process.cpu_times()[:2])
        for _ in range(requests + 1):
            began = time.perf_counter()
            connection.request("GET", f"/console{path}", headers={"Cookie": session})
            reply = connection.getresponse()
            page = reply.read()
            times.append((time.perf_counter() - began) * 1000)
            assert reply.status == 200, page
        cpu = (sum(process.cpu_times()[:2]) - cpu) * 1000 / len(times)
        rows, figures = page.count(b"data-row") + page.count(b"<article"), (statistics.median(times), max(times[1:]))
        print(f"{name:38}{rows:5}" + "".join(f"{figure:9.1f}" for figure in (times[0], *figures, cpu)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--store")
    parser.add_argument("--requests", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"LONGCALL_HOME": folder, "LONGCALL_KEY": secrets.token_hex(32)}
        url = options.store or f"sqlite:///{folder}/tasks.db"
        task_id = asyncio.run(fill(url, options.tasks))
        with create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [sys.executable, "-m", "longcall", "serve", __file__, "--port", str(port), "--store", url]
        with subprocess.Popen(command) as process:
            try:
                while process.poll() is None:
                    with suppress(ConnectionError):
                        HTTPConnection("127.0.0.1", port).connect()
                        break
                    time.sleep(0.05)
                measure(port, psutil.Process(process.pid), task_id, options.requests)
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
