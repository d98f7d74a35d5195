"""Holds a history against the ten promises. Each check yields what it finds wrong with one job."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import msgspec

from longcall.core.journal import Answered, Entry, EventSent, StepEnded
from longcall.core.task import Task
from tests.faults.clients import is_retryable
from tests.faults.history import PRIVATE_WORD, TOKEN_WORD, Effect, History, Job, Json
from tests.support.wire import ENDED, accept, text_of

WEEK_MS = 7 * 24 * 3600 * 1000
CLOCK_SLACK_MS = 10_000  # the rig may set the clock back between a task's start and its end
GATES = ("staging", "production")


class Violation(NamedTuple):
    promise: str
    job: str
    what: str


@dataclass
class Case:
    """A job, with what ran for it and what the store kept of it."""

    job: Job
    effects: list[Effect]
    task: Task | None
    journal: list[Entry]

    def __post_init__(self) -> None:
        self.polls = self.job.replies("tasks/get")
        self.end = next((poll for poll in self.polls if poll["status"] in ENDED), None)
        self.records = [entry for entry in self.journal if isinstance(entry, StepEnded) and entry.retry_at is None]
        self.receipts = {msgspec.json.decode(record.value) for record in self.records if record.error is None}
        self.answers = {entry.key: entry.response for entry in self.journal if isinstance(entry, Answered)}
        self.runs: defaultdict[str, list[Effect]] = defaultdict(list)
        for effect in self.effects:
            self.runs[effect.step].append(effect)

    def recorded(self, step: str) -> Effect | None:
        return next((run for run in self.runs.get(step, ()) if run.receipt in self.receipts), None)

    def yeses(self, gate: str) -> dict[str, float]:
        """When the client first sent a yes to each showing of this gate's question."""
        return {
            key: update.sent_at
            for update in reversed(self.job.sent("tasks/update"))
            for key, response in update.params["inputResponses"].items()
            if response == accept(ok=True) and gate in self.job.questions[key]
        }

    def approved(self, gate: str) -> bool:
        return any(self.answers.get(key) == accept(ok=True) for key in self.yeses(gate))


def acknowledged_means_stored(case: Case) -> Iterator[str]:
    job, answered, cancelled, paid = case.job, {}, False, False
    if job.task_ids and case.task is None:
        yield "its handle was given out, but the store has no such task"
    if len({*job.task_ids, *(effect.task for effect in case.effects)}) > 1:
        yield "a resent call made a second task"
    for method, params, _, reply, _ in job.exchanges:
        if reply is None:
            continue
        if method == "tasks/update":
            answered |= params["inputResponses"]
        elif method == "tasks/cancel":
            cancelled = True
        elif method == "tasks/get":
            if answered.keys() & reply.get("inputRequests", {}).keys():
                yield "a question was shown again after its answer was acknowledged"
            if cancelled and reply["status"] not in ENDED and not reply["statusMessage"].startswith("Stopping"):
                yield f"after its cancel was acknowledged, it said {reply['statusMessage']!r}"
        elif params["name"] == "pay" and not reply.get("isError"):
            paid = True
    if paid and not job.sent("tasks/cancel") and not any(isinstance(entry, EventSent) for entry in case.journal):
        yield "an acknowledged event is not in the journal"
    for key, response in answered.items():
        may_have_been_late = job.arguments["patience"] and case.answers.get(key) is None
        if case.answers.get(key) != response and not may_have_been_late:
            yield "an acknowledged answer is not in the journal"


def an_end_is_final(case: Case) -> Iterator[str]:
    if case.end:
        later = case.polls[case.polls.index(case.end) :]
        fields = ("status", "statusMessage", "result", "error", "lastUpdatedAt")
        if any(poll.get(field) != case.end.get(field) for poll in later for field in fields):
            yield f"it ended as {case.end['status']}, and changed afterwards"
        if case.task and case.task.end != case.end["status"]:
            yield f"its client saw it {case.end['status']}, but the store has it {case.task.end}"


def one_runner(case: Case) -> Iterator[str]:
    if len({record.slot for record in case.records}) < len({(each.slot, each.at) for each in case.records}):
        yield "a step has two results in the journal"
    lease_of = {effect.receipt: effect.lease for effect in case.effects}
    leases = [lease_of.get(msgspec.json.decode(record.value), 0) for record in case.records if record.error is None]
    if leases != sorted(leases):
        yield "a runner wrote after a later one had"
    for effect in case.effects:
        if effect.after and effect.after not in case.receipts:
            yield f"step {effect.step!r} ran on a result that the journal does not have"


def no_silent_repeat(case: Case) -> Iterator[str]:
    for step, runs in case.runs.items():
        if runs[0].once and len(runs) > 1:
            yield f"{step!r} may run at most once, and ran {len(runs)} times"
        if len({run.key for run in runs}) > 1:
            yield f"{step!r} ran with different idempotency keys"
        # A runner that was frozen just before a step cannot know that it has lost its lease. Its result is refused.
        if (kept := case.recorded(step)) and any(run.at > kept.at and run.lease >= kept.lease for run in runs):
            yield f"{step!r} ran again after the run that was recorded"
    if len({runs[0].key for runs in case.runs.values()}) < len(case.runs):
        yield "two steps shared an idempotency key"


def live_work_never_expires(case: Case) -> Iterator[str]:
    for poll in case.polls:
        kept_long_enough = (poll["ttlMs"] or 0) > WEEK_MS - CLOCK_SLACK_MS
        if not (kept_long_enough if poll["status"] in ENDED else poll["ttlMs"] is None):
            yield f"it was {poll['status']} with a ttlMs of {poll['ttlMs']}"


def only_the_owner(case: Case) -> Iterator[str]:
    for real, unknown in case.job.intrusions:
        errors = [each.error for each in (real, unknown) if each.error and not is_retryable(each.error)]
        if real.reply is not None or errors[:1] != errors[-1:]:
            yield f"a stranger's {real.method} got {real.reply or real.error}"
    if TOKEN_WORD.encode() in msgspec.json.encode([case.task, case.journal]):
        yield "its bearer token was stored"


def only_a_yes_is_a_yes(case: Case) -> Iterator[str]:
    for gate in GATES:
        for run in case.runs.get(gate, ()):
            if not (case.approved(gate) and min(case.yeses(gate).values()) < run.at):
                yield f"it went to {gate} unapproved"


def questions_stay_out_of_sight(case: Case) -> Iterator[str]:
    for poll in case.polls:
        if PRIVATE_WORD in json.dumps(poll | {"inputRequests": None}):
            yield "a question or answer showed in its status or result"


def nothing_hangs_unseen(case: Case) -> Iterator[str]:
    for exchange in case.job.exchanges:
        if exchange.error and not is_retryable(exchange.error):
            yield f"{exchange.method} was refused for good: {exchange.error}"
    if not case.job.finished:
        yield f"it never ended; the last reply was {case.job.exchanges[-1:]}"
    if not all(poll.get("statusMessage") for poll in case.polls):
        yield "a status said nothing"


def a_task_is_its_call(case: Case) -> Iterator[str]:
    job, end = case.job, case.end
    if job.held:
        if job.task_ids:
            yield "a client without the extension got a handle"
        end = {"status": "completed", "result": job.replies("tools/call")[-1]} if job.finished else None
    if end is None:
        return
    if end["status"] == "cancelled":
        if not job.sent("tasks/cancel") or job.sent("tasks/cancel")[0].sent_at > _first_seen(job, end):
            yield "it was cancelled, but not by its owner"
    elif not _is_right(case, end):
        yield f"it ended with {end.get('result') or end.get('error')}"
    elif end["status"] == "completed":
        for step in _steps_due(case):
            in_doubt = any(each.error and each.slot[1] == f"step:{step}" for each in case.records)
            if not (case.recorded(step) or in_doubt):
                yield f"it completed without its step {step!r}"


def clean_up_runs(case: Case) -> Iterator[str]:
    if case.end and "lock" in case.runs and not case.recorded("unlock"):
        yield f"it ended {case.end['status']} with its lock still taken"


def _first_seen(job: Job, poll: Json) -> float:
    return next(each.sent_at for each in job.exchanges if each.reply is poll)


def _is_right(case: Case, end: Json) -> bool:
    job = case.job
    if end["status"] == "failed":
        expected = ["may have had effects", *["refused"] * (job.arguments.get("ending") == "protocol error")]
        return job.tool == "charge" and any(words in end["error"]["message"] for words in expected)
    if end["result"].get("isError"):
        return job.arguments.get("ending") == "tool error"
    refused = next((gate for gate in GATES if not case.approved(gate)), None)
    texts = {
        "release": f"stopped before {refused}" if refused else "released",
        "campaign": "6 mails",
        "migration": "migrated",
        "order": f"paid by {job.name}",
        "charge": job.arguments.get("ending") == "result" and "charged",
        "refresh": "refreshed",
    }
    return text_of(end) == texts[job.tool]


def _steps_due(case: Case) -> list[str]:
    steps = {
        "release": ["lock", "build", *filter(case.approved, GATES), "unlock"],
        "campaign": [f"{verb} {number}" for verb in ("draft", "mail") for number in range(6)],
        "migration": ["copy", "swap"],
        "order": ["reserve", "dispatch"],
    }
    return steps.get(case.job.tool, [])


def _overlaps(cases: list[Case]) -> Iterator[Violation]:
    lanes = defaultdict(list)
    for case in cases:
        if case.job.tool == "migration" and (copy := case.recorded("copy")):
            lanes[case.job.arguments["table"]].append((copy.at, (case.recorded("swap") or copy).at, case.job.name))
    for spans in lanes.values():
        for (_, until, first), (since, _, second) in pairwise(sorted(spans)):
            if since < until:
                yield Violation("one_per", second, f"it ran while {first} had the same table")


CHECKS: list[Callable[[Case], Iterator[str]]] = [
    acknowledged_means_stored,
    an_end_is_final,
    one_runner,
    no_silent_repeat,
    live_work_never_expires,
    only_the_owner,
    only_a_yes_is_a_yes,
    questions_stay_out_of_sight,
    nothing_hangs_unseen,
    a_task_is_its_call,
    clean_up_runs,
]


def violations(history: History) -> list[Violation]:
    effects = defaultdict(list)
    for effect in history.effects:
        effects[effect.job].append(effect)
    cases = []
    for job in history.jobs:
        task_id = next(iter([*job.task_ids, *(effect.task for effect in effects[job.name])]), "")
        cases.append(Case(job, effects[job.name], history.tasks.get(task_id), history.journals.get(task_id, [])))
    found = [
        Violation(check.__name__, case.job.name, what) for case in cases for check in CHECKS for what in check(case)
    ]
    found += _overlaps(cases)
    found += [Violation("stays_up", "", what) for what in history.exits]
    for promise, words in [
        ("questions_stay_out_of_sight", PRIVATE_WORD),
        ("only_the_owner", TOKEN_WORD),
        ("stays_up", "A background chore failed"),
    ]:
        if words in history.logs:
            found.append(Violation(promise, "", f"a log says {words!r}"))
    return list(dict.fromkeys(found))
