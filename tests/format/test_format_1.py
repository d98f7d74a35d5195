"""Stores that were written in format 1 open in today's longcall, and their live tasks go on to the right ends."""

import json
from urllib.parse import urlsplit

import httpx2
import pytest

from longcall.core.journal import CallbackOpened
from tests.format.dumps import FORMAT_1, HEADERS, KINDS, archive_on, empty_database, operate, read_all
from tests.format.record import checksum
from tests.server.support import error_of
from tests.support.wire import ENDED, Wire, accept, text_of

YES = accept(ok=True)
EVENT = "(1, datetime.date(2025, 3, 1))"
ANSWERS = {
    "remember": YES,
    "keep_secrets": YES,
    "in_rounds": accept(text="two"),
    "an answer": YES,
    "first in its lane": YES,
}
OPERATIONS = {
    "an approval": "approve",
    "an event": "send",
    "a secret": "value",
    "an authorization": "code code_verifier",
}
RESULTS = {
    "remember": f"[] False {EVENT} kept",
    "keep_secrets": "KEY MADE-UP-TYPED, MADE-UP-MINTED",
    "in_rounds": "one two",
    "an answer": "True",
    "an answer in time": "False",
    "an approval": "True",
    "a secret": "MADE-UP-TYPED",
    "an authorization": "MADE-UP-TYPED",
    "a callback": "{'built': True}",
    "an event": EVENT,
    "a second attempt": "mended",
    "a time": "slept",
    "first in its lane": "true",
    "second in its lane": "false",
    "safe_to_repeat": "resolved for ann of north",
}


def check_the_ended_tasks(wire: Wire, then: dict) -> None:
    for was in (reply for reply in then.values() if reply["status"] in ENDED):
        now = wire.get(was["taskId"])
        assert all(now.get(name) == was.get(name) for name in ("status", "result", "error", "createdAt")), (was, now)
    links = [block["uri"] for block in then["paged"]["result"]["content"][1:]]
    pages = [wire.request("resources/read", {"uri": uri})["contents"][0]["text"] for uri in links]
    assert text_of(json.loads("".join(pages))) == "x" * 3_100
    assert wire.start("repeat", key="é", times=2) == then["completed"]["taskId"]
    assert text_of(wire.ended(operate(wire, "retry", then["retry"]["taskId"]))) == "mended"
    stranger = Wire(wire.port, headers=HEADERS | {"Authorization": "Bearer eve.made-up"})
    assert "not found" in error_of(stranger.get, then["completed"]["taskId"])["message"]


def check_the_live_tasks(wire: Wire, then: dict, callback_url: str) -> None:
    ids = {name: reply["taskId"] for name, reply in then.items()}
    assert "same lane" in wire.get(ids["second in its lane"])["statusMessage"]
    for name, answer in ANSWERS.items():  # under the keys that the client was shown back then
        wire.update(ids[name], dict.fromkeys(then[name]["inputRequests"], answer))
    for name, what in OPERATIONS.items():
        operate(wire, what, ids[name])
    wire.answer(ids["second in its lane"], accept(ok=False))
    address = f"http://127.0.0.1:{wire.port}{urlsplit(callback_url).path}"
    httpx2.post(address, json={"built": True}, trust_env=False, timeout=60).raise_for_status()

    assert {name: text_of(wire.ended(ids[name])) for name in RESULTS} == RESULTS
    assert f"key {text_of(wire.ended(ids['a step']))}" in then["a step"]["statusMessage"]
    assert "was not run again" in text_of(wire.ended(ids["a step that runs at most once"]))
    assert "was not run again" in wire.ended(ids["unsafe_to_repeat"])["error"]["message"]
    assert wire.ended(ids["clean_up"])["status"] == "cancelled"


@pytest.mark.parametrize("kind", KINDS)
def test_every_task_is_read_whole_and_the_live_ones_reach_their_ends(kind, tmp_path):
    recorded = json.loads((FORMAT_1 / f"{kind}-tasks.json").read_text())
    then = {name: task["reply"] for name, task in recorded.items()}
    with empty_database(kind, tmp_path) as database:
        database.load((FORMAT_1 / database.file_name).read_text("utf-8"))
        stored = read_all(database.url)
        assert {name: checksum(*stored[reply["taskId"]]) for name, reply in then.items()} == {
            name: task["checksum"] for name, task in recorded.items()
        }
        _, journal = stored[then["a callback"]["taskId"]]
        with archive_on(database.url, tmp_path) as wire:
            check_the_ended_tasks(wire, then)
            check_the_live_tasks(wire, then, next(each.url for each in journal if isinstance(each, CallbackOpened)))
        assert (tmp_path / "tidied").exists()
        assert [task for task, _ in read_all(database.url).values() if not task.end or task.secrets] == []
