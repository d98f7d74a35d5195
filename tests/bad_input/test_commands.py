"""Malformed values on the command line, aimed at a running server and its live tasks."""

import itertools

import pytest

from tests.bad_input.command_line import NOT_UTF_8, exit_code
from tests.bad_input.junk import AWKWARD, DEPTHS, nested
from tests.bad_input.target import settled
from tests.support.wire import ENDED, accept, text_of

VALUES = [*AWKWARD, *map(nested, DEPTHS), NOT_UTF_8, f'"{NOT_UTF_8}"', "", "{", "@"]


@pytest.fixture
def store(http) -> str:
    return f"--store=sqlite:///{http.server.store_file}"


def test_the_arguments_of_a_call(http):
    forms = itertools.cycle(["value={}", "value:={}", '{"value": {}}'])
    codes = {exit_code("call", http.server.url, "keep", "-d", next(forms).replace("{}", value)) for value in VALUES}
    assert {0, 2} <= codes


def test_an_events_value_is_refused_or_arrives(http, store):
    for value in VALUES:
        task_id, _ = http.start_hook()
        if exit_code("admin", "event", store, "--", task_id, "done", value):
            assert exit_code("admin", "event", store, task_id, "done") == 0
        assert not http.wire.ended(task_id)["result"]["isError"], value[:30]


def test_an_answer_is_refused_and_keeps_its_question(http, store):
    task_id = http.wire.start("order")
    (key,) = http.wire.questions(task_id)
    for value in filter(None, VALUES):
        assert exit_code("admin", "answer", store, f"--question={key}", task_id, "note=a", f"size={value}")
    assert list(http.wire.questions(task_id)) == [key]


def test_a_note_that_is_not_utf_8_is_refused_or_arrives(http, store):
    task_id = http.wire.start("order")
    (key,) = http.wire.questions(task_id)
    exit_code("admin", "answer", store, f"--question={key}", task_id, f"note=a{NOT_UTF_8}")
    if settled(http.wire, task_id)["status"] not in ENDED:
        http.wire.answer(task_id, accept(note="a"))
    assert '"note":"a' in text_of(http.wire.ended(task_id))
