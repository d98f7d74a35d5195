import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from longcall.core.lifecycle import CANCEL
from longcall.core.questions import form_request, url_request
from longcall.core.settings import Settings
from longcall.core.status import Snapshot, clip, poll_interval_ms, view
from longcall.core.task import Question, Report, Task

RUNNING = Task(id="t", tool="deploy", created_at=1000, updated_at=1001.5, worker="w", lease=1)
FORM = Question("f", form_request("Ship the secret project?", {"properties": {}}))
URL = Question("u", url_request("Open the secret project", "https://a.example"))
FORMS = {"elicitation": {}}
ages = st.floats(-1e6, 1e9)


def seen(*, now=1002, obstacle="", **fields):
    return view(Snapshot(replace(RUNNING, **fields), now, None, obstacle), FORMS, Settings(retention_seconds=60))


def test_a_running_task():
    assert seen() == {
        "taskId": "t",
        "status": "working",
        "statusMessage": "Running",
        "createdAt": "1970-01-01T00:16:40.000Z",
        "lastUpdatedAt": "1970-01-01T00:16:41.500Z",
        "ttlMs": None,
        "pollIntervalMs": 250,
    }


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"worker": None, "lease": 0, "due_at": 1000}, "working", "Queued: waiting for a free slot"),
        ({"worker": None, "due_at": 1000}, "working", "Queued to go on"),
        ({"worker": None, "obstacle": "waiting for task x"}, "working", "Queued: waiting for task x"),
        ({"report": Report(1, 3, "reading")}, "working", "reading (1/3)"),
        ({"report": Report(1234567, 7654321)}, "working", "1234567/7654321"),
        ({"report": Report(activity="Sleeping", steps=2)}, "working", "Sleeping; 2 steps done"),
        ({"questions": (FORM,), "report": Report(1, 3, "built")}, "input_required", "an answer; built (1/3)"),
        ({"questions": (URL,)}, "working", "a person must answer"),
        ({"stop": CANCEL}, "working", "Stopping (Cancelled)"),
        ({"end": "completed"}, "completed", "Completed"),
        ({"end": "cancelled", "end_reason": "Cancelled", "report": Report(24, 50)}, "cancelled", "progress: 24/50"),
    ],
)
def test_promise_9_the_status_says_what_goes_on_and_never_the_question(fields, status, words):
    task = seen(**fields)
    assert task["status"] == status
    assert words in task["statusMessage"]
    assert "secret project" not in task["statusMessage"]


def test_only_the_callers_own_timely_and_declared_questions_are_shown():
    late, for_others = (
        replace(FORM, key="late", deadline=1002),
        replace(FORM, key="others", audience="ops", in_console=True),
    )
    assert seen(questions=(FORM, URL, late, for_others))["inputRequests"] == {"f": FORM.request}


def test_promise_5_ttl_is_null_at_any_age_and_then_reaches_to_the_end_of_retention():
    assert seen(now=1e9)["ttlMs"] is None
    ended = {"end": "completed", "ended_at": 5000}
    assert seen(now=5001, **ended)["ttlMs"] == (5000 - 1000 + 60) * 1000
    assert seen(now=5001, **ended) == seen(now=5059, **ended)


@given(ages, ages)
def test_the_poll_interval_is_a_whole_number_in_bounds_that_grows_with_age(first, second):
    earlier, later = (poll_interval_ms(RUNNING, 1000 + age) for age in sorted((first, second)))
    assert 250 <= earlier <= later <= 30_000
    assert isinstance(later, int)


def test_polling_is_quick_while_young_or_just_answered():
    assert [poll_interval_ms(RUNNING, 1000 + age) for age in (0, 2, 60, 86_400)] == [250, 250, 6000, 30_000]
    assert poll_interval_ms(replace(RUNNING, answered_at=90_000), 90_001) == 250


@given(st.text(st.characters(exclude_categories=())), st.integers(1, 20))
def test_clipped_text_fits_and_can_be_encoded(text, limit):
    assert len(clip(text, limit).encode().decode()) == min(len(text), limit)
