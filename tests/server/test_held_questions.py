"""Questions to a client without the extension."""

import json

import pytest

from tests.server.clients import Host, OldHttp, next_of, open_call
from tests.server.support import LAB, answering, error_of, message_of, unfinished_id
from tests.support.wire import QUESTIONS, accept, eventually, text_of

FORMS_ONLY = {"elicitation": {"form": {}}}
OLD_ROUTES = ["2025 http", "2025 stdio"]


def test_effects_between_questions_happen_once(plain, job):
    host = Host(plain, accept(text="a"), accept(text="b"))
    assert text_of(host.call("two_questions", job=job.path)) == "a b"
    assert (job.effects, len(host.asked)) == (["first", "second", "third"], 2)


def test_several_open_questions_each_get_their_own_answer(plain):
    host = Host(plain, *(accept(text=word) for word in "abc"))
    words = text_of(host.call("ask_many", count=3)).split(",")
    assert [words[int(message_of(request))] for request in host.asked] == list("abc")


def test_returned_questions_work_on_every_protocol(plain, job):
    assert text_of(Host(plain, accept(text="a"), accept(text="b")).call("in_rounds", job=job.path)) == "a b"
    assert job.effects == ["round 0", "round 1", "round 2"]


def test_a_resolver_asks_once(plain, job):
    job.release()
    assert text_of(Host(plain, accept(text="eu")).call("resolved", job=job.path)) == "deployed to eu"


def test_promise_7_a_declined_resolver_runs_nothing(plain, job):
    assert Host(plain, {"action": "decline"}).call("resolved", job=job.path)["isError"]
    assert job.effects == []


def test_a_url_question_has_the_shape_of_its_protocol(plain, route):
    host = Host(plain, {"action": "accept"})
    assert text_of(host.call("visit")) == "accept"
    params = host.asked[0]["params"]
    assert (params["mode"], params["url"]) == ("url", "https://pay.example/start")
    assert ("elicitationId" in params) == route.startswith("2025")


@pytest.mark.parametrize("tool", ["deploy", "resolved"])
def test_promise_7_an_invalid_answer_is_asked_for_again_and_three_approve_nothing(plain, job, tool):
    job.release()
    host = Host(plain, accept(ok="yes", text=1), accept(), {"action": "accept"})
    assert "deployed to" not in text_of(host.call(tool, job=job.path))
    assert ["not valid" in message_of(request) for request in host.asked] == [False, True, True]
    assert not [effect for effect in job.effects if effect.startswith("deploy")]


@pytest.mark.parametrize("tool", ["ask_for_key", "resolved_key"])
def test_promise_8_a_form_for_a_secret_is_never_sent(plain, tool):
    reply = Host(plain).call(tool)
    assert reply["isError"]
    assert "URL mode" in text_of(reply)


def test_task_wait_asks_too(wire, plain, route, job):
    if "stdio" in route:
        with open_call(plain, "deploy", job=job.path) as messages:
            next(message for message in messages if "id" in message)  # the question, which is left unanswered
        task_id = text_of(plain.call("task_list")).split()[0]
    else:
        task_id = wire.start("deploy", job=job.path)
    assert text_of(Host(plain, accept(ok=True)).wait(task_id)) == "deployed"
    assert job.effects == ["build", "deploy"]


def test_promise_7_task_wait_takes_no_answer_that_it_did_not_ask_for(lab, wire, job):
    task_id = wire.start("deploy", job=job.path)
    (key,) = wire.questions(task_id)
    answers = {"inputResponses": {key: accept(ok=True)}}
    client = lab.wire(capabilities=QUESTIONS)
    for extra in ({"arguments": {"task_id": task_id} | answers}, {"arguments": {"task_id": task_id}} | answers):
        assert list(client.request("tools/call", {"name": "task_wait"} | extra)["inputRequests"]) == [key]
    assert job.effects == ["build"]


def test_a_made_up_request_state_is_refused(lab, wire, job):
    task_id = wire.start("deploy", job=job.path)
    (key,) = wire.questions(task_id)
    params = {
        "name": "deploy",
        "arguments": {"job": job.path},
        "inputResponses": {key: accept(ok=True)},
        "requestState": json.dumps({"task_id": task_id}),
    }
    assert error_of(lab.wire(capabilities=QUESTIONS).request, "tools/call", params)["code"] == -32602
    assert wire.get(task_id)["status"] == "input_required"


@pytest.mark.parametrize("route", ["http", "2025 http"])
@pytest.mark.parametrize(("capabilities", "tool"), [({}, "ask_even"), (FORMS_ONLY, "visit")])
def test_a_kind_of_question_that_was_not_declared_is_not_sent(shared, brief, route, capabilities, tool):
    host = Host(shared.client(route, capabilities, LONGCALL_HOLD_SECONDS="0.2"))
    task_id = unfinished_id(host.call(tool))
    eventually(lambda: "a person must answer elsewhere" in text_of(host.call("task_wait", task_id=task_id)))
    brief.wire().answer(task_id, {"action": "decline"})
    assert text_of(host.wait(task_id)) == "decline"


def leave_unanswered(client, job):
    """Calls `deploy`, and waits until a hold that carried its question has ended. Gives the question and the reply."""
    tool, arguments = "deploy", {"job": job.path}
    while True:
        with open_call(client, tool, **arguments) as messages:
            *before, response = messages
        if asked := [each for each in before if each["method"] == "elicitation/create"]:
            return asked[0], response["result"]
        tool, arguments = "task_wait", {"task_id": unfinished_id(response["result"])}


@pytest.mark.parametrize("route", OLD_ROUTES)
def test_an_unanswered_question_does_not_hang_the_call_is_not_sent_twice_and_takes_a_late_answer(hurried, job):
    question, reply = leave_unanswered(hurried, job)
    task_id, host = unfinished_id(reply), Host(hurried)
    assert "secret project" not in json.dumps(reply)
    assert unfinished_id(host.call("task_wait", task_id=task_id)) == task_id
    hurried.send({"id": question["id"], "result": accept(ok=True)})
    assert text_of(host.wait(task_id)) == "deployed"


@pytest.mark.parametrize("route", OLD_ROUTES)
def test_promise_7_an_error_in_place_of_an_answer_approves_nothing_and_the_next_wait_asks_again(hurried, job):
    question, reply = leave_unanswered(hurried, job)
    hurried.send({"id": question["id"], "error": {"code": -32603, "message": "no screen"}})
    assert text_of(Host(hurried, {"action": "decline"}).wait(unfinished_id(reply))) == "not deployed: decline"


def test_a_question_that_is_answered_elsewhere_is_taken_back_and_the_call_ends(lab, wire, job):
    task_id = wire.start("ask_then_work", job=job.path)
    with open_call(OldHttp(lab.port), "task_wait", task_id=task_id) as messages:
        question = next_of(messages, "elicitation/create")
        wire.answer(task_id, accept(ok=True))
        assert next_of(messages, "notifications/cancelled")["params"]["requestId"] == question["id"]
        job.release()
        assert text_of(next_of(messages, None)) == "done on test"


@pytest.mark.parametrize("route", ["http", "stdio"])
@pytest.mark.parametrize(("tool", "effects"), [("deploy", ["build", "deploy"]), ("resolved", ["deploy to eu"])])
def test_the_last_round_sent_twice_deploys_once(plain, job, tool, effects):
    job.release()
    host = Host(plain, accept(ok=True, text="eu"))
    first = host.call(tool, job=job.path)
    assert plain.request("tools/call", host.last_round) == first
    assert job.effects == effects


def test_two_separate_calls_with_the_same_answers_both_run(lab, job):
    job.release()
    for _ in range(2):
        Host(lab.wire(capabilities=QUESTIONS), accept(text="eu")).call("resolved", job=job.path)
    assert job.effects == ["deploy to eu"] * 2


def test_a_resent_round_repeats_nothing_on_a_replica_or_after_a_restart(serve, new_job):
    server, replica = serve(LAB), serve(LAB)
    calls = []
    for tool in ("deploy", "resolved", "in_rounds"):
        job, host = new_job(), Host(server.wire(capabilities=QUESTIONS), *[accept(ok=True, text="eu")] * 2)
        job.release()
        calls.append((job, host, host.call(tool, job=job.path), job.effects))
    for other in (replica, server.restart()):
        for job, host, reply, effects in calls:
            assert other.wire(capabilities=QUESTIONS).request("tools/call", host.last_round) == reply
            assert job.effects == effects


def test_a_round_is_answered_on_a_replica_that_has_the_key_even_while_it_is_rotated(serve, job):
    old, new = "o" * 32, "n" * 32
    first, rotated, stranger = (serve(LAB, LONGCALL_KEY=key) for key in (old, f"{new},{old}", new))
    params = {"name": "deploy", "arguments": {"job": job.path}}
    asked = first.wire(capabilities=QUESTIONS).request("tools/call", params)
    params |= answering(asked, accept(ok=True))
    assert error_of(stranger.wire(capabilities=QUESTIONS).request, "tools/call", params)["code"] == -32602
    assert text_of(rotated.wire(capabilities=QUESTIONS).request("tools/call", params)) == "deployed"
    assert job.effects == ["build", "deploy"]
