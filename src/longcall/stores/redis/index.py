"""All of a namespace's indexes, as one sorted set in the order of its members' bytes.

A script must be told its keys beforehand, and a writer does not know which lists a task is leaving, so there cannot be
a key for each list. A member is a heading, such as "tool<TAB>deploy<TAB>", then the task's sequence number and its id.
"""

import struct

from longcall.core.task import Task
from longcall.stores.remote.store import indexable

ID_CHARS = 32
TAIL_CHARS = 12 + ID_CHARS
INDEXED_ID_CHARS = 8
END = b"\xff"  # after any UTF-8


def heading(*parts: str) -> bytes:
    return "\t".join([*map(indexable, parts), ""]).encode()


def sortable(seconds: float) -> bytes:
    """The bits of floats that are not negative sort as the floats do."""
    return struct.pack(">d", seconds if seconds > 0 else 0).hex().encode()


def time_in(member: bytes) -> float:
    digits = member[-TAIL_CHARS - 16 : -TAIL_CHARS]
    return float(struct.unpack(">d", bytes.fromhex(digits.decode()))[0])


def id_in(member: bytes) -> str:
    return member[-ID_CHARS:].decode()


def headings(task: Task) -> list[bytes]:
    """Every list that the task is in."""
    state, tool = task.state, indexable(task.tool)
    always = f"all\t\nid\t{task.id[:INDEXED_ID_CHARS]}\nstate\t{state}\t\ntool\t{tool}\t\nboth\t{tool}\t{state}\t"
    found = always.encode().split(b"\n")
    named = {"lister": task.lister, "worker": task.worker, "unique": task.unique_key, "join": task.join_key}
    if task.ended_at is None:
        named |= {"live": task.owner, "lane": task.lane}
    else:
        found.append(b"ended\t" + sortable(task.ended_at))
    if task.due_at is not None:
        due = sortable(task.due_at)
        found += [heading("queue", task.home, task.tool) + due, b"due\t" + due]
    return found + [f"{kind}\t{indexable(name)}\t".encode() for kind, name in named.items() if name is not None]
