"""Runs a workflow's step, or answers it from the journal."""

import asyncio
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from types import LambdaType
from typing import Any, NoReturn
from uuid import UUID

import msgspec

from longcall.core.digest import digest
from longcall.core.errors import ReplayMismatch, StepInterrupted, StepTimeout, UnstorableValue
from longcall.core.journal import Slot, StepEnded, StepStarted
from longcall.core.status import timestamp
from longcall.runtime import telemetry
from longcall.runtime.background import log
from longcall.runtime.branch import Branch, branch_var, label, operation, refuse_if_stopped
from longcall.runtime.failures import load_error, store_error
from longcall.runtime.run import Run
from longcall.runtime.scope import Scope
from longcall.runtime.user_classes import UnknownClass
from longcall.runtime.values import fingerprint, from_stored, stored_json
from longcall.runtime.vault import Vault
from longcall.runtime.waits import Wait
from longcall.runtime.work import Overran, call_to_exit

LONGEST_BACKOFF_SECONDS = 300
REPLAY_LOOKS = 200
_OTHER_ARGUMENTS = (
    "The step {!r} has other arguments than when it ran. Either the workflow's code changed, or an argument differs "
    "on replay: the time, a random value, a set's order, or a value that an earlier step changed in place"
)


@dataclass(slots=True)
class Step:
    run: Run
    branch: Branch
    slot: Slot
    name: str
    call: partial[Any]
    retries: int
    timeout: float | None
    at_most_once: bool
    _digest: str = ""
    _in_handler: bool = False
    _is_cleanup: bool = False
    _cause: Exception | None = None

    async def result(self) -> Any:
        run, history = self.run, self.run.history
        arguments = [[*self.call.args, *_captured(self.call.func)], self.call.keywords]
        self._digest, self._in_handler = fingerprint(arguments, run.secrets), self.branch.is_handling_error
        if self.branch.fork and history.steps:
            await run.replay_order.turn(self.slot)
        if run.sealed:
            await run.refuse()
        record = history.take_step(self.slot)
        # An argument may happen to contain a secret that was given only later.
        if record and record.digest != self._digest and record.digest != fingerprint(arguments, Vault("")):
            await run.fail(ReplayMismatch(_OTHER_ARGUMENTS.format(self.name)))
        if not isinstance(record, StepEnded) or record.retry_at is not None or self.slot in history.interrupted:
            self._is_cleanup = self.branch.is_rolling_back or self.branch.is_cleaning_up
            async with operation(run, self.branch, self.slot, is_cleanup=self._is_cleanup):
                record = await self._attempt_until_final(record)
        try:
            if record.error is None:
                return from_stored(msgspec.json.decode(record.value), run.secrets)
            error = load_error(record.error, run.secrets)
        except UnknownClass as problem:
            await self._mismatch(f"cannot be replayed: {problem}")
        run.failed_step = self.name, error
        raise error from self._cause

    async def _attempt_until_final(self, record: StepStarted | StepEnded | None) -> StepEnded:
        run = self.run
        if isinstance(record, StepStarted):
            cause = (
                f"Step {self.name!r} was cut off midway. It may or may not have had its effect, and was not run again."
            )
            return await self._record(0, record.at, StepInterrupted(cause))
        await self._refuse_if_renamed()
        while record is None or record.retry_at is not None:
            if record and record.retry_at is not None:
                activity = f"Step '{self.name}' failed; trying again at {timestamp(record.retry_at)}"
                await run.wait(Wait(bool, record.retry_at, activity))
            record = await self._attempt(record.attempt + 1 if record else 0)
        return record

    async def _attempt(self, attempt: int) -> StepEnded:
        run, cleaning_up = self.run, self._is_cleanup
        if run.draining:
            await run.wait(Wait(bool))  # until the slice is sealed
        await run.resume()
        run.running_steps.append(self.name)
        run.reassess()
        try:
            if not (run.was_interrupted or (run.task.stop and self.branch.is_cleaning_up)):
                run.recorder.update_report(last_step=self.name)
            if self.at_most_once:
                await run.write(StepStarted(at=run.now(), slot=self.slot, digest=self._digest))
            # A `dedupe_on` value stays taken only if the record shows that a step began.
            elif run.recorder.has_notes or (run.task.call_digest and not run.task.report.last_step):
                await run.write()
            await refuse_if_stopped(run, cleaning_up)
            began = run.now()
            outcome = await self._call()
        finally:
            run.running_steps.remove(self.name)
            run.reassess()
        return await self._record(attempt, began, outcome)

    async def _call(self) -> bytes | Exception:
        """The result as it is stored, or the error."""
        try:
            with telemetry.span(f"step {self.name}", self.run.task, self.run.history.call.trace):
                context = copy_context()
                context.run(branch_var.set, Branch(f"{self.slot[0]}{self.slot[1]}.{self.slot[2]}/"))
                result = await call_to_exit(self.call, Scope(self.run, self.slot), context, self.timeout)
        except Overran:
            return StepTimeout(f"Step {self.name!r} ran past its timeout of {self.timeout:g} s.")
        except Exception as error:
            log.warning("Task %s: step %r raised", self.run.task.id, self.name, exc_info=error)
            return error
        try:
            return stored_json(result, self.run.settings.max_step_result_bytes, self.run.secrets, digest(self.slot))
        except UnstorableValue as problem:
            return UnstorableValue(f"Step {self.name!r} ran, but its result cannot be stored: {problem}.")

    async def _record(self, attempt: int, began: float, outcome: bytes | Exception) -> StepEnded:
        value, error = (outcome, None) if isinstance(outcome, bytes) else (b"null", outcome)
        final = isinstance(error, StepInterrupted | UnstorableValue)  # the step's work was done, or may have been
        run, now = self.run, self.run.now()
        backoff = min(run.settings.retry_seconds * 2 ** min(attempt, 30), LONGEST_BACKOFF_SECONDS)
        record = StepEnded(
            at=now,
            slot=self.slot,
            digest=self._digest,
            started_at=began,
            value=msgspec.Raw(value),
            error=None if error is None else store_error(error, run.secrets),
            attempt=attempt,
            in_handler=self._in_handler,
            has_own_secrets=bool(run.secrets.unwritten),
            retry_at=now + backoff if error is not None and attempt < self.retries and not final else None,
        )
        self._cause = error
        if error is None and not run.sealed:
            run.recorder.count_step()
        await run.write(record)
        run.worker.proved_harmless(run.task.id)
        return record

    async def _refuse_if_renamed(self) -> None:
        """An `at_most_once` record that the replay passed over may be this very step under its old name or place."""
        history, idle_looks = self.run.history, 0
        while missing := next((slot for slot in history.unmatched_at_most_once.items() if self._may_be(*slot)), None):
            if idle_looks > REPLAY_LOOKS:
                await self._mismatch(
                    f"is new, but the at_most_once {label(missing[0][1])}, which already ran, is missing"
                )
            left = len(history.steps)
            await asyncio.sleep(0.01)  # another branch may be about to replay it
            idle_looks = idle_looks + 1 if left == len(history.steps) else 0

    def _may_be(self, other: Slot, other_digest: str) -> bool:
        path, name, _ = self.slot
        return (
            path.startswith(other[0]) or other[0].startswith(path) or (other[1], other_digest) == (name, self._digest)
        )

    async def _mismatch(self, how: str) -> NoReturn:
        await self.run.fail(ReplayMismatch(f"The workflow's code changed: its step {self.name!r} {how}"))


def _captured(fn: object) -> list[object]:
    """The text and numbers that a lambda takes from around it, which are its arguments in all but name."""
    if not isinstance(fn, LambdaType) or fn.__name__ != "<lambda>":
        return []
    values = list(fn.__defaults__ or ())
    for cell in fn.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            values.append(cell.cell_contents)
    return [value for value in values if isinstance(value, str | bytes | int | float | PurePath | UUID)]
