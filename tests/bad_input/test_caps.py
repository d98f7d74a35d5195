"""Each limit holds, within the caps on memory and CPU time, when it is overshot by far."""

import json

import pytest

from tests.bad_input.junk import HOLE
from tests.bad_input.target import MEMORY_BYTES, MIB, StdioTarget, call, update
from tests.support.wire import accept, text_of


def test_arguments(target):
    reply = target.send(call("echo", value=HOLE), json.dumps("x" * 32 * MIB))
    words = reply["error"]["message"] if "error" in reply else text_of(reply)
    assert "max_argument_bytes" in words


def test_arguments_of_very_many_small_values(http):
    task_id = http.send(call("keep", value=HOLE), "[" + "[]," * 400_000 + "[]]")["result"]["taskId"]
    assert "max_step_result_bytes" in text_of(http.wire.ended(task_id))


@pytest.mark.parametrize("target", [StdioTarget], indirect=True)
def test_a_line_that_is_larger_than_memory(target):
    for _ in range(MEMORY_BYTES // MIB + 1):
        target.wire.process.stdin.write(b"x" * MIB)
    assert "error" in target.wire.exchange(b"", needs_response=True)


def test_an_answer(target):
    task_id = target.wire.start("order")
    (key,) = target.wire.questions(task_id)
    assert "error" in target.send(update(task_id, {key: accept(note=HOLE)}), json.dumps("x" * 32 * MIB))
    assert list(target.wire.questions(task_id)) == [key]


@pytest.mark.parametrize(
    ("what", "amount", "words"),
    [
        ("step result", 64 * MIB, "max_step_result_bytes"),
        ("steps", 1_000_000, "max_journal_entries"),
        ("url", 64 * MIB, "max_url_chars"),
        ("result", 32 * MIB, "do not run it again"),
    ],
)
def test_what_a_tool_produces(http, what, amount, words):
    task = http.wire.ended(http.wire.start("overdo", what=what, amount=amount))
    assert words in json.dumps(task)
    assert len(json.dumps(task)) < 10_000


def test_open_questions(http):
    task_id = http.wire.start("overdo", what="questions", amount=2_000)
    first = http.wire.questions(task_id, 16)
    http.wire.update(task_id, dict.fromkeys(first, accept(ok=True)))
    later = http.wire.until(task_id, lambda task: len(task.get("inputRequests", {}).keys() - first) >= 16)
    assert (len(first), len(later["inputRequests"])) == (16, 16)


def test_status(http):
    task = http.wire.says(http.wire.start("overdo", what="status", amount=32 * MIB), "long")
    assert len(task["statusMessage"]) <= 1_000


def test_live_and_running_tasks(http):
    replies = [http.wire.call("overdo", what="status", amount=5) for _ in range(400)]
    ids = [reply["taskId"] for reply in replies if "taskId" in reply]
    assert len(ids) == 200 - 1  # the bystander is the other one
    assert all("max_live_tasks" in text_of(reply) for reply in replies if "taskId" not in reply)
    assert sum("Queued" not in http.wire.get(each)["statusMessage"] for each in ids) == 50
