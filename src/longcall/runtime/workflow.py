"""The `flow` that a workflow's function is given."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Generator, Iterable
from functools import cached_property, partial
from typing import Any, TypeVar, TypeVarTuple, overload

from pydantic import BaseModel, SecretStr

from longcall.core.errors import ConfigurationError
from longcall.core.journal import Slot
from longcall.core.protocol import Json
from longcall.core.questions import CONFIRMATION, form_request, url_request
from longcall.core.settings import LONGEST_SECONDS, require_number
from longcall.runtime import pages, signals
from longcall.runtime.asking import Asking, Check, accepted
from longcall.runtime.awaited import must_be_awaited
from longcall.runtime.branch import Branch, branch_var
from longcall.runtime.forks import FanOut
from longcall.runtime.model_forms import form_schema, model_problem
from longcall.runtime.run import Run
from longcall.runtime.scope import scope_var
from longcall.runtime.steps import Step

T = TypeVar("T")
Item = TypeVar("Item")
Args = TypeVarTuple("Args")
Model = TypeVar("Model", bound=BaseModel)


class _Done:
    def __await__(self) -> Generator[None, None, None]:
        yield from ()


class Workflow:
    """The function runs again from its top after every crash and long wait, and these calls then answer from the
    journal. So effects, and anything that may differ between two runs, belong in steps."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @property
    def task_id(self) -> str:
        return self._run.task.id

    @overload
    async def step(
        self,
        name: str,
        fn: Callable[[*Args], Awaitable[T]],
        *args: *Args,
        retries: int = 0,
        timeout: float | None = None,
        at_most_once: bool = False,
    ) -> T: ...

    @overload
    async def step(
        self,
        name: str,
        fn: Callable[[*Args], T],
        *args: *Args,
        retries: int = 0,
        timeout: float | None = None,
        at_most_once: bool = False,
    ) -> T: ...

    @must_be_awaited  # type: ignore[misc]
    async def step(
        self,
        name: str,
        fn: Callable[..., Any],
        *args: Any,
        retries: int = 0,
        timeout: float | None = None,
        at_most_once: bool = False,
    ) -> Any:
        """Runs `fn(*args)`, sync or async, and records its result or exception. Once recorded, it never runs again.

        A step that a crash cuts off runs again with the same `idempotency_key()`, or with `at_most_once` raises
        `StepInterrupted`.
        """
        if not callable(fn):
            _close(fn)
            raise ConfigurationError(f"Step {name!r} needs a function, then its arguments: flow.step(name, fn, *args).")
        require_number("retries", retries, int, zero=True)
        if at_most_once and retries:
            raise ConfigurationError(f"Step {name!r} cannot have both at_most_once=True and retries.")
        branch, slot = self._place("step", name)
        step = Step(self._run, branch, slot, name, partial(fn, *args), retries, _seconds(timeout), at_most_once)
        return await step.result()

    @must_be_awaited
    async def ask(
        self,
        message: str,
        model: type[Model],
        *,
        name: str | None = None,
        timeout: float | None = None,
        approvers: str | None = None,
    ) -> Model:
        """Shows a form. Raises `Declined`, `Dismissed` or `AnswerTimeout` unless it is filled in and accepted.

        With `approvers`, that group is asked in the console, and the caller cannot answer.
        """
        request = form_request(message, form_schema(model))
        response = await self._response(request, name, timeout, approvers, partial(model_problem, model))
        return model.model_validate(accepted(response))

    @must_be_awaited
    async def confirm(
        self, message: str, *, name: str | None = None, timeout: float | None = None, approvers: str | None = None
    ) -> bool:
        """True only for an explicit yes: a no, a decline, a dismissal and a timeout are all False."""
        response = await self._response(form_request(message, CONFIRMATION), name, timeout, approvers)
        return response is not None and response["action"] == "accept" and response["content"]["ok"] is True

    @must_be_awaited
    async def secret(self, message: str, *, name: str | None = None, timeout: float | None = None) -> SecretStr:
        """Has the caller type a secret into longcall's own page, past the client and the model. Raises `NoAnswer`."""
        return await pages.ask_secret(self._run, *self._place("secret", name), message, _seconds(timeout))

    @must_be_awaited
    async def authorize(
        self, message: str, url: str, *, name: str | None = None, timeout: float | None = None
    ) -> pages.Authorization:
        """Sends the task's owner, and nobody else, to a third party's OAuth page. Raises `NoAnswer`.

        longcall adds `redirect_uri`, `state` and the PKCE challenge to `url`.
        """
        return await pages.authorize(self._run, *self._place("authorization", name), message, url, _seconds(timeout))

    @must_be_awaited
    async def callback_url(self, name: str) -> str:
        """An unguessable address. One POST to it delivers one `flow.event(name)`."""
        return await pages.callback_url(self._run, *self._place("callback", name), name)

    @must_be_awaited
    async def visit(self, message: str, url: str, *, name: str | None = None, timeout: float | None = None) -> bool:
        """Asks the person to open a page. True means that they agreed to, not that they finished there."""
        response = await self._response(url_request(message, url), name, timeout)
        return response is not None and response["action"] == "accept"

    @must_be_awaited
    async def sleep(self, seconds: float) -> None:
        await signals.sleep(
            self._run,
            *self._place("sleep"),
            _seconds(0 if isinstance(seconds, int | float) and seconds < 0 else seconds, "seconds") or 0,
        )

    @must_be_awaited
    async def event(self, name: str, *, timeout: float | None = None) -> Any:
        """The next value sent under this name by `server.send_event`, early or late. Raises `EventTimeout`."""
        return await self._mailbox.receive(*self._place("event", name), name, _seconds(timeout))

    def progress(self, done: float | None, total: float | None = None, message: str | None = None) -> Awaitable[None]:
        """Sets the status that the caller sees. It works from a sync step too; awaiting it is optional."""
        if isinstance(done, str) or isinstance(total, str):
            raise ConfigurationError(
                'Write flow.progress(done, total, "message"), or flow.progress(None, message="...").'
            )
        self._run.report_progress(done, total, message)
        return _Done()

    @must_be_awaited
    async def gather(self, *branches: Awaitable[Any], return_exceptions: bool = False) -> list[Any]:
        """Runs the coroutines side by side. When all have ended, returns their results or raises the first's error."""
        try:
            if not all(map(asyncio.iscoroutine, branches)):
                raise ConfigurationError(
                    "flow.gather takes coroutines, such as flow.step(...), not tasks or functions."
                )
            fan_out = FanOut(self._run, *self._place("gather"), branches.__getitem__, len(branches), return_exceptions)
            return await fan_out.results(len(branches))
        finally:
            for branch in branches:
                _close(branch)

    @must_be_awaited
    async def map(self, fn: Callable[[Item], Awaitable[T]], items: Iterable[Item], *, concurrency: int = 10) -> list[T]:
        """`await fn(item)` for each item, at most `concurrency` at once. `fn` is workflow code, not a step."""
        require_number("concurrency", concurrency, int)
        if isinstance(items, set | frozenset):
            raise ConfigurationError("flow.map needs items in a fixed order, which a set lacks. Pass sorted(items).")
        listed = list(items)

        async def start(index: int) -> T:
            if not inspect.isawaitable(branch := fn(listed[index])):
                raise ConfigurationError("flow.map needs an async function, such as lambda item: flow.step(...).")
            return await branch

        return await FanOut(self._run, *self._place("map"), start, len(listed), False).results(concurrency)

    @cached_property
    def _mailbox(self) -> signals.Mailbox:
        return signals.Mailbox(self._run)

    async def _response(
        self,
        request: Json,
        name: str | None,
        timeout: float | None,
        approvers: str | None = None,
        check: Check | None = None,
    ) -> Json | None:
        if approvers is not None and not (isinstance(approvers, str) and approvers):
            raise ConfigurationError(f"approvers= takes the name of one group, not {approvers!r:.60}.")
        place = self._place("question", name)
        asking = Asking(self._run, *place, request, check=check, timeout=_seconds(timeout), audience=approvers)
        return await asking.response()

    def _place(self, kind: str, name: str | None = None) -> tuple[Branch, Slot]:
        if (name is not None or kind in ("step", "event", "callback")) and not (
            isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable()
        ):
            raise ConfigurationError(f"A {kind}'s name must be 1 to 200 printable characters, not {name!r:.60}.")
        if (step := scope_var.get().step) is not None:
            raise ConfigurationError(
                f"A {kind} cannot begin inside the {step[1].replace(':', ' ', 1)}: a replay skips a step's code. "
                "Move it into the workflow's function."
            )
        branch = branch_var.get()
        return branch, branch.slot(f"{kind}:{name}" if name else kind)


def _seconds(seconds: float | None, name: str = "timeout") -> float | None:
    if seconds is None:
        return None
    require_number(name, seconds, zero=True)
    return min(seconds, LONGEST_SECONDS)


def _close(coroutine: object) -> None:
    """Spares the author a "never awaited" warning beside the real error."""
    if asyncio.iscoroutine(coroutine) and inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED:
        coroutine.close()
