"""At any depth, a value is either refused with the cause or comes back whole from the store."""

import re

import httpx2
import pytest

from tests.bad_input.junk import DEPTHS, HOLE, filled, nested
from tests.bad_input.target import INTERNAL_ERROR, call, request, update
from tests.support.wire import ENDED, Json, accept, text_of

NAMES_THE_CAUSE = re.compile(r"nest|deep|depth|recursion", re.IGNORECASE)
SHALLOW = DEPTHS[0]


def refusal_in(reply: Json) -> str | None:
    """The words of a response's or an ended task's error, of either kind."""
    if "error" in reply:
        return reply["error"]["message"]
    return text_of(reply) if reply["result"].get("isError") else None


def check(outcomes: dict[int, Json], expected=str) -> None:
    assert refusal_in(outcomes[SHALLOW]) is None
    wrong = {}
    for depth, outcome in outcomes.items():
        if (refusal := refusal_in(outcome)) is None:
            assert expected is None or text_of(outcome) == expected(depth)
        elif not NAMES_THE_CAUSE.search(refusal):
            wrong[depth] = refusal[:200]
    assert wrong == {}


def outcomes_of(target, message_for, kind="list", depths=DEPTHS) -> dict[int, Json]:
    replies = {depth: target.send(message_for(depth), nested(depth, kind)) for depth in depths}
    ids = {depth: reply["result"]["taskId"] for depth, reply in replies.items() if refusal_in(reply) is None}
    return replies | {depth: target.wire.ended(task_id) for depth, task_id in ids.items()}


@pytest.mark.parametrize("kind", ["list", "dict"])
def test_arguments(target, kind):
    check(outcomes_of(target, lambda depth: call("keep", value=HOLE), kind))


def test_different_deep_arguments_are_never_taken_for_a_repeated_call(http):
    for depth in DEPTHS:
        replies = [http.send(call("keep", value=HOLE), nested(depth).replace("0", digit)) for digit in "12"]
        ids = [reply["result"]["taskId"] for reply in replies if refusal_in(reply) is None]
        assert len(set(ids)) == len(ids), depth


def test_arguments_that_come_back_as_the_result(target):
    check(outcomes_of(target, lambda depth: call("echo", value=HOLE)), None)


@pytest.mark.parametrize(
    "meta", [{"note": HOLE}, {"io.modelcontextprotocol/clientCapabilities": None}], ids=["own key", "capabilities"]
)
def test_meta(target, meta):
    def message_for(depth):
        message = call("keep", value=f"{list(meta)} {depth}")
        own = message["params"]["_meta"]
        own |= {key: value or own[key] | {"experimental": {"a": {"b": HOLE}}} for key, value in meta.items()}
        return message

    check(outcomes_of(target, message_for), lambda depth: "0")


@pytest.mark.parametrize("kind", ["list", "dict", "tuple"])
def test_a_steps_value(http, kind):
    check(outcomes_of(http, lambda depth: call("step_value", depth=depth, kind=kind)))


def test_a_steps_exception(http):
    outcomes = outcomes_of(http, lambda depth: call("step_error", depth=depth))
    assert {depth: text_of(outcome) for depth, outcome in outcomes.items()} == dict.fromkeys(DEPTHS, "caught")


@pytest.mark.parametrize("is_error", [False, True])
def test_a_tools_outcome(http, is_error):
    """A reply wraps the outcome in a few more levels, so one that just fits the store must still fit the reply."""
    depths = (*DEPTHS, *range(248, 258))
    outcomes = outcomes_of(http, lambda depth: call("deep_outcome", depth=depth, is_error=is_error), depths=depths)
    refusals = {depth: refusal for depth, each in outcomes.items() if (refusal := refusal_in(each))}
    assert {depth: words for depth, words in refusals.items() if not NAMES_THE_CAUSE.search(words)} == {}
    assert refusals.get(SHALLOW) == ("deep" if is_error else None)


@pytest.mark.parametrize("field", ["note", "unexpected"])
def test_an_answer(target, field):
    wire = target.wire
    for depth in DEPTHS:
        task_id = wire.start("order")
        (key,) = wire.questions(task_id)
        reply = target.send(update(task_id, {key: accept(**{"note": "first", field: HOLE})}), nested(depth))
        assert reply.get("error", {}).get("code") != INTERNAL_ERROR, depth
        task = wire.until(task_id, lambda task: task["status"] != "working")
        if task["status"] not in ENDED:
            wire.answer(task_id, accept(note="second"))
        assert ("first" if task["status"] in ENDED else "second") in text_of(wire.ended(task_id))


def test_an_answer_to_a_resolver(target):
    asked = target.wire.call("resolved")
    responses = dict.fromkeys(asked["inputRequests"], accept(note="first") | {"_meta": {"note": HOLE}})
    again = {"name": "resolved", "arguments": {}, "requestState": asked["requestState"], "inputResponses": responses}
    check(outcomes_of(target, lambda depth: request("tools/call", again)), lambda depth: "first")


def test_the_response_to_a_request_that_is_no_form(target):
    wire = target.wire
    for depth in DEPTHS:
        task_id = wire.start("roots")
        (key,) = wire.questions(task_id)
        reply = target.send(update(task_id, {key: {"roots": [], "_meta": {"note": HOLE}}}), nested(depth))
        if refusal := refusal_in(reply):
            assert NAMES_THE_CAUSE.search(refusal), depth
            wire.answer(task_id, {"roots": []})
        assert text_of(wire.ended(task_id)) == "0"


def test_a_forms_schema(http):
    outcomes = {}
    for depth in (SHALLOW, 150, *range(244, 251)):  # the SDK's `elicit_form` itself gives up on more
        schema = filled({"type": "object", "properties": {"a": {"type": "string", "x": HOLE}}}, nested(depth, "dict"))
        task_id = http.wire.start("form", message="Which?", schema_text=schema)
        if http.wire.until(task_id, lambda task: task["status"] != "working")["status"] not in ENDED:
            http.wire.answer(task_id, accept(a="this"))
        outcomes[depth] = http.wire.ended(task_id)
    check(outcomes, lambda depth: "accept")


@pytest.mark.parametrize("kind", ["list", "dict"])
def test_a_callbacks_body(http, kind):
    with httpx2.Client(trust_env=False, timeout=60) as sender:
        for depth in DEPTHS:
            task_id, url = http.start_hook()
            if refused := (reply := sender.post(url, content=nested(depth, kind))).is_error:
                assert reply.is_client_error
                assert NAMES_THE_CAUSE.search(reply.text)
                assert sender.post(url, content="[0]").is_success
            assert text_of(http.wire.ended(task_id)) == str(1 if refused else depth)
