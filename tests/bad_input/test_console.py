"""Malformed addresses, headers, forms and bodies, at the console's routes."""

from urllib.parse import quote, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.bad_input.junk import AWKWARD, HOLE, SCHEMA, examples, garbled, json_texts, spoiled, texts
from tests.bad_input.target import KEY, call, settled, update
from tests.console.support import Person, console_of, link_of
from tests.support.wire import ENDED, accept, text_of

ROUTES = [
    *("GET ", "GET inbox", "GET tasks/{task}", "GET sign-in", "GET signed-in", "GET authorized", "GET signed-out"),
    *("GET done/{junk}", "GET static/{junk}", "GET tasks/{junk}", "POST tasks/{junk}/cancel"),
    *("POST tasks/{task}/retry", "POST tasks/{task}/answer/{junk}"),
    *(
        f"{method} {page}/{{task}}/{{junk}}"
        for method in ("GET", "POST")
        for page in ("secret", "authorize", "callback")
    ),
]
QUERY_NAMES = ["state", "tool", "server", "id", "older", "until", "answered", "ticket", "next", "code", "error"]
words = texts | st.sampled_from([*(text[:500] for text in AWKWARD), "\0", "..", "%", "²", "0" * 32, "asking"])
header_values = st.text(st.characters(min_codepoint=33, max_codepoint=255), min_size=1).map(
    lambda text: text.encode("latin-1")
)


def escaped(text: str) -> str:
    return quote(text, safe="", errors="surrogatepass")


@pytest.fixture
def operator(http, monkeypatch):
    monkeypatch.setenv("LONGCALL_KEY", KEY)
    with Person(console_of(http.server)) as person:
        yield person.as_operator()


@pytest.fixture
def asking(http):
    task_id = http.wire.start("secret")
    question = http.wire.questions(task_id)
    yield task_id
    assert http.wire.questions(task_id) == question


@examples(200)
@given(
    route=st.sampled_from(ROUTES),
    junk=words,
    query=st.dictionaries(st.sampled_from(QUERY_NAMES), words, max_size=4),
    headers=st.dictionaries(st.sampled_from(["Cookie", "Origin", "Host", "Content-Type"]), header_values, max_size=1),
    body=st.binary(max_size=20),
)
def test_a_malformed_request_is_no_crash_and_changes_nothing(operator, asking, route, junk, query, headers, body):
    method, path = route.split(" ")
    address = f"{path.format(task=asking, junk=escaped(junk))}?{urlencode(query, errors='surrogatepass')}"
    content = f"csrf={operator.csrf}&".encode() + body if method == "POST" else None
    assert operator.request(method, address, headers=headers, content=content, follow_redirects=False).status_code < 500


@examples(30)
@given(data=st.data())
def test_a_malformed_form_is_refused_or_fits(http, operator, data):
    task_id = http.wire.start("order")
    (key,) = http.wire.questions(task_id)
    fields = {"field.note": "gift", "field.count": "2", "field.weight": "0.5", "field.size": "M", "action": "accept"}
    fields[data.draw(st.sampled_from(list(fields)))] = data.draw(words)
    body = urlencode(fields, errors="surrogatepass").encode()
    content = f"csrf={operator.csrf}&".encode() + data.draw(st.just(body) | garbled(body))
    assert operator.post(f"tasks/{task_id}/answer/{key}", content=content).status_code < 500
    if settled(http.wire, task_id)["status"] not in ENDED:
        http.wire.answer(task_id, accept(note="later"))
    assert not http.wire.ended(task_id)["result"]["isError"]


@examples(15)
@given(secret=words)
def test_any_secret_is_refused_or_arrives(http, operator, secret):
    task_id = http.wire.start("secret")
    link = link_of(http.wire, task_id)
    if (reply := operator.post(link, content=f"csrf={operator.csrf}&value={escaped(secret)}")).is_error:
        assert reply.is_client_error
        operator.submit(link, value="later").raise_for_status()
    assert int(text_of(http.wire.ended(task_id))) > 0


@examples(40)
@given(
    body=json_texts.map(str.encode) | garbled(b'{"a": [1, "b"]}') | garbled(b"a=1&b=%C3%A9"),
    kind=st.sampled_from(["application/json", "text/plain", "application/x-www-form-urlencoded", "x"]),
)
def test_any_callback_body_is_refused_or_arrives(http, operator, body, kind):
    task_id, url = http.start_hook()
    if (reply := operator.post(url, content=body, headers={"Content-Type": kind})).is_error:
        assert reply.is_client_error
        operator.post(url).raise_for_status()
    assert not http.wire.ended(task_id)["result"]["isError"]
    assert operator.get(f"tasks/{task_id}").is_success


@examples(50)
@given(tool=st.sampled_from(["echo", "keep"]), value=json_texts, answer=json_texts)
def test_whatever_was_stored_can_be_shown(http, operator, tool, value, answer):
    started = http.send(call(tool, value=HOLE), value).get("result", {})
    (key,) = http.wire.questions(answered := http.wire.start("approve"))
    http.send(update(answered, {key: accept(ok=HOLE)}), answer)
    for task_id in filter(None, (started.get("taskId"), answered)):
        settled(http.wire, task_id)
        assert operator.get(f"tasks/{task_id}").is_success
    assert operator.get("").is_success


@examples(40)
@given(schema=spoiled(SCHEMA))
def test_whatever_form_was_asked_can_be_shown(http, operator, schema):
    settled(http.wire, task_id := http.wire.start("form", message="Which?", schema_text=schema))
    assert operator.get(f"tasks/{task_id}").is_success
    assert operator.get("inbox").is_success
    http.wire.cancel(task_id)
