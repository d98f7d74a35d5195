"""Small changes to a true history, each of which breaks one promise."""

from copy import deepcopy

import msgspec
from msgspec.structs import replace

from longcall.core.journal import Answered, StepEnded
from tests.faults.history import PRIVATE_WORD, TOKEN_WORD, Exchange, History, Job
from tests.support.wire import accept

FORGERIES = []


def one_release(history: History) -> History:
    """A copy of the history of one release that was seen at its gates and went all the way."""
    job = next(
        job
        for job in history.jobs
        if job.finished and "released" in str(job.exchanges[-1]) and not job.arguments["patience"]
    )
    (task_id,) = job.task_ids
    effects = [effect for effect in history.effects if effect.job == job.name]
    return deepcopy(
        History([job], effects, {task_id: history.tasks[task_id]}, {task_id: history.journals[task_id]}, "", [], [])
    )


def breaks(promise):
    return lambda forge: FORGERIES.append((promise, forge)) or forge


def polls(history):
    return history.jobs[0].replies("tasks/get")


def journal(history):
    return next(iter(history.journals.values()))


def drop(history, unwanted):
    journal(history)[:] = [entry for entry in journal(history) if not unwanted(entry)]


def last_run(history, step):
    return [effect for effect in history.effects if effect.step == step][-1]


@breaks("acknowledged_means_stored")
def lose_the_task(history):
    history.tasks.clear()


@breaks("acknowledged_means_stored")
def lose_the_answers(history):
    drop(history, lambda entry: isinstance(entry, Answered))


@breaks("acknowledged_means_stored")
def ignore_a_cancel(history):
    history.jobs[0].exchanges.insert(0, Exchange("tasks/cancel", {}, 0, reply={}))


@breaks("an_end_is_final")
def end_twice(history):
    polls(history)[-1]["status"] = "cancelled"


@breaks("one_runner")
def record_a_step_twice(history):
    record = [entry for entry in journal(history) if isinstance(entry, StepEnded)][-1]
    journal(history).append(replace(record, at=record.at + 1))


@breaks("no_silent_repeat")
def repeat_a_recorded_step(history):
    run = last_run(history, "unlock")
    history.effects.append(run._replace(receipt="another", lease=run.lease + 1, at=run.at + 1))


@breaks("no_silent_repeat")
def repeat_an_at_most_once_step(history):
    history.effects += [last_run(history, "lock")._replace(step="mail", once=True, key="own")] * 2


@breaks("live_work_never_expires")
def give_live_work_a_ttl(history):
    polls(history)[0]["ttlMs"] = 60_000


@breaks("only_the_owner")
def tell_a_stranger_that_it_exists(history):
    refusals = [Exchange("tasks/get", {}, 0, error={"code": -32602, "message": why}) for why in ("Not yours", "None")]
    history.jobs[0].intrusions.append(tuple(refusals))


@breaks("only_the_owner")
def store_the_token(history):
    journal(history)[0] = replace(journal(history)[0], meta={"token": TOKEN_WORD})


@breaks("only_a_yes_is_a_yes")
def take_a_no_for_a_yes(history):
    history.effects.append(last_run(history, "unlock")._replace(step="production"))
    for update in history.jobs[0].sent("tasks/update"):
        update.params["inputResponses"] = dict.fromkeys(update.params["inputResponses"], accept(ok=False))


@breaks("questions_stay_out_of_sight")
def show_the_question(history):
    polls(history)[0]["statusMessage"] = PRIVATE_WORD


@breaks("nothing_hangs_unseen")
def never_end(history):
    history.jobs[0].finished = False


@breaks("a_task_is_its_call")
def give_another_result(history):
    for poll in polls(history):
        if "result" in poll:
            poll["result"]["content"][0]["text"] = "stopped before staging"


@breaks("clean_up_runs")
def keep_the_lock(history):
    drop(history, lambda entry: isinstance(entry, StepEnded) and entry.slot[1] == "step:unlock")


@breaks("one_per")
def share_a_table(history):
    run = last_run(history, "unlock")
    record = [entry for entry in journal(history) if isinstance(entry, StepEnded)][-1]
    for name, times in {"first": (1, 3), "second": (2, 4)}.items():
        history.jobs.append(Job(name, "migration", {"table": 1}))
        for step, at in zip(("copy", "swap"), times, strict=True):
            history.effects.append(run._replace(job=name, task=name, step=step, at=at, receipt=step))
            receipt = msgspec.Raw(msgspec.json.encode(step))
            history.journals.setdefault(name, []).append(replace(record, value=receipt))
