import pytest
from hypothesis import given
from hypothesis import strategies as st

from longcall.core.errors import QuestionRefused
from longcall.core.forms import form_problem
from longcall.core.questions import (
    answer_problem,
    can_show,
    check_request,
    form_request,
    tidy_answer,
    url_request,
    with_reason,
)
from longcall.core.settings import Settings

TEXT = {"type": "string"}
CHOICES = [{"const": "a", "title": "A"}, {"const": "b", "title": "B"}]
# A field, values that fit, values that do not, and what is said of the first of those.
FIELDS = [
    ({"type": "boolean"}, [True, False], ["true", "no", 1, 0, [], {}], "true or false"),
    (TEXT, ["", "日本語"], [1, True, ["a"]], "text"),
    (TEXT | {"minLength": 2, "maxLength": 3}, ["ab", "🎉🎉🎉"], ["a", "abcd"], "at least 2 characters"),
    (TEXT | {"pattern": "^v[0-9]+$"}, ["v1"], ["1"], "must match"),
    (TEXT | {"format": "email"}, ["a@b.example"], ["nobody"], "valid email"),
    (TEXT | {"format": "uri"}, ["https://a.example/b"], ["a/b", "http://["], "valid uri"),
    (TEXT | {"format": "date"}, ["2024-02-29"], ["2023-02-29", "1/2/2024"], "valid date"),
    (
        TEXT | {"format": "date-time"},
        ["2024-02-29T23:59:59Z", "2024-02-29T10:00:00.5+02:00", "2024-02-29T10:00"],
        ["2024-02-29", "2024-02-30T10:00:00Z", "2024-02-29T24:00:00Z"],
        "valid date-time",
    ),
    ({"type": "integer", "minimum": 1, "maximum": 5}, [1, 5, 2.0], [0, 6, 1.5, "2", True], "at least 1"),
    ({"type": "number"}, [0, -1.5], [float("nan"), float("inf"), "1", False], "finite"),
    (TEXT | {"enum": ["a", "b"]}, ["a"], ["A", ""], "one of the choices"),
    (TEXT | {"oneOf": CHOICES}, ["b"], ["B"], "one of the choices"),
    (
        {"type": "array", "minItems": 1, "maxItems": 2, "items": {"anyOf": CHOICES}},
        [["a"], ["a", "b"]],
        [[], ["c"], "a", ["a", "b", "a"]],
        "at least 1 choices",
    ),
]
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}, "note": TEXT}, "required": ["ok"]}
FORM, URL = form_request("Go?", SCHEMA), url_request("Pay", "https://pay.example")
SAMPLING = {"method": "sampling/createMessage", "params": {"messages": []}}
SAMPLING_WITH_TOOLS = SAMPLING | {"params": {"tools": [{"name": "search"}]}}
ROOTS = {"method": "roots/list"}

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["ok", "note", "x"]), inner),
    max_leaves=5,
)


def problem(field, value):
    return form_problem({"properties": {"it": field}, "required": ["it"]}, {"it": value})


@pytest.mark.parametrize(("field", "fitting", "unfitting", "words"), FIELDS)
def test_values_are_checked_without_coercion(field, fitting, unfitting, words):
    assert [problem(field, value) for value in fitting] == [None] * len(fitting)
    assert all(problem(field, value).startswith("'it' ") for value in unfitting)
    assert words in problem(field, unfitting[0])


@pytest.mark.parametrize("field", [row[0] for row in FIELDS])
def test_promise_8_a_reason_never_quotes_the_answer(field):
    assert "confidential" not in str(problem(field, "confidential")) + problem(field, ["confidential"])


def test_a_required_field_may_be_neither_missing_nor_null_but_an_optional_one_may():
    assert form_problem(SCHEMA, {}) == form_problem(SCHEMA, {"ok": None}) == "'ok' is required"
    assert form_problem(SCHEMA, {"ok": False, "note": None}) is None


@given(st.sampled_from(["accept", "decline", "cancel"]) | json_values, json_values)
def test_promise_7_whatever_is_sent_only_an_accepted_true_comes_out_as_a_yes(action, content):
    response = {"action": action, "content": content}
    if answer_problem(FORM, response) is None:
        is_yes = tidy_answer(FORM, response).get("content", {}).get("ok")
        assert bool(is_yes) == (action == "accept" and content["ok"] is True)


def test_an_answer_is_cut_down_to_what_was_asked():
    response = {"action": "accept", "content": {"ok": True, "note": None, "admin": True}, "extra": 1}
    assert tidy_answer(FORM, response) == {"action": "accept", "content": {"ok": True}}
    assert tidy_answer(URL, response) == {"action": "accept"}


def test_asking_again_adds_the_reason_and_leaves_the_first_request_alone():
    again = with_reason(FORM, "'ok' is required")
    assert again["params"]["message"] == "Go?\n\nThe last answer was not valid: 'ok' is required."
    assert (again["params"]["requestedSchema"], FORM["params"]["message"]) == (SCHEMA, "Go?")


@pytest.mark.parametrize(
    ("declared", "shown"),
    [
        ({}, []),
        ({"elicitation": {}}, [FORM]),
        ({"elicitation": {"form": {}}}, [FORM]),
        ({"elicitation": {"url": {}}}, [URL]),
        ({"elicitation": {"form": {}, "url": {}}}, [FORM, URL]),
        ({"sampling": {}}, [SAMPLING]),
        ({"sampling": {"tools": {}}}, [SAMPLING, SAMPLING_WITH_TOOLS]),
        ({"roots": {}}, [ROOTS]),
    ],
)
def test_a_client_is_shown_only_what_it_declared(declared, shown):
    assert [each for each in (FORM, URL, SAMPLING, SAMPLING_WITH_TOOLS, ROOTS) if can_show(each, declared)] == shown


@pytest.mark.parametrize(
    ("refused", "cause"),
    [
        ({"method": "tools/call", "params": {}}, "cannot send"),
        (form_request("Log in", {"properties": {"password": TEXT}}), "'password'.*URL mode"),
        (url_request("Open", "https://a.example/" + "x" * 83), "101 characters"),
        (url_request("Open", "a.example/page"), "absolute"),
        (url_request("Open", " Java\nScript:alert(1)"), "a page's"),
        (url_request("Open", "data:text/html,hello"), "a page's"),
        (form_request("x" * 500, {}), "max_question_bytes"),
        (form_request("Pick", {"properties": {"one": {"enum": list(range(200))}}}), "max_question_bytes"),
    ],
)
def test_what_no_client_may_be_sent_is_refused_with_the_cause(refused, cause):
    with pytest.raises(QuestionRefused, match=cause):
        check_request(refused, Settings(max_url_chars=100, max_question_bytes=500))


@pytest.mark.parametrize("field", [{"type": "string", "pattern": r"^\p{L}+$"}, {"type": "text"}])
def test_a_rule_that_only_another_server_understands_is_left_for_it_to_judge(field):
    assert form_problem({"properties": {"name": field}}, {"name": "Zoë"}) is None
