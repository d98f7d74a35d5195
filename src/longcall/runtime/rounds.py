"""Calls a tool until it gives an outcome, asking the questions that it returns in between."""

import asyncio
from collections.abc import Callable
from functools import partial

from longcall.core import lifecycle
from longcall.core.errors import ReplayMismatch
from longcall.core.journal import Round
from longcall.core.lifecycle import Outcome
from longcall.core.protocol import Json
from longcall.runtime.asking import Asking
from longcall.runtime.branch import Branch, branch_var, operation
from longcall.runtime.run import Run
from longcall.runtime.values import from_stored, to_stored
from longcall.runtime.waits import Wait

LONGEST_PAUSE_SECONDS = 5


async def run_rounds(run: Run) -> Outcome:
    if run.task.is_workflow and not run.tool.is_workflow:  # a plain task would ignore the journal, and repeat its steps
        await run.fail(
            ReplayMismatch("The tool's code changed: this task began as a workflow, and the tool is none now")
        )
    responses, state, round = run.history.call.responses, run.history.call.state, run.history.round
    while True:
        if round:
            run.can_park = True
            responses, state = (
                await _responses(run, round, run.tool.check_response),
                from_stored(round.state, run.secrets),
            )
            run.can_park = run.tool.is_workflow
            if run.task.resumable != run.tool.resumable or run.recorder.has_notes:
                await run.write(then=partial(lifecycle.begin_round, resumable=run.tool.resumable))
        branch_var.set(Branch(f"/round.{round.number}/" if round and not run.tool.is_workflow else "/"))
        result = await run.tool.invoke(run, responses, state)
        if isinstance(result, Outcome):
            return result
        round = Round(
            at=run.now(),
            number=round.number + 1 if round else 0,
            requests=result.requests,
            state=to_stored(result.state, run.secrets),
        )
        await run.write(then=partial(lifecycle.end_round, round=round))


async def _responses(run: Run, round: Round, check: Callable[[Json, Json], str | None]) -> Json | None:
    branch = Branch(f"round.{round.number}")
    if not round.requests:  # the tool only wants to be called again
        pause = min(0.05 * 2 ** min(round.number, 10), LONGEST_PAUSE_SECONDS)
        async with operation(run, branch, branch.slot("pause")):
            await run.wait(Wait(bool, round.at + pause))
        return None
    askings = [
        Asking(run, branch, branch.slot(f"question:{name}"), request, check=partial(check, request))
        for name, request in round.requests.items()
    ]
    responses = await asyncio.gather(*(asking.response() for asking in askings))
    return dict(zip(round.requests, responses, strict=True))
