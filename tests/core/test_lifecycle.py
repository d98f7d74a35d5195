"""Any order of callers, workers, runners and crashes keeps a task's promises."""

from functools import partial
from itertools import product

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from longcall.core import lifecycle
from longcall.core.errors import LeaseLost, TaskEnded
from longcall.core.journal import Answered, Asked, Round
from longcall.core.lifecycle import Change, Outcome, Transition
from longcall.core.questions import form_request
from longcall.core.settings import Settings
from longcall.core.status import Snapshot, view
from longcall.core.task import Hold, Question, Report, Stop, Task

MAX_OPEN, MAX_CRASHES = 2, 2
FORM = form_request("Go on?", {"properties": {}})
RESULT = Outcome("completed", b"{}")
BOOKKEEPING = [
    lifecycle.abandon,
    lifecycle.mark_delivered,
    lifecycle.unblock,
    lifecycle.lane_passed,
    lifecycle.end_hold,
    partial(lifecycle.postpone, seconds=1),
    partial(lifecycle.adopt, home="stdio"),
    partial(lifecycle.adopt, home=""),
]
workers = st.sampled_from(["a", "b"])
homes = st.sampled_from(["", "", "", "stdio"])
audiences = st.sampled_from([None, None, "ops"])


def answering(key: str, audience: str | None, by: str) -> Transition:
    return partial(lifecycle.answer, responses={key: {"action": "accept"}}, by=by, via="console", audience=audience)


class Lifecycle(RuleBasedStateMachine):
    @initialize(
        kind=st.sampled_from(["plain", "repeatable", "workflow"]),
        lane=st.sampled_from([None, "lane"]),
        head_start=st.integers(0, 3),
    )
    def create(self, kind, lane, head_start):
        self.now, self.is_repeatable = 100.0, kind != "plain"
        self.task = Task(
            id="t",
            tool="tool",
            owner="ann",
            created_at=self.now,
            updated_at=self.now,
            due_at=self.now,
            lane=lane,
            is_workflow=kind == "workflow",
            resumable=self.is_repeatable,
            join_key="call",
            hold=Hold("a", 200),
        )
        self.keys: list[str] = []
        self.settled: list[str] = []
        self.leases: list[int] = []
        self.ending: tuple[object, ...] | None = None
        self.payload: bytes | None = None
        self.passed_lane_on = False
        self.is_midway = False
        """Whether code has begun that has neither ended nor reached a point from which it can go on."""
        self.may_rest = False
        """Whether the last runner parked having seen everything, with nothing new since."""
        if head_start > 0:  # chance alone seldom gets as far as a parked question
            self.claim("a", "")
        if head_start == 1 and self.is_repeatable:
            self.worker_dies("a")
        if head_start > 1:
            self.ask(10, None)
        if head_start > 2 and kind == "workflow":
            self.park(None, 0)

    def apply(self, transition: Transition) -> Change:
        before, change = self.task, transition(self.task, self.now)
        after = change.task
        assert after.version > before.version or change == Change(before), "a change that would not be stored"
        assert after.entries == before.entries + len(change.entries)
        assert after.updated_at >= before.updated_at
        assert before.stop in (None, after.stop), "the first stop stands"
        if change.payload is not None:
            assert after.end
            assert not before.end
            self.payload = change.payload
        self.settled += [entry.key for entry in change.entries if isinstance(entry, Answered)]
        self.may_rest &= not change.entries
        self.task = after
        return change

    def write(self, transition: Transition) -> Change:
        """A write by the runner that has the task."""
        task = self.task
        record = partial(lifecycle.record, lease=task.lease, report=task.report, run_seconds=0, entries=())
        return self.apply(lambda task, now: record(task, now).then(transition, now))

    def pick_key(self, index: int) -> str:
        return self.keys[-1 - index] if index < len(self.keys) else "never issued"

    @rule(seconds=st.sampled_from([1, 20]))
    def time_passes(self, seconds):
        self.now += seconds

    # Callers.

    @rule(index=st.integers(0, 2), audience=audiences)
    def answer(self, index, audience):
        self.apply(answering(self.pick_key(index), audience, "bob"))

    @rule()
    def send_event(self):
        send = partial(lifecycle.send_event, name="event", value=1, max_entries=1000)
        if self.task.end or self.task.stop:
            with pytest.raises(TaskEnded):
                self.apply(send)
        else:
            assert self.apply(send).entries

    @precondition(lambda self: self.task.version > 6 or self.task.lane)  # else most runs would end at once
    @rule(stop=st.sampled_from([lifecycle.CANCEL, Stop("failed", "Too slow")]))
    def stop(self, stop):
        before = self.task
        after = self.apply(partial(lifecycle.request_stop, stop=stop)).task
        assert after.stop or before.end

    @rule(transition=st.sampled_from(BOOKKEEPING))
    def bookkeeping(self, transition):
        before = self.task
        assert self.apply(transition).task.worker == before.worker
        self.passed_lane_on |= transition is lifecycle.lane_passed and bool(self.task.end)

    # Workers.

    @rule(worker=workers, home=homes)
    def claim(self, worker, home):
        before = self.task
        after = self.apply(partial(lifecycle.claim, worker=worker, home=home)).task
        is_due = not before.end and before.due_at is not None and before.due_at <= self.now
        assert (after != before) == (is_due and not before.worker and home == before.home)
        if after != before:
            assert self.is_repeatable or not self.is_midway, "plain work that was cut off ran again"
            assert after.lease not in self.leases
            self.leases.append(after.lease)
            self.is_midway |= not after.resumable
            self.may_rest = False

    @precondition(lambda self: self.task.lane and not self.task.lease and not self.task.end)
    @rule(is_stale=st.booleans())
    def block(self, is_stale):
        before = self.task
        after = self.apply(partial(lifecycle.block, seen_version=before.version - is_stale)).task
        assert after == before if is_stale else after.blocked

    @rule(worker=workers)
    def worker_dies(self, worker):
        before = self.task
        after = self.apply(partial(lifecycle.lose, worker=worker, max_crashes=MAX_CRASHES)).task
        assert after.worker is None if before.worker == worker else after == before
        if after.end and not (before.end or before.stop):
            assert after.end == "failed"
            assert b"died" in self.payload if before.resumable else b"may have had effects" in self.payload

    # Runners.

    @precondition(lambda self: self.leases)
    @rule(index=st.integers(0, 2), done=st.integers(0, 2))
    def report(self, index, done):
        lease = self.leases[-1 - index % len(self.leases)]
        record = partial(lifecycle.record, lease=lease, report=Report(done), run_seconds=1, entries=())
        if self.task.worker and lease == self.leases[-1]:
            assert self.apply(record).task.report.done == done
        else:
            with pytest.raises(LeaseLost):
                self.apply(record)

    @precondition(lambda self: self.task.worker)
    @rule(timeout=st.sampled_from([None, 10]), audience=audiences)
    def ask(self, timeout, audience):
        key, deadline = f"key {len(self.keys)}", timeout and self.now + timeout
        self.keys.append(key)
        asked = Asked(at=self.now, slot=("/", key, 0), digest="", key=key, request=FORM, deadline=deadline)
        has_room = not self.task.stop and len(self.task.questions) < MAX_OPEN
        self.write(
            partial(lifecycle.ask, question=Question(key, FORM, deadline, audience), asked=asked, max_open=MAX_OPEN)
        )
        assert lifecycle.is_open(self.task, key) == has_room

    @precondition(lambda self: self.task.worker and self.keys)
    @rule(index=st.integers(0, 2), expires=st.booleans())
    def close_question(self, index, expires):
        key = self.pick_key(index)
        self.write(partial(lifecycle.expire, key=key) if expires else partial(lifecycle.withdraw, keys=[key]))
        assert not lifecycle.is_open(self.task, key)

    @precondition(lambda self: self.task.worker)
    @rule()
    def next_round(self):
        if self.is_midway:
            self.write(partial(lifecycle.end_round, round=Round(at=self.now, number=0, requests={})))
        else:
            self.write(partial(lifecycle.begin_round, resumable=self.is_repeatable))
        self.is_midway = not self.is_midway

    @precondition(lambda self: self.task.worker and (self.task.is_workflow or not self.is_midway))
    @rule(seconds=st.sampled_from([None, 10]), unseen=st.integers(0, 1))
    def park(self, seconds, unseen):
        self.write(
            partial(lifecycle.park, until=seconds and self.now + seconds, seen_entries=self.task.entries - unseen)
        )
        self.may_rest = not unseen

    @precondition(lambda self: self.task.worker and self.task.version > 8)
    @rule(outcome=st.sampled_from([RESULT, lifecycle.failure("Broke"), None, "released"]))
    def let_go(self, outcome):
        stop = self.task.stop
        if outcome == "released":
            assert self.write(lifecycle.release).task.worker is None
        elif outcome or stop:
            assert self.write(partial(lifecycle.finish, outcome=outcome)).task.end == (outcome or stop).status

    @invariant()
    def promise_2_an_end_is_final(self):
        if self.task.end or self.ending:
            seen = view(Snapshot(self.task, self.now), {"elicitation": {}}, Settings()), self.payload, self.task.entries
            self.ending = self.ending or seen
            assert seen == self.ending
            assert (self.task.worker, self.task.questions, self.task.blocked) == (None, (), False)
            assert (self.payload is None) == (self.task.end == "cancelled")

    @invariant()
    def nothing_is_stranded(self):
        task = self.task
        if task.end:
            assert not task.lane or task.due_at is not None or self.passed_lane_on
            return
        assert not (task.worker and task.due_at is not None), "leased and due at once"
        if not (task.worker or task.blocked or (self.may_rest and not task.stop)):
            assert task.due_at is not None
            assert task.due_at <= self.now + 1, "no later than a postponement"

    @invariant()
    def promise_7_a_question_is_settled_once_and_none_outlives_a_stop(self):
        open_keys = [each.key for each in self.task.questions]
        assert len({*self.settled, *open_keys}) == len(self.settled) + len(open_keys)
        assert len(open_keys) <= (0 if self.task.stop else MAX_OPEN)

    # Transitions are pure, so each state can also be asked what would happen next.

    @invariant()
    def promise_7_an_answer_would_count_only_for_an_open_key_from_its_audience_in_time(self):
        task, questions = self.task, {each.key: each for each in self.task.questions}
        for key, audience, by, now in product(
            [*self.keys[-3:], "never issued"], [None, "ops"], ["ann", "bob"], [self.now, self.now + 10]
        ):
            question, change = questions.get(key), answering(key, audience, by)(task, now)
            is_theirs = question and question.audience == audience and not (audience and by == task.owner)
            if is_theirs and (question.deadline is None or now < question.deadline):
                assert [entry.key for entry in change.entries] == [key]
                assert task.worker or change.task.due_at <= now, "nobody would wake for the answer"
            else:
                assert change == Change(task)

    @invariant()
    def promise_4_a_crash_would_end_plain_work_and_repeated_crashes_any_work(self):
        if (task := self.task).worker and not task.stop:
            after = lifecycle.lose(task, self.now, task.worker, MAX_CRASHES).task
            is_once_too_often = task.crashes + 1 >= MAX_CRASHES and not task.questions
            assert bool(after.end) == (is_once_too_often or (self.is_midway and not self.is_repeatable))

    @invariant()
    def nothing_would_wake_an_ended_task(self):
        if self.task.end and self.task.due_at is None:
            assert {transition(self.task, self.now).task.due_at for transition in BOOKKEEPING} == {None}

    @invariant()
    def no_caller_could_end_a_task_whose_code_still_runs(self):
        if self.task.worker:
            stopping = lifecycle.request_stop(self.task, self.now, lifecycle.CANCEL)
            assert not stopping.then(lifecycle.abandon, self.now).task.end

    @invariant()
    def the_record_survives_storing(self):
        assert msgspec.json.decode(msgspec.json.encode(self.task), type=Task) == self.task


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=150, stateful_step_count=60)
