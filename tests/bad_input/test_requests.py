"""Malformed requests, answers and forms, at the HTTP and the stdio door."""

import json

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.bad_input.junk import AWKWARD, HOLE, SCHEMA, examples, filled, garbled, json_texts, spoiled
from tests.bad_input.target import INTERNAL_ERROR, call, request, settled, update
from tests.support.wire import ENDED, Json, accept, text_of

UNKNOWN_ID = "0" * 32
ORDER = accept(note="gift", count=2, weight=0.5, size="M")
GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"elicitation": {"form": {}}, "experimental": {"a": {"b": 1}}},
    "clientInfo": {"name": "tests", "version": "1"},
}


def is_no_crash(response: Json | None) -> bool:
    return (response or {}).get("error", {}).get("code") not in (INTERNAL_ERROR, 0)


REQUESTS = [
    request(
        "tools/call", {"name": "echo", "arguments": {"value": 1}, "_meta": {"progressToken": 1, "traceparent": ""}}
    ),
    request("tools/call", {"name": "resolved", "arguments": {}, "inputResponses": {"a": ORDER}, "requestState": "x"}),
    call("keep", value=1),
    call("task_wait", task_id=UNKNOWN_ID),
    call("task_cancel", task_id=UNKNOWN_ID),
    request("tasks/get", {"taskId": UNKNOWN_ID}),
    request("tasks/cancel", {"taskId": UNKNOWN_ID}),
    update(UNKNOWN_ID, {"a": ORDER}),
    request("resources/read", {"uri": f"longcall://tasks/{UNKNOWN_ID}/result/1"}),
    request("subscriptions/listen", {"notifications": {"taskIds": [UNKNOWN_ID]}}),
]


@examples(250)
@given(like=st.sampled_from(REQUESTS), data=st.data())
def test_malformed_params_get_a_response_and_are_no_crash(target, like, data):
    body = filled(like | {"params": HOLE}, data.draw(spoiled(like["params"])))
    assert (response := target.exchange(like, body.encode()))
    assert is_no_crash(response)


@examples(80)
@given(like=st.sampled_from(REQUESTS), data=st.data())
def test_a_malformed_message_is_no_crash(target, like, data):
    envelope = spoiled(like | {"params": "<params>"}).map(
        lambda text: text.replace('"<params>"', json.dumps(like["params"]))
    )
    assert is_no_crash(target.toss(like, data.draw(envelope.map(str.encode) | garbled(json.dumps(like).encode()))))


@examples(60)
@given(
    like=st.sampled_from(REQUESTS),
    name=st.sampled_from(["Content-Type", "Accept", "MCP-Protocol-Version", "Mcp-Method", "Mcp-Name", "Origin"]),
    value=st.text(st.characters(min_codepoint=32, max_codepoint=255)) | st.just("=?base64?/w==?="),
)
def test_a_malformed_header_is_no_crash(http, like, name, value):
    assert is_no_crash(http.exchange(like, json.dumps(like).encode(), **{name: value}))


@pytest.mark.parametrize("place", ["argument", "meta"])
def test_a_call_with_an_awkward_value_is_refused_or_runs(target, place):
    message = call("keep", value=HOLE) if place == "argument" else call("echo", value=1)
    message["params"]["_meta"]["note"] = HOLE if place == "meta" else None
    replies = {text[:30]: target.send(message, text) for text in AWKWARD}
    assert {text: reply for text, reply in replies.items() if not is_no_crash(reply)} == {}
    for text, reply in replies.items():
        if task_id := reply.get("result", {}).get("taskId"):
            assert target.wire.ended(task_id).get("result", {}).get("isError") is False, text


@examples(40)
@given(greeting=spoiled(GREETING), meta=json_texts)
def test_a_malformed_session_on_the_older_protocol_is_no_crash(http, greeting, meta):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    with httpx2.Client(headers=headers, trust_env=False, timeout=60) as client:

        def post(method: str, params: str) -> httpx2.Response:
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": HOLE}
            reply = client.post(http.server.url, content=filled(message, params))
            assert reply.status_code < 500
            assert str(INTERNAL_ERROR) not in reply.text
            return reply

        if session := post("initialize", greeting).headers.get("Mcp-Session-Id"):
            client.headers["Mcp-Session-Id"] = session
            client.post(http.server.url, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
            post("tools/call", filled({"name": "echo", "arguments": {"value": 1}, "_meta": {"note": HOLE}}, meta))
            client.delete(http.server.url)


def test_an_awkward_answer_is_refused_or_asked_for_again(target):
    wire, crashes = target.wire, {}
    for text in AWKWARD:
        task_id = wire.start("order")
        (key,) = wire.questions(task_id)
        reply = target.send(update(task_id, {key: accept(note=HOLE, weight=HOLE)}), text)
        if not is_no_crash(reply) or settled(wire, task_id)["status"] != "input_required":
            crashes[text[:30]] = reply, wire.get(task_id)
    assert crashes == {}


@examples(40)
@given(data=st.data())
def test_a_malformed_answer_leaves_the_task_able_to_finish(target, data):
    wire = target.wire
    task_id = wire.start("order")
    (key,) = wire.questions(task_id)
    assert is_no_crash(target.send(update(task_id, {key: HOLE}), data.draw(spoiled(ORDER))))
    if settled(wire, task_id)["status"] not in ENDED:
        wire.answer(task_id, ORDER)
    assert json.loads(text_of(wire.ended(task_id))).keys() == ORDER["content"].keys()


@examples(30)
@given(text=json_texts.filter(lambda text: text != "true"))
def test_promise_7_nothing_but_true_approves(http, text):
    task_id = http.wire.start("approve")
    (key,) = http.wire.questions(task_id)
    assert is_no_crash(http.send(update(task_id, {key: accept(ok=HOLE)}), text))
    task = settled(http.wire, task_id)
    assert task["status"] == "input_required" or text_of(task) == "refused"


@examples(60)
@given(schema=spoiled(SCHEMA))
def test_a_malformed_form_is_refused_before_it_is_shown_or_can_be_answered(http, schema):
    wire = http.wire
    task_id = wire.start("form", message="Which?", schema_text=schema)
    if (task := settled(wire, task_id))["status"] in ENDED:
        assert task["result"]["isError"]
        return
    while (task := settled(wire, task_id))["status"] not in ENDED:
        wire.answer(task_id, accept(a="tel:1", b=["x"], c=1.5))
    assert text_of(task) in ("accept", "cancel")


@pytest.mark.parametrize(
    "unit", ["A", "aA", "token ", "enter ", " and", "1 ", "secret", " ", "!", "a:", "a, please", "\n"]
)
def test_the_search_for_secrets_stays_within_the_cap_on_any_wording(http, unit):
    wording = unit * (250_000 // len(unit)) + "#x"  # twice, and escaped, it still fits max_question_bytes
    schema = filled(
        {"type": "object", "properties": {"a": {"type": "string", "description": HOLE}}}, json.dumps(wording)
    )
    for message in (wording, f"x:{wording}", f"x please{wording}"):
        task = settled(http.wire, http.wire.start("form", message=message, schema_text=schema))
        assert task["status"] == "input_required" or "asks for a password" in text_of(task)
