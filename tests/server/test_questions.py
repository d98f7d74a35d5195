"""Questions to a client that follows tasks."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.support import error_of, message_of
from tests.support.wire import TASKS, accept, text_of

YES = accept(ok=True)
INVALID = {
    "the word no": accept(ok="no"),
    "the word true": accept(ok="true"),
    "banana": accept(ok="banana"),
    "one": accept(ok=1),
    "null": accept(ok=None),
    "not a number": accept(ok=float("nan")),
    "a huge number": accept(ok=10**400),
    "empty": accept(),
    "no content": {"action": "accept"},
    "a list": {"action": "accept", "content": [True]},
    "no action": {"content": {"ok": True}},
    "unknown action": {"action": "approve", "content": {"ok": True}},
    "a list of actions": {"action": ["accept"], "content": {"ok": True}},
}


def test_a_form_is_shown_under_one_key_until_it_is_answered(wire, job):
    task_id = wire.start("deploy", job=job.path)
    questions = wire.questions(task_id)
    (request,) = questions.values()
    assert (request["method"], message_of(request)) == ("elicitation/create", "Ship the secret project?")
    assert request["params"]["requestedSchema"]["required"] == ["ok"]
    assert wire.questions(task_id) == questions
    wire.answer(task_id, YES)
    assert "inputRequests" not in wire.get(task_id)
    assert text_of(wire.ended(task_id)) == "deployed"


@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_promise_7_a_decline_or_dismissal_approves_nothing_whatever_it_carries(wire, job, action):
    task_id = wire.start("deploy", job=job.path)
    wire.answer(task_id, YES | {"action": action})
    assert text_of(wire.ended(task_id)) == f"not deployed: {action}"


@pytest.mark.parametrize("response", INVALID.values(), ids=INVALID)
def test_promise_7_an_invalid_answer_is_asked_for_again_under_a_new_key(wire, job, response):
    task_id = wire.start("deploy", job=job.path)
    first = wire.answer(task_id, response)
    ((second, request),) = wire.questions(task_id).items()
    assert second != first
    assert "not valid" in message_of(request)
    wire.update(task_id, {first: YES})
    assert (list(wire.questions(task_id)), job.effects) == ([second], ["build"])
    wire.answer(task_id, YES)
    assert text_of(wire.ended(task_id)) == "deployed"


def test_promise_7_three_invalid_answers_count_as_a_dismissal(wire, job):
    task_id = wire.start("deploy", job=job.path)
    assert len({wire.answer(task_id, accept(ok="yes")) for _ in range(3)}) == 3
    assert text_of(wire.ended(task_id)) == "not deployed: cancel"


def test_a_response_that_is_no_object_is_refused_and_leaves_the_question_open(wire):
    task_id = wire.start("ask_even")
    questions = wire.questions(task_id)
    assert error_of(wire.update, task_id, dict.fromkeys(questions, True))["code"] == -32602
    assert wire.questions(task_id) == questions


def test_the_models_own_validators_are_heard(wire):
    task_id = wire.start("ask_even")
    wire.answer(task_id, accept(size=3))
    assert "must be even" in message_of(*wire.questions(task_id).values())
    wire.answer(task_id, accept(size=4, unasked="dropped"))
    assert json.loads(text_of(wire.ended(task_id))) == {"size": 4}


def test_promise_7_an_answer_counts_only_for_the_question_that_was_shown(wire, job):
    task_id, other = wire.start("two_questions", job=job.path), wire.start("ask_even")
    first = wire.answer(task_id, accept(text="a"))
    (second,), (foreign,) = wire.questions(task_id), wire.questions(other)
    wire.update(task_id, dict.fromkeys([first, foreign, "made up"], accept(text="stale", size=2)))
    assert (list(wire.questions(task_id)), list(wire.questions(other))) == ([second], [foreign])
    wire.update(task_id, {second: accept(text="b"), first: accept(text="stale")})
    assert text_of(wire.ended(task_id)) == "a b"
    assert job.effects == ["first", "second", "third"]


def test_an_answer_sent_many_times_at_once_deploys_once(wire, job):
    task_id = wire.start("deploy", job=job.path)
    responses = dict.fromkeys(wire.questions(task_id), YES)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(wire.update, [task_id] * 8, [responses] * 8))
    assert text_of(wire.ended(task_id)) == "deployed"
    assert job.effects == ["build", "deploy"]


def test_several_questions_are_answered_one_by_one(wire):
    task_id = wire.start("ask_many", count=3)
    questions = wire.questions(task_id, 3)
    for key in reversed(list(questions)):
        task = wire.get(task_id)
        assert (task["status"], task["inputRequests"]) == ("input_required", questions)
        wire.update(task_id, {key: accept(text=f"to {message_of(questions.pop(key))}")})
    assert text_of(wire.ended(task_id)) == "to 0,to 1,to 2"


def test_past_sixteen_open_questions_the_rest_wait_their_turn(wire):
    task_id, answered = wire.start("ask_many", count=40), 0
    while answered < 40:
        questions = wire.questions(task_id, min(16, 40 - answered))
        assert len(questions) <= 16
        wire.update(task_id, {key: accept(text=message_of(request)) for key, request in questions.items()})
        answered += len(questions)
    assert text_of(wire.ended(task_id)) == ",".join(map(str, range(40)))


def test_returned_questions_get_new_keys_although_the_tool_reuses_its_own(wire, job):
    task_id = wire.start("in_rounds", job=job.path)
    assert wire.answer(task_id, accept(text="a")) != wire.answer(task_id, accept(text="b"))
    assert text_of(wire.ended(task_id)) == "a b"


def test_a_sync_tool_can_ask_and_be_cancelled_while_it_waits(wire):
    answered, cancelled = wire.start("ask_from_thread"), wire.start("ask_from_thread")
    wire.answer(answered, YES)
    wire.questions(cancelled)
    wire.cancel(cancelled)
    assert json.loads(text_of(wire.ended(answered))) == {"ok": True}
    assert wire.ended(cancelled)["status"] == "cancelled"


def test_a_question_that_the_tool_gave_up_on_is_withdrawn(wire, job):
    task_id = wire.start("ask_until_released", job=job.path)
    (first,) = wire.questions(task_id)
    job.release()
    wire.until(task_id, lambda task: list(map(message_of, task.get("inputRequests", {}).values())) == ["And now?"])
    wire.update(task_id, {first: YES})
    wire.answer(task_id, {"action": "decline"})
    assert text_of(wire.ended(task_id)) == "gave up, then decline"


def test_promise_7_an_answer_after_a_cancel_approves_nothing(wire, job):
    task_id = wire.start("deploy", job=job.path)
    (key,) = wire.questions(task_id)
    wire.cancel(task_id)
    wire.update(task_id, {key: YES})
    assert (wire.ended(task_id)["status"], job.effects) == ("cancelled", ["build"])


def test_a_url_question(wire):
    task_id = wire.start("visit")
    (request,) = wire.questions(task_id).values()
    assert request["params"] == {"mode": "url", "message": "Pay here", "url": "https://pay.example/start"}
    wire.answer(task_id, {"action": "accept"})
    assert text_of(wire.ended(task_id)) == "accept"


@pytest.mark.parametrize(
    ("url", "cause"),
    [("https://x.example/" + "a" * 8000, "max_url_chars"), ("/pay", "absolute")],
    ids=["long", "relative"],
)
def test_a_url_that_no_client_could_open_is_refused(wire, url, cause):
    task = wire.ended(wire.start("visit", url=url))
    assert task["result"]["isError"]
    assert cause in text_of(task)


def test_sampling_and_roots_travel_as_questions(lab):
    client = lab.wire(capabilities=TASKS | {"sampling": {}, "roots": {}})
    task_id = client.start("sample")
    client.answer(task_id, {"nonsense": 1})
    client.answer(task_id, {"role": "assistant", "model": "m", "content": {"type": "text", "text": "teal"}})
    client.answer(task_id, {"roots": [{"uri": "file:///project"}]})
    assert text_of(client.ended(task_id)) == "teal in file:///project"


@pytest.mark.parametrize(
    ("declared", "tool"),
    [({}, "ask_even"), ({"elicitation": {}}, "visit"), ({"elicitation": {"url": {}}}, "ask_even")],
)
def test_promise_9_a_kind_of_question_that_was_not_declared_shows_as_a_wait(lab, wire, declared, tool):
    client = lab.wire(capabilities=TASKS | declared)
    task_id = client.start(tool)
    task = client.says(task_id, "a person must answer elsewhere")
    assert (task["status"], "inputRequests" in task) == ("working", False)
    wire.answer(task_id, {"action": "decline"})
    assert text_of(client.ended(task_id)) == "decline"


def test_promise_8_a_form_for_a_secret_is_refused_with_a_pointer_to_url_mode(wire, job):
    for task_id in (wire.start("ask_for_key"), wire.start("in_rounds", job=job.path, field="password")):
        task = wire.ended(task_id)
        assert task["result"]["isError"]
        assert "URL mode" in text_of(task)


def test_promise_8_questions_and_answers_are_in_no_status_listing_or_log(shared, job):
    client = shared.client("stdio", TASKS | {"elicitation": {}})
    task_id, seen = client.start("deploy", job=job.path), []
    for response in (accept(ok="confidential"), accept(ok=True, note="confidential")):
        client.questions(task_id)
        seen += [client.get(task_id)["statusMessage"], text_of(client.call("task_list"))]
        client.answer(task_id, response)
    everything = f"{seen} {client.ended(task_id)} {client.log}"
    assert "secret project" not in everything
    assert "confidential" not in everything
