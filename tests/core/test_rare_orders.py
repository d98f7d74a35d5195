"""Orders of events that are too rare for the state machine to meet on every run."""

from functools import partial

import pytest

from longcall.core import lifecycle
from longcall.core.errors import LeaseLost
from longcall.core.journal import Asked, StepEnded, StepStarted
from longcall.core.task import URGENT, Question, Report, Task

NOW = 100.0
SLOT = ("/", "step", 0)
WORKFLOW = {"is_workflow": True, "resumable": True}
CLAIM = partial(lifecycle.claim, worker="a", home="")
DIE = partial(lifecycle.lose, worker="a", max_crashes=3)
CANCEL = partial(lifecycle.request_stop, stop=lifecycle.CANCEL)
ASK = partial(
    lifecycle.ask,
    question=Question("key", {}),
    asked=Asked(at=NOW, slot=SLOT, digest="", key="key", request={}),
    max_open=1,
)
ANSWER = partial(lifecycle.answer, responses={"key": {"action": "decline"}}, by="", via="client", audience=None)
PARK = partial(lifecycle.park, until=None, seen_entries=2)


def after(*transitions, **fields) -> Task:
    task = Task(id="t", tool="tool", created_at=NOW, updated_at=NOW, due_at=NOW, **fields)
    for transition in transitions:
        task = transition(task, NOW).task
    return task


def writing(*entries, lease=3):
    return partial(lifecycle.record, lease=lease, report=Report(), run_seconds=0, entries=entries)


def test_an_answer_wakes_the_task_whichever_side_of_parking_it_lands():
    assert after(CLAIM, ASK, PARK, **WORKFLOW).due_at is None
    assert after(CLAIM, ASK, PARK, ANSWER, **WORKFLOW).due_at == NOW
    assert after(CLAIM, ASK, ANSWER, PARK, **WORKFLOW).due_at == NOW


def test_a_cancelled_workflow_is_due_for_clean_up_whichever_side_of_parking_the_cancel_lands():
    for order in ((PARK, CANCEL), (CANCEL, PARK), (CANCEL, DIE)):
        task = after(CLAIM, ASK, *order, **WORKFLOW)
        assert (task.end, task.due_at) == (None, URGENT)


def test_a_question_that_was_answered_first_does_not_also_expire():
    answered = after(CLAIM, ASK, ANSWER)
    assert lifecycle.expire(answered, NOW, "key").task == answered


def test_promise_3_a_runner_is_refused_even_if_its_own_worker_has_the_task_again():
    with pytest.raises(LeaseLost):
        after(CLAIM, DIE, CLAIM, writing(lease=1), resumable=True)


def test_only_crashes_without_progress_add_up():
    twice = (CLAIM, DIE, CLAIM, DIE, CLAIM)
    started, ended = StepStarted(at=NOW, slot=SLOT, digest=""), StepEnded(at=NOW, slot=SLOT, digest="", started_at=NOW)
    assert after(*twice, **WORKFLOW).end is None
    assert after(*twice, writing(started), DIE, **WORKFLOW).end == "failed"
    assert after(*twice, writing(ended), DIE, **WORKFLOW).end is None


def test_a_task_that_ended_in_its_lane_is_due_only_to_pass_the_lane_on():
    assert after(CANCEL, lane="lane").due_at == URGENT
    assert after(CANCEL, lifecycle.lane_passed, lifecycle.unblock, lane="lane").due_at is None


def test_a_dedupe_key_is_freed_only_by_a_task_that_did_nothing():
    keyed = {"unique_key": "key", "call_digest": "digest"}
    assert after(CANCEL, **keyed).unique_key is None
    assert after(CLAIM, DIE, **keyed).unique_key == "key"
    assert after(CANCEL, unique_key="a resent round's nonce").unique_key is not None


def test_a_late_answer_stores_the_timeout_so_that_a_clock_set_back_does_not_reopen_the_question():
    questions = (Question("late", {}, deadline=10), Question("open", {}, deadline=99))
    task = Task(id="t", tool="deploy", created_at=0, updated_at=0, questions=questions, due_at=10)
    yes = {"late": {"action": "accept", "content": {"ok": True}}}

    change = lifecycle.answer_or_time_out(task, 11, yes, by="", via="client")
    assert [(entry.key, entry.response) for entry in change.entries] == [("late", None)]
    assert change.task.questions == questions[1:]
    assert lifecycle.answer_or_time_out(change.task, 8, yes, by="", via="client").task is change.task
