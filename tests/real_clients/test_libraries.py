"""The same tools from the TypeScript tasks extension, FastMCP's client and a 1.x release of the Python SDK."""

import json
import time
from collections.abc import Callable

import pytest

from tests.real_clients.lab import HOLD_SECONDS, NICKNAME, PAGE, PRIVATE_WORDS, SHORT_HOLD, Lab
from tests.real_clients.library_clients import LIBRARIES, LibraryClient
from tests.real_clients.mock_model import task_to_wait_for
from tests.support.wire import accept, text_of

pytestmark = pytest.mark.timeout(600)  # the first test may have to install its client

Connect = Callable[..., LibraryClient]

WITH_TASKS = [name for name, library in LIBRARIES.items() if library.follows_tasks]
WITHOUT_TASKS = [name for name in LIBRARIES if name not in WITH_TASKS]
LOAF = {"kind": "fresh rye", "grams": 750}


@pytest.mark.parametrize("library", WITH_TASKS)
def test_one_call_outlasts_the_hold_when_the_client_follows_tasks(library: str, connect: Connect, lab: Lab) -> None:
    client = connect(library, **SHORT_HOLD)
    client.start("bake", kind="rye")
    lab.reaches("baking")
    time.sleep(2 * HOLD_SECONDS)
    lab.finish_baking()

    assert client.result([])["structuredContent"] == LOAF
    assert lab.effects == ["baking", "baked"]


@pytest.mark.parametrize("library", WITHOUT_TASKS)
def test_a_job_longer_than_the_hold_is_joined_and_collected(library: str, connect: Connect, lab: Lab) -> None:
    client = connect(library, **SHORT_HOLD)
    client.start("bake", kind="rye")
    unfinished = client.result([])
    task_id = task_to_wait_for(text_of(unfinished))
    assert task_id
    assert unfinished["isError"]
    assert "structuredContent" not in unfinished

    lab.reaches("baking")
    client.start("bake", kind="rye")
    assert task_to_wait_for(text_of(client.result([]))) == task_id

    client.start("task_wait", task_id=task_id)
    client.result([])
    assert any("heating the oven" in message for message in client.progress)

    lab.finish_baking()
    result = client.call_to_the_end("task_wait", {"task_id": task_id})
    assert not result.get("isError")
    assert json.loads(text_of(result)) == LOAF
    assert lab.effects == ["baking", "baked"]


@pytest.mark.parametrize("library", WITHOUT_TASKS)
def test_task_cancel_ends_the_work(library: str, connect: Connect, lab: Lab) -> None:
    client = connect(library, **SHORT_HOLD)
    client.start("bake", kind="rye")
    task_id = task_to_wait_for(text_of(client.result([])))
    lab.reaches("baking")

    client.start("task_cancel", task_id=task_id)
    client.result([])
    lab.reaches("interrupted")


@pytest.mark.parametrize("library", LIBRARIES)
def test_questions_reach_the_person_and_no_result(library: str, connect: Connect, lab: Lab) -> None:
    client = connect(library)
    result = client.call_to_the_end("enrol", {}, [accept(nickname=NICKNAME), {"action": "accept"}])
    assert text_of(result) == "enrolment over"
    form, page = client.questions
    assert form["requestedSchema"]["required"] == ["nickname"]
    assert page["url"].endswith(PAGE)
    assert lab.effects == ["enrolling", f"nickname {NICKNAME}", "page accept"]

    assert text_of(client.call_to_the_end("launch", {}, [{"action": "decline"}])) == "stayed on the ground"
    assert lab.effects[3:] == ["reserved", "released"]

    for_the_model = json.dumps([client.results, client.progress])
    assert [word for word in PRIVATE_WORDS if word in for_the_model] == []


@pytest.mark.parametrize("library", ["fastmcp-plain-http", "sdk-1x-http"])
def test_the_waiting_tool_asks_a_question_that_is_already_open(library: str, connect: Connect, lab: Lab) -> None:
    client, wire = connect(library), lab.server.wire()
    task_id = wire.start("launch")
    wire.questions(task_id)

    assert text_of(client.call_to_the_end("task_wait", {"task_id": task_id}, [accept(ok=True)])) == "reached orbit"
    assert lab.effects == ["reserved", "lifted off", "released"]


@pytest.mark.parametrize("library", WITHOUT_TASKS)
def test_a_slow_answer_counts_though_the_hold_ended(library: str, connect: Connect, lab: Lab) -> None:
    client = connect(library, **SHORT_HOLD)
    client.seconds_to_answer = 2 * HOLD_SECONDS

    assert text_of(client.call_to_the_end("launch", {}, [accept(ok=True)])) == "reached orbit"
    assert lab.effects == ["reserved", "lifted off", "released"]
