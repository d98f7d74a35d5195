"""Asks something and waits for a valid answer, across restarts."""

import secrets
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from longcall.core import lifecycle
from longcall.core.digest import digest
from longcall.core.errors import AnswerTimeout, Declined, Dismissed, ReplayMismatch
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
    with_url,
)
from longcall.core.task import Page, Question
from longcall.runtime.announcing import announce
from longcall.runtime.branch import Branch, label, operation
from longcall.runtime.run import Run
from longcall.runtime.waits import Wait

Check = Callable[[Json], str | None]
"""Says why a response that fits the form is still not acceptable."""


class Asking:
    """One question, from first showing to its final answer. Each showing has a key of its own."""

    def __init__(
        self,
        run: Run,
        branch: Branch,
        slot: Slot,
        request: Json,
        *,
        check: Check | None = None,
        timeout: float | None = None,
        audience: str | None = None,
        page: Page | None = None,
    ) -> None:
        if page is None or page.target:
            check_request(request, run.settings)
        self._run, self._branch, self._slot = run, branch, slot
        self._request, self._check, self._timeout = request, check, timeout
        self._audience, self._page = audience, page
        self._digest = digest(request, audience, page and page.kind)
        self._asked = run.history.asked.get(slot)

    async def response(self) -> Json | None:
        """The valid response, or None if the time ran out."""
        run, slot = self._run, self._slot
        if slot in run.history.passed and not run.sealed:
            return await self._replay(run.history.passed[slot])
        async with operation(run, self._branch, slot):
            try:
                response, gave_up = await self._until_valid()
            except BaseException:
                if self._asked and not run.sealed:
                    run.recorder.write(then=partial(lifecycle.withdraw, keys=[self._asked.key])).cancel()
                raise
        run.recorder.note(Passed(at=run.now(), slot=slot, choice=MAX_INVALID_ANSWERS if gave_up else None))
        return response

    async def _replay(self, passed: Passed) -> Json | None:
        assert self._asked is not None
        if self._asked.digest != self._digest:
            await self._mismatch("differs from the one that was answered, and work followed on that answer")
        if passed.choice == MAX_INVALID_ANSWERS:
            return DISMISSED
        if (response := self._run.history.answers[self._asked.key].response) is None:
            return None
        if self._problem(response):
            await self._mismatch("no longer accepts the answer that it was given")
        return self._tidy(response)

    async def _until_valid(self) -> tuple[Json | None, bool]:
        run, asked = self._run, self._asked
        await self._wait(Wait(lambda: run.history.length >= run.task.entries))
        if asked is None:
            asked = await self._show()
        elif asked.key not in run.history.answers:
            if asked.digest != self._digest or not lifecycle.is_open(run.task, asked.key):
                asked = await self._show(reworded=asked.reworded)
        elif asked.digest != self._digest:
            if asked.reworded:
                await self._mismatch("is worded differently on every replay; put what varies in a step")
            asked = await self._show(reworded=True)
        while (response := await self._answer_to(asked)) is not None:
            if not (problem := self._problem(response)):
                return self._tidy(response), False
            if asked.invalid_answers + 1 >= MAX_INVALID_ANSWERS:
                if not mode_of(self._request):
                    await run.fail(ReplayMismatch(f"The client gave no valid {self._request['method']} response"))
                return DISMISSED, True
            asked = await self._show(asked.invalid_answers + 1, asked.reworded, problem)
        return None, False

    async def _show(self, invalid_answers: int = 0, reworded: bool = False, problem: str | None = None) -> Asked:
        run, earlier = self._run, self._asked
        limit = run.settings.max_open_questions
        if earlier and lifecycle.is_open(run.task, earlier.key):
            await run.write(then=partial(lifecycle.withdraw, keys=[earlier.key]))
        request = with_reason(self._request, problem)
        if self._page:  # the server that shows the question puts its own address in front
            request = with_url(request, f"/{self._page.kind}/{run.task.id}/{secrets.token_urlsafe(32)}")
        if run.secrets and mode_of(request):
            request = {
                **request,
                "params": {**request["params"], "message": run.secrets.mask(request["params"]["message"])},
            }
        in_console = bool(self._audience or (run.worker.questions_in_console and mode_of(request)))
        while True:
            await self._wait(Wait(lambda: len(run.task.questions) < limit or self._is_pointless()))
            fresh_deadline = None if self._timeout is None else run.now() + self._timeout
            self._asked = asked = Asked(
                at=run.now(),
                slot=self._slot,
                digest=self._digest,
                key=secrets.token_hex(8),  # random, so nobody can answer a question before seeing it
                request=request,
                deadline=earlier.deadline if earlier and problem else fresh_deadline,
                audience=self._audience,
                invalid_answers=invalid_answers,
                reworded=reworded,
            )
            question = Question(asked.key, request, asked.deadline, self._audience, in_console, self._page)
            opened: list[bool] = []
            ask = partial(lifecycle.ask, question=question, asked=asked, max_open=limit)
            await run.write(then=lifecycle.noting_effect(ask, opened))
            if opened[-1]:
                return asked

    async def _answer_to(self, asked: Asked) -> Json | None:
        run, key = self._run, asked.key
        answers = run.history.answers

        def is_settled() -> bool:
            return key in answers or self._is_pointless()

        while key not in answers and (asked.deadline is None or run.now() < asked.deadline):
            retry_at = await announce(run, asked) if run.worker.question_hooks and mode_of(asked.request) else None
            until = min((time for time in (retry_at, asked.deadline) if time is not None), default=None)
            await self._wait(Wait(is_settled, until, question_key=key))
        if key not in answers:  # the deadline passed, but an answer may still win the race to the store
            await run.write(then=partial(lifecycle.expire, key=key))
            await self._wait(Wait(is_settled))
        return answers[key].response

    async def _wait(self, wait: Wait) -> None:
        await self._run.wait(wait)
        if self._is_pointless():
            self._run.was_interrupted |= bool(self._run.task.stop)
            await self._run.refuse()

    def _is_pointless(self) -> bool:
        return bool(self._run.task.stop) or self._branch.abandoned

    def _tidy(self, response: Json) -> Json:
        return response if self._page else tidy_answer(self._request, response)

    def _problem(self, response: Json) -> str | None:
        problem = answer_problem(self._request, response)
        return problem or (self._check(self._tidy(response)) if self._check else None)

    async def _mismatch(self, how: str) -> NoReturn:
        _, name, earlier_uses = self._slot
        hint = "" if ":" in name else f" (it has no name=, so it is matched by its place: number {earlier_uses + 1})"
        await self._run.fail(ReplayMismatch(f"The workflow's code changed: its {label(name)} {how}{hint}"))


def accepted(response: Json | None) -> Json:
    """The content of an accepted answer; for any other, the `NoAnswer` that says which."""
    if response is None:
        raise AnswerTimeout("Nobody answered the question in time.")
    if response["action"] == "decline":
        raise Declined("The question was declined.")
    if response is DISMISSED:
        raise Dismissed(f"The question got {MAX_INVALID_ANSWERS} invalid answers, and counts as dismissed.")
    if response["action"] != "accept":
        raise Dismissed("The question was dismissed without an answer.")
    content: Json = response["content"]
    return content


def unnamed_slot(branch: Branch, request: Json) -> Slot:
    """A plain task's question has no name: its wording is its identity."""
    return branch.slot(f"request:{digest(request)[:12]}", any_task=True)


async def ask_unnamed(run: Run, branch: Branch, request: Json, check: Check | None) -> Json:
    return await Asking(run, branch, unnamed_slot(branch, request), request, check=check).response() or DISMISSED
