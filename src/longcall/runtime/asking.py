"""Asks the caller something and waits for a valid answer, across restarts."""

import secrets
from collections.abc import Callable
from functools import partial

from longcall.core import lifecycle
from longcall.core.digest import digest
from longcall.core.errors import ReplayMismatch
from longcall.core.journal import Asked, Passed, Slot
from longcall.core.protocol import Json
from longcall.core.questions import (
    DISMISSED,
    MAX_INVALID_ANSWERS,
    answer_problem,
    check_request,
    mode_of,
    tidy_answer,
    with_reason,
)
from longcall.core.task import Task
from longcall.runtime.branch import Branch, label, operation
from longcall.runtime.run import Run
from longcall.runtime.waits import Wait

Check = Callable[[Json], str | None]
"""Says why a response that fits the form is still not acceptable."""


class Asking:
    """One question, from first showing to its final answer. Each showing has a key of its own."""

    def __init__(
        self, run: Run, branch: Branch, slot: Slot, request: Json, check: Check | None, timeout: float | None = None
    ) -> None:
        check_request(request, run.settings.max_url_chars)
        self._run, self._branch, self._slot = run, branch, slot
        self._request, self._check, self._timeout = request, check, timeout
        self._digest = digest(request)
        self._asked = run.history.asked.get(slot)

    async def response(self) -> Json | None:
        """The valid response, or None if the time ran out."""
        run, slot = self._run, self._slot
        if slot in run.history.passed and slot not in run.history.interrupted and not run.sealed:
            return await self._replay(run.history.passed[slot])
        async with operation(run, self._branch, slot):
            try:
                response, gave_up = await self._until_valid()
            except BaseException:
                if self._asked and not run.sealed and lifecycle.is_open(run.task, self._asked.key):
                    run.recorder.write(then=partial(lifecycle.withdraw, keys=[self._asked.key])).cancel()
                raise
        run.recorder.note(Passed(at=run.now(), slot=slot, choice=MAX_INVALID_ANSWERS if gave_up else None))
        return response

    async def _replay(self, passed: Passed) -> Json | None:
        assert self._asked is not None
        if self._asked.digest != self._digest:
            await self._mismatch(
                "is worded differently from the one that was answered, and work followed on that answer"
            )
        if passed.choice == MAX_INVALID_ANSWERS:
            return DISMISSED
        if (response := self._run.history.answers[self._asked.key].response) is None:
            return None
        if self._problem(response):
            await self._mismatch("no longer accepts the answer that it was given")
        return tidy_answer(self._request, response)

    async def _until_valid(self) -> tuple[Json | None, bool]:
        asked, answers = self._asked, self._run.history.answers
        if asked is None:
            asked = await self._show()
        elif asked.digest != self._digest:
            answered = asked.key in answers
            if answered and asked.reworded:
                await self._mismatch("is worded differently on every replay; put what varies in a step")
            asked = await self._show(reworded=answered or asked.reworded)
        while (response := await self._answer_to(asked)) is not None:
            if not (problem := self._problem(response)):
                return tidy_answer(self._request, response), False
            if asked.invalid_answers + 1 >= MAX_INVALID_ANSWERS:
                if not mode_of(self._request):
                    await self._run.fail(ReplayMismatch(f"The client gave no valid {self._request['method']} response"))
                return DISMISSED, True
            asked = await self._show(asked.invalid_answers + 1, asked.reworded, problem)
        return None, False

    async def _show(self, invalid_answers: int = 0, reworded: bool = False, problem: str | None = None) -> Asked:
        run, earlier = self._run, self._asked
        limit = run.settings.max_open_questions
        if earlier and lifecycle.is_open(run.task, earlier.key):
            await run.write(then=partial(lifecycle.withdraw, keys=[earlier.key]))
        while True:
            await self._wait(Wait(lambda: len(run.task.questions) < limit or self._is_pointless()))
            fresh_deadline = None if self._timeout is None else run.now() + self._timeout
            self._asked = asked = Asked(
                at=run.now(),
                slot=self._slot,
                digest=self._digest,
                key=secrets.token_hex(8),  # random, so nobody can answer a question before seeing it
                request=with_reason(self._request, problem),
                deadline=earlier.deadline if earlier and problem else fresh_deadline,
                invalid_answers=invalid_answers,
                reworded=reworded,
            )
            opened = False

            def ask(task: Task, now: float, asked: Asked = asked) -> lifecycle.Change:
                nonlocal opened
                change = lifecycle.ask(task, now, asked, limit)
                opened = bool(change.entries)
                return change

            await run.write(then=ask)
            if opened:
                return asked

    async def _answer_to(self, asked: Asked) -> Json | None:
        run, key = self._run, asked.key
        answers = run.history.answers
        if key not in answers and not lifecycle.is_open(run.task, key) and run.history.length >= run.task.entries:
            asked = await self._show(asked.invalid_answers, asked.reworded)  # it was withdrawn meanwhile
            key = asked.key
        await self._wait(Wait(lambda: key in answers or self._is_pointless(), asked.deadline, question_key=key))
        if key not in answers:  # the deadline passed, but an answer may still win the race to the store
            await run.write(then=partial(lifecycle.expire, key=key))
            await self._wait(Wait(lambda: key in answers or self._is_pointless()))
        return answers[key].response

    async def _wait(self, wait: Wait) -> None:
        await self._run.wait(wait)
        if self._is_pointless():
            self._run.was_interrupted |= bool(self._run.task.stop)
            await self._run.refuse()

    def _is_pointless(self) -> bool:
        return bool(self._run.task.stop) or self._branch.abandoned

    def _problem(self, response: Json) -> str | None:
        problem = answer_problem(self._request, response)
        return problem or (self._check(tidy_answer(self._request, response)) if self._check else None)

    async def _mismatch(self, how: str) -> None:
        await self._run.fail(ReplayMismatch(f"The workflow's code changed: its {label(self._slot[1])} {how}"))


async def ask_unnamed(run: Run, branch: Branch, request: Json, check: Check | None) -> Json:
    """A question from SDK code, which gives it no name: its wording is its identity."""
    slot = branch.slot(f"request:{digest(request)[:12]}", any_task=True)
    return await Asking(run, branch, slot, request, check).response() or DISMISSED
