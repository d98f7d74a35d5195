"""Made the dumps: `python -m tests.format.record FOLDER`.

A released format's dumps are never made again. They stand for users' stores; a new format gets a new folder.
"""

import hashlib
import json
import os
import re
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import get_args

from longcall.core.journal import Entry
from longcall.core.task import State, Task
from longcall.runtime import values
from longcall.stores.base import encode
from tests.format.dumps import HEADERS, KINDS, archive_on, empty_database, operate, read_all
from tests.server.support import answering
from tests.support.wire import Wire, accept, eventually, text_of

WAITS = {
    "an answer": "asking",
    "an answer in time": "asking",
    "an approval": "approval",
    "a secret": "asking",
    "an authorization": "asking",
    "a callback": "waiting",
    "an event": "waiting",
    "a second attempt": "waiting",
    "a time": "waiting",
    "a step": "running",
    "a step that runs at most once": "running",
    "an operator": "error",
}


def checksum(task: Task, journal: list[Entry]) -> str:
    """Changes if any stored field is lost in reading. A new field with a default leaves it as it is."""
    return hashlib.sha256(json.dumps(json.loads(encode([task, journal])), sort_keys=True).encode()).hexdigest()[:16]


def start_ended_tasks(wire: Wire) -> dict[str, str]:
    ids = {
        "completed": wire.start("repeat", key="é", times=2),
        "paged": wire.start("repeat", key="x", times=3_100),
        "error": wire.start("go_wrong", protocol_error=False),
        "failed": wire.start("go_wrong", protocol_error=True),
        "cancelled": wire.start("take_turns", lane="other"),
    }
    wire.questions(ids["cancelled"])
    wire.cancel(ids["cancelled"])
    assert all(map(wire.ended, ids.values()))
    return ids


def start_waiting_tasks(wire: Wire, url: str) -> dict[str, str]:
    ids = {what: wire.start("wait_for", what=what) for what in WAITS}
    wire.answer(ids["a secret"], accept())  # consent to open the page
    wire.ended(ids["an operator"])
    wire.ended(retry := operate(wire, "retry", ids["an operator"]))
    for what in ("a step", "a step that runs at most once"):
        wire.says(ids[what], "key ")
    eventually(lambda: (stored := read_all(url)) and all(stored[ids[what]][0].state == WAITS[what] for what in WAITS))
    first, second = (wire.start("take_turns", lane="main") for _ in range(2))
    wire.questions(first)
    wire.says(second, "same lane")
    return ids | {"retry": retry, "first in its lane": first, "second in its lane": second}


def start_tasks_with_a_past(wire: Wire) -> dict[str, str]:
    ids = {name: wire.start(name) for name in ("remember", "keep_secrets", "in_rounds", "clean_up")}
    operate(wire, "send", ids["remember"])
    wire.until(ids["remember"], lambda task: "Which note?" in json.dumps(task))
    wire.answer(ids["remember"], accept(text=1))
    wire.answer(ids["remember"], accept(text="kept"))
    wire.questions(ids["keep_secrets"])
    operate(wire, "value", ids["keep_secrets"])
    wire.answer(ids["in_rounds"], accept(text="one"))
    assert all(wire.questions(ids[name]) for name in ("remember", "keep_secrets", "in_rounds"))
    wire.says(ids["clean_up"], "Sleeping")
    wire.cancel(ids["clean_up"])
    return ids


def start_plain_tasks(wire: Wire) -> dict[str, str]:
    def hold_a_call() -> None:
        with suppress(Exception):  # the server is killed under it
            Wire(wire.port, {}, HEADERS).call("unsafe_to_repeat")

    threading.Thread(target=hold_a_call, daemon=True).start()
    held = eventually(lambda: re.search(r"(\w+) unsafe_to_repeat", text_of(wire.call("task_list"))))[1]
    last_round = {"name": "safe_to_repeat", **answering(wire.call("safe_to_repeat"), accept(text="resolved"))}
    return {"unsafe_to_repeat": held, "safe_to_repeat": wire.request("tools/call", last_round)["taskId"]}


def check_that_nothing_is_left_out(stored: dict[str, tuple[Task, list[Entry]]]) -> None:
    assert {task.state for task, _ in stored.values()} == set(get_args(State))
    assert {type(entry) for _, journal in stored.values() for entry in journal} == set(get_args(Entry))
    tags = {*values._LOADERS, *values._COLLECTIONS, *values._MAPPINGS, "defaultdict", "object", "secret", "spliced"}
    assert set(re.findall(r'"\$":"(\w+)"', encode(stored).decode())) == tags


def record(kind: str, scratch: Path, destination: Path) -> None:
    with empty_database(kind, scratch) as database:
        with archive_on(database.url, scratch, ARCHIVE_RECORDING="1") as wire:
            ids = start_ended_tasks(wire) | start_tasks_with_a_past(wire)
            ids |= start_waiting_tasks(wire, database.url) | start_plain_tasks(wire)
            replies = {name: wire.get(task_id) for name, task_id in ids.items()}
        text, stored = database.dump(), read_all(database.url)
    check_that_nothing_is_left_out(stored)
    assert not re.search("|".join(map(re.escape, [os.getcwd(), str(scratch), sys.base_prefix, "made-up"])), text)
    tasks = {name: {"checksum": checksum(*stored[ids[name]]), "reply": reply} for name, reply in replies.items()}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(task)}" for name, task in tasks.items())
    (destination / database.file_name).write_text(text, "utf-8")
    (destination / f"{kind}-tasks.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    (destination := Path(sys.argv[1])).mkdir()
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["LONGCALL_HOME"] = scratch
            record(kind, Path(scratch), destination)
