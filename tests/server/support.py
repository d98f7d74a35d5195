"""What the server's tests share: the lab server's jobs, and a look at its store from outside."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.support.wire import Json, RpcError, eventually

LAB = Path(__file__).parent / "apps" / "lab.py"
BRIEF_HOLD = {"LONGCALL_HOLD_SECONDS": "0.2"}
ANN = "idp.ann.editor"
UNKNOWN_ID = "0" * 32
UNFINISHED = "longcall/unfinishedTaskId"


class Job:
    """A folder in which a lab tool notes its effects, and waits for leave to finish."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.path = str(folder)
        self._effects, self._go = folder / "effects", folder / "go"
        self._effects.touch()

    @property
    def effects(self) -> list[str]:
        return self._effects.read_text().splitlines()

    def wait_for(self, effect: str, times: int = 1) -> None:
        eventually(lambda: self.effects.count(effect) >= times)

    def release(self) -> None:
        self._go.touch()


@contextmanager
def locked(store_file: Path) -> Iterator[None]:
    """The store takes no write meanwhile."""
    with closing(sqlite3.connect(store_file, timeout=60, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


def bearer(who: str) -> dict[str, str]:
    """A fresh token each time, as after a refresh."""
    return {"Authorization": f"Bearer {who}.{secrets.token_hex(8)}"}


def error_of(request, /, *args, **keywords) -> Json:
    with pytest.raises(RpcError) as refusal:
        request(*args, **keywords)
    return refusal.value.error


def unfinished_id(reply: Json) -> str | None:
    return reply.get("_meta", {}).get(UNFINISHED)


def answering(asked: Json, response: Json) -> Json:
    """What the next round of a call adds to its params."""
    return {"requestState": asked["requestState"], "inputResponses": dict.fromkeys(asked["inputRequests"], response)}


def message_of(request: Json) -> str:
    return request["params"]["message"]
