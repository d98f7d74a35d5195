"""The Tasks extension as the specification has it, over HTTP and stdio."""

import json
import re
from datetime import datetime
from functools import partial

import pytest

from tests.server.support import LAB, UNKNOWN_ID, answering, error_of
from tests.support.wire import QUESTIONS, TASKS, Wire, accept, text_of

TASK_FIELDS = {"taskId", "status", "statusMessage", "createdAt", "lastUpdatedAt", "ttlMs", "pollIntervalMs"}
METHODS = {"tasks/get": {}, "tasks/update": {"inputResponses": {}}, "tasks/cancel": {}}
WEEK_MS = 7 * 24 * 3600 * 1000


@pytest.fixture(params=["http", "stdio"])
def client(request, shared) -> Wire:
    return shared.client(request.param, TASKS | QUESTIONS)


def fields(reply):
    return set(reply) - {"resultType", "_meta"}


def test_the_server_declares_the_extension(client):
    assert "io.modelcontextprotocol/tasks" in client.request("server/discover", {})["capabilities"]["extensions"]


def test_a_call_gets_a_handle_that_resolves_at_once(client, job):
    handle = client.call("work", job=job.path)
    assert (handle["resultType"], handle["status"], fields(handle)) == ("task", "working", TASK_FIELDS)
    assert handle["pollIntervalMs"] >= 250
    assert datetime.fromisoformat(handle["createdAt"]).utcoffset() is not None
    task = client.get(handle["taskId"])
    assert (task["resultType"], task["status"], fields(task)) == ("complete", "working", TASK_FIELDS)
    assert task["createdAt"] == handle["createdAt"]


def test_promise_5_ttl_is_null_until_the_end_and_then_covers_a_week_from_it(client, job):
    handle = client.call("deploy", job=job.path)
    client.questions(task_id := handle["taskId"])
    assert handle["ttlMs"] is client.get(task_id)["ttlMs"] is None
    client.answer(task_id, accept(ok=True))
    task = client.ended(task_id)
    lived = datetime.fromisoformat(task["lastUpdatedAt"]) - datetime.fromisoformat(task["createdAt"])
    assert task["ttlMs"] == pytest.approx(WEEK_MS + lived.total_seconds() * 1000, abs=2)


def test_each_status_carries_its_own_field_and_no_other(client, job):
    asking, cancelled = client.start("ask_even"), client.start("work", job=job.path)
    client.questions(asking)
    client.cancel(cancelled)
    tasks = [
        client.get(asking),
        *map(client.ended, (client.start("echo", text="hi"), client.start("refuse"), cancelled)),
    ]
    assert [(task["status"], fields(task) - TASK_FIELDS) for task in tasks] == [
        ("input_required", {"inputRequests"}),
        ("completed", {"result"}),
        ("failed", {"error"}),
        ("cancelled", set()),
    ]


def test_promise_10_only_a_json_rpc_error_fails_a_task(client, job):
    failed = client.ended(client.start("refuse"))
    assert failed["error"] == {"code": -32050, "message": "quota used up", "data": {"retryAfter": 5}}
    assert "quota used up" in failed["statusMessage"]
    job.release()
    crashed = client.ended(client.start("crash", job=job.path))
    assert (crashed["status"], crashed["result"]["isError"]) == ("completed", True)


def test_update_and_cancel_are_acknowledged_with_an_empty_result(client):
    task_id = client.start("ask_even")
    for reply in (client.update(task_id, {"never issued": accept()}), client.cancel(task_id)):
        assert (reply["resultType"], fields(reply)) == ("complete", set())


def test_promise_2_an_ended_task_reads_the_same_whatever_is_sent_to_it(client):
    task_id = client.start("ask_even")
    key = client.answer(task_id, accept(size=2))
    ended = client.ended(task_id)
    client.cancel(task_id)
    client.update(task_id, {key: accept(size=4)})
    client.call("task_wait", task_id=task_id)
    assert client.get(task_id) == ended


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("task_id", [UNKNOWN_ID, "no such task", "' OR 1=1 --"])
def test_an_unknown_id_is_invalid_params(client, method, task_id):
    error = error_of(client.request, method, {"taskId": task_id} | METHODS[method])
    assert error["code"] == -32602
    assert "not found" in error["message"]


@pytest.mark.parametrize("method", METHODS)
def test_a_huge_id_gets_a_short_error_that_does_not_echo_it(client, method):
    error = error_of(client.request, method, {"taskId": "z" * 1_000_000} | METHODS[method])
    assert error["code"] == -32602
    assert len(str(error)) < 300


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("tasks/get", {}),
        ("tasks/get", {"taskId": 7}),
        ("tasks/cancel", {"taskId": None}),
        ("tasks/update", {"taskId": UNKNOWN_ID}),
        ("tasks/update", {"taskId": UNKNOWN_ID, "inputResponses": []}),
    ],
)
def test_malformed_params_are_refused(shared, method, params):
    assert error_of(shared.client("stdio", TASKS).request, method, params)["code"] == -32602


@pytest.mark.parametrize("method", METHODS)
def test_the_extension_must_be_declared_on_every_request(client, method):
    task_id = client.start("ask_even")
    client.capabilities = QUESTIONS
    error = error_of(client.request, method, {"taskId": task_id} | METHODS[method])
    assert (error["code"], error["data"]) == (-32021, {"requiredCapabilities": TASKS})
    assert "taskId" not in client.call("echo", text="hi")


@pytest.mark.parametrize("method", METHODS)
def test_the_name_header_must_match_the_task(lab, wire, method):
    params = {"taskId": wire.start("ask_even")} | METHODS[method]
    assert error_of(lab.wire(headers={"Mcp-Name": UNKNOWN_ID}).request, method, params)["code"] == -32020


@pytest.mark.parametrize("method", ["tasks/list", "tasks/result"])
def test_the_methods_of_the_old_experimental_tasks_do_not_exist(client, method):
    assert error_of(client.request, method, {"taskId": UNKNOWN_ID})["code"] == -32601


def test_ids_are_random_short_and_told_apart_by_their_start(wire):
    ids = [wire.start("echo", text="same") for _ in range(40)]
    assert all(re.fullmatch(r"[!-~]{22,128}", each) for each in ids)
    assert len({each[:8] for each in ids}) == len(ids)
    assert all(len(set(column)) > 3 for column in zip(*ids, strict=True))


def test_bad_arguments_are_refused_before_a_task_exists(client):
    for arguments in ({}, {"text": 5}):
        reply = client.call("echo", **arguments)
        assert (reply["resultType"], reply["isError"]) == ("complete", True)
        assert "text" in text_of(reply)


def test_a_resolver_asks_before_the_handle_and_not_again(client, job):
    job.release()
    params = {"name": "resolved", "arguments": {"job": job.path}}
    asked = client.request("tools/call", params)
    assert (asked["resultType"], job.effects) == ("input_required", [])
    params |= answering(asked, accept(text="eu"))
    handle, resent = client.request("tools/call", params), client.request("tools/call", params)
    assert (fields(handle), resent["taskId"]) == (TASK_FIELDS, handle["taskId"])
    assert text_of(client.ended(handle["taskId"])) == "deployed to eu"
    assert job.effects == ["deploy to eu"]


@pytest.mark.parametrize("text", ["", "nul \0 \n\r\u2028", "naïve 日本語 🎉", '{"json": [1]}', "null", "\\u0000"])
def test_text_comes_back_as_it_went_in(client, text):
    assert client.ended(client.start("echo", text=text))["result"]["structuredContent"] == {"result": text}


def test_a_tool_that_uses_standard_input_and_output_does_not_disturb_stdio(shared):
    client = shared.client("stdio", TASKS)
    assert text_of(client.ended(client.start("prints"))) == "done"


def test_only_loopback_and_the_allowed_hosts_get_past_the_host_and_origin_checks(serve):
    server = serve(LAB, "--allowed-host", "tasks.example")
    allowed = server.wire(headers={"Host": "tasks.example", "Origin": "https://tasks.example"})
    task_id = allowed.ended(allowed.start("echo", text="hi"))["taskId"]
    for header, value in (("Origin", "https://elsewhere.example"), ("Host", "elsewhere.example")):
        client = server.wire(headers={header: value})
        for request in (partial(client.get, task_id), partial(client.call, "echo", text="hi")):
            with pytest.raises(json.JSONDecodeError) as refusal:  # it is plain text, not a reply
                request()
            assert refusal.value.doc == f"Invalid {header} header"
