import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from longcall.console.forms import Form
from longcall.core.questions import CONFIRMATION
from tests.console.support import DESK, QUICK, admin_json, console_of, wire_of, words
from tests.support.wire import TASKS, accept, eventually, text_of

VALID_ORDER = {"name": "Ann", "count": "2", "size": "small", "gift": "true"}


def test_the_console_answers_for_a_client_that_never_does(desk, operator):
    wire = desk.wire()
    (key,) = wire.questions(task := wire.start("confirm"))
    assert "Rejected: Ship it?" in words(operator.answer(task, key, ok="false"))
    wire.update(task, {key: accept(ok=True)})
    assert text_of(wire.ended(task)) == "no"
    assert "Rejected by root in the console" in words(operator.get(f"tasks/{task}"))


def test_a_form_goes_to_the_console_when_the_client_declared_none(desk, operator):
    wire = desk.wire(capabilities=TASKS)
    waiting = wire.says(
        task := wire.start("confirm"), f"a person must answer elsewhere, in the console at {operator.console}"
    )
    assert (waiting["status"], "inputRequests" in waiting) == ("working", False)
    operator.answer(task, operator.key_of(task), ok="true")
    assert text_of(wire.ended(task)) == "yes"


def test_a_late_answer_is_told_who_came_first(desk, operator):
    wire = desk.wire()
    key = wire.answer(task := wire.start("confirm"), accept(ok=False))
    late = operator.answer(task, key, ok="true")
    assert late.status_code == 409
    assert "Rejected by the caller in the client, at 20" in words(late)
    assert text_of(wire.ended(task)) == "no"


def test_of_racing_answers_exactly_one_wins(desk, operator):
    wire, csrf = desk.wire(), operator.csrf
    (key,) = wire.questions(task := wire.start("confirm"))

    def send(value: str) -> int:
        fields = {"csrf": csrf, "field.ok": value}
        return operator.post(f"tasks/{task}/answer/{key}", data=fields, follow_redirects=False).status_code

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(send, values := ["true", "false"] * 4))
    assert sorted(statuses) == [303] + [409] * 7
    assert text_of(wire.ended(task)) == {"true": "yes", "false": "no"}[values[statuses.index(303)]]


def test_a_timeout_takes_the_tools_own_branch(desk, operator):
    wire = desk.wire()
    assert text_of(wire.ended(task := wire.start("confirm", group="release", timeout=0.1))) == "no"
    assert "Timed out" in words(operator.get(f"tasks/{task}"))


@pytest.mark.parametrize("fields", [{}, {"ok": ""}, {"ok": "banana"}, {"ok": ["false", "true"]}])
def test_an_unclear_answer_approves_nothing_and_keeps_the_question(desk, operator, fields):
    wire = desk.wire()
    (key,) = wire.questions(task := wire.start("confirm"))
    assert operator.answer(task, key, **fields).status_code == 422
    assert list(wire.get(task)["inputRequests"]) == [key]
    wire.cancel(task)


def test_each_mistake_in_a_form_is_named(desk, operator):
    wire = desk.wire()
    (key,) = wire.questions(task := wire.start("order"))
    for name, value, problem in [
        ("name", " ", "is required"),
        ("count", "2.5", "must be a whole number"),
        ("count", "10", "must be at most 9"),
        ("weight", "nan", "must be a number"),
        ("size", "huge", "must be one of: small, large"),
        ("extras", ["bag", "pony"], "must be one of: bag, card, bow"),
        ("day", "2031-02-30", "must be a valid date"),
    ]:
        assert f"This {problem}" in words(operator.answer(task, key, **VALID_ORDER | {name: value}))
    operator.answer(task, key, **VALID_ORDER, extras=["card", "bow"], remark="null", unasked="x")
    order = json.loads(text_of(wire.ended(task)))
    assert (order["count"], order["extras"], order["remark"], order["day"]) == (2, ["card", "bow"], "null", None)


def test_a_form_can_be_declined_and_a_visit_confirmed(desk, operator):
    wire = desk.wire()
    (key,) = wire.questions(order := wire.start("order"))
    operator.submit(f"tasks/{order}/answer/{key}", action="decline")
    (key,) = wire.questions(visit := wire.start("visit", url="https://exаmple.test/a"))  # noqa: RUF001
    assert "Open xn--exmple-4nf.test" in words(operator.get("inbox"))
    operator.answer(visit, key)
    assert [text_of(wire.ended(task)) for task in (order, visit)] == ["Declined", "true"]


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://one.test\\@two.test/", "https://one.test/@two.test/"),
        ("https://one.test\x01@two.test/", "https://one.test%01@two.test/"),
        ("https://faß.test/", "https://xn--fa-hia.test/"),
        ("https://%6fne.test/", "https://one.test/"),
    ],
)
def test_a_link_is_labelled_with_the_host_that_a_browser_would_open(desk, operator, url, address):
    wire = desk.wire()
    wire.questions(task := wire.start("visit", url=url))
    links = re.findall(r'href="([^"]+)" target="_blank"[^>]*>Open ([^<]+)<', operator.get(f"tasks/{task}").text)
    assert links == [(address, urlsplit(address).hostname)]
    wire.cancel(task)


def test_an_approver_sees_invisible_characters(desk, operator):
    wire = desk.wire()
    wire.questions(task := wire.start("confirm", message="Drop a\u200bb\u200f\U000e0041 in Zürich 👩\u200d💻?"))
    assert "Drop a\\u200bb\\u200f\\U000e0041 in Zürich 👩\u200d💻?" in words(operator.get(f"tasks/{task}"))
    wire.cancel(task)


def test_only_a_plain_confirmation_is_shown_as_two_buttons():
    assert Form(CONFIRMATION).is_confirmation
    own = {"ok": {"type": "boolean", "title": "Skip the backup"}}
    assert not Form(CONFIRMATION | {"properties": own}).is_confirmation


def test_a_malformed_form_can_be_declined_and_spares_the_inbox(desk, operator):
    wire = desk.wire()
    key = operator.key_of(task := wire.start("raw_form", field={"enum": ["a"], "enumNames": 5}))
    assert operator.answer(task, key, x="1").status_code == 400
    operator.submit(f"tasks/{task}/answer/{key}", action="decline")
    assert text_of(wire.ended(task)) == "decline"


def test_a_private_page_cannot_be_accepted_from_the_inbox(desk, operator):
    wire = desk.wire()
    (key,) = wire.questions(task := wire.start("log_in"))
    assert operator.answer(task, key, value="x").status_code == 400
    assert list(wire.get(task)["inputRequests"]) == [key]


@pytest.mark.parametrize("token", ["alice", "alice!", "alice@example.com"])
def test_the_caller_cannot_approve_although_in_the_group(office, person, token):
    wire, alice, carol = wire_of(office, token), person(office).as_user("alice"), person(office).as_user("carol")
    key = carol.key_of(task := wire.start("confirm", group="release"))
    assert "inputRequests" not in wire.get(task)
    wire.update(task, {key: accept(ok=True)})
    assert task not in alice.get("inbox").text
    refused = alice.answer(task, key, ok="true")
    assert (refused.status_code, "their own request" in words(refused)) == (403, True)
    carol.answer(task, key, ok="false")
    assert text_of(wire.ended(task)) == "no"


def test_only_the_groups_members_can_approve(office, person):
    wire, erin = wire_of(office, "bob"), person(office).as_user("erin")
    key = erin.key_of(task := wire.start("confirm", group="release"))
    for outsider, status in [("bob", 403), ("olga", 403), ("not-grace", 404), ("stranger", 404)]:
        browser = person(office).as_user(outsider)
        assert key not in browser.get("inbox").text
        assert browser.answer(task, key, ok="true").status_code == status
    assert erin.get(f"tasks/{task}").status_code == 404  # an approver sees the request, not the task
    person(office).as_user("frank").answer(task, key, ok="true")
    assert text_of(wire.ended(task)) == "yes"
    assert "Approved by frank@example.com in the console" in words(erin.answer(task, key, ok="false"))


def test_an_operator_does_not_answer_in_the_owners_place(office, person):
    wire = wire_of(office, "bob")
    (key,) = wire.questions(task := wire.start("confirm"))
    assert person(office).as_user("olga").answer(task, key, ok="true").status_code == 403
    assert person(office).as_user("carol").answer(task, key, ok="true").status_code == 404
    person(office).as_user("bob").answer(task, key, ok="false")
    assert text_of(wire.ended(task)) == "no"


def test_a_setting_moves_the_callers_questions_to_the_console(serve, person):
    server = serve(DESK, OPTIONS='{"questions_in_console": true}', **QUICK)
    wire, operator = server.wire(), person(server).as_operator()
    key = operator.key_of(task := wire.start("confirm"))
    wire.update(task, {key: accept(ok=True)})
    assert wire.says(task, f"Waiting for an answer in the console at {console_of(server)}")["status"] == "working"
    operator.answer(task, key, ok="false")
    assert text_of(wire.ended(task)) == "no"


def test_a_failing_hook_is_tried_again_until_it_returns(desk, operator, job):
    wire = desk.wire()
    job.set("break hook")
    key = operator.key_of(task := wire.start("confirm", message=f"Notify {job.path}", group="release"))
    eventually(lambda: job.read("notified").count("\n") >= 3)
    assert "An on_question hook has failed" in words(operator.get(f"tasks/{task}"))
    job.clear("break hook")
    eventually(lambda: "hook has failed" not in words(operator.get(f"tasks/{task}")))
    told = job.read("notified")
    assert set(told.splitlines()) == {json.dumps([key, "release", console_of(desk)])}
    admin_json(desk, "answer", task, "--question", key, "ok=yes")
    assert text_of(wire.ended(task)) == "yes"
    assert job.read("notified") == told


def test_a_hook_that_never_works_does_not_keep_the_answer_out(desk, job):
    wire = desk.wire()
    job.set("break hook")
    task = wire.start("confirm", message=f"Notify {job.path}")
    job.read("notified")
    wire.answer(task, accept(ok=True))
    assert text_of(wire.ended(task)) == "yes"
