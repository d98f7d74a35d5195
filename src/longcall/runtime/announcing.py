"""Calls the author's `on_question` hooks, until each has once returned."""

from contextvars import copy_context
from functools import partial

from longcall.core.journal import Announced, Asked
from longcall.runtime.background import log
from longcall.runtime.hooks import OpenQuestion
from longcall.runtime.run import Run
from longcall.runtime.scope import Scope
from longcall.runtime.work import call_to_exit

HOOK_SECONDS = 15
LONGEST_BACKOFF_SECONDS = 3600


async def announce(run: Run, asked: Asked) -> float | None:
    """Tries the hooks that are due, and returns when to try again, if ever."""
    earlier = run.history.announced.get(asked.key) or Announced(at=0, key=asked.key, retry_at=0)
    if earlier.retry_at is None or earlier.retry_at > run.now():
        return earlier.retry_at
    with run.busy():
        console_url = await run.worker.site.find_url()
    question = OpenQuestion(
        task_id=run.task.id,
        tool=run.task.tool,
        message=asked.request["params"]["message"],
        approvers=asked.audience,
        caller=run.history.call.caller,
        deadline=asked.deadline,
        console_url=console_url,
        key=asked.key,
    )
    hooks, done = run.worker.question_hooks, set(earlier.done)
    with run.busy():
        for index in sorted(set(range(len(hooks))) - done):
            try:
                await call_to_exit(partial(hooks[index], question), Scope(run), copy_context(), HOOK_SECONDS)
                done.add(index)
            except Exception:
                log.warning("Task %s: an on_question hook failed, and will be tried again", run.task.id, exc_info=True)
    backoff = min(run.settings.retry_seconds * 2 ** min(earlier.tries, 30), LONGEST_BACKOFF_SECONDS)
    retry_at = None if len(done) >= len(hooks) else run.now() + backoff
    announced = Announced(at=run.now(), key=asked.key, done=tuple(done), tries=earlier.tries + 1, retry_at=retry_at)
    run.history.announced[asked.key] = announced
    await run.write(announced)
    return retry_at
