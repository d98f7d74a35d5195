"""Random programs of steps, waits and branches, run straight through and under replays, crashes and cancels."""

import asyncio
from collections import Counter
from contextlib import suppress
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client
from mcp_types import ElicitResult

import longcall
from longcall import EventTimeout, StepInterrupted, TaskServer, Workflow
from longcall.core.journal import StepEnded
from longcall.runtime.scope import scope_var
from longcall.testing import Sandbox
from tests.workflows.props import soon

LEAVES = ["step", "once", "fail", "flaky", "sleep", "yes", "no", "event"]


def programs(*, racy):
    """A failure cancels its siblings' waits, wherever they then are. Only `racy` programs let one reach a fork."""

    def extend(inner):
        several = st.lists(inner, min_size=2, max_size=3)
        branches = several if racy else several.map(lambda parts: [("catch", part) for part in parts])
        return st.one_of(
            st.tuples(st.sampled_from(["in turn", "tolerant"]), several),
            st.tuples(st.sampled_from(["gather", "map 1", "map 2"]), branches),
            st.tuples(st.sampled_from(["catch", "finally"]), inner),
        )

    part = st.recursive(st.sampled_from(LEAVES).map(lambda kind: (kind, None)), extend, max_leaves=8)
    return st.lists(part, min_size=2, max_size=3).map(lambda parts: ("in turn", [("catch", part) for part in parts]))


class Player:
    """Interprets a program as a workflow, and notes what each of its parts does in each slice."""

    def __init__(self, program, wait_seconds, on_slice=lambda: None):
        self.server = TaskServer("random", linger_seconds=3600, retry_seconds=wait_seconds)
        self.wait_seconds, self.slices = wait_seconds, 0
        self.runs, self.keys, self.outcomes = Counter(), {}, {}
        self.problems = []
        self.serial = count()

        @self.server.workflow()
        async def work(flow: Workflow) -> str:
            self.slices += 1
            on_slice()
            return repr(await self.play(flow, program, "top"))

    async def effect(self, kind, place):
        self.runs[kind, place] += 1
        if self.keys.setdefault(place, longcall.idempotency_key()) != longcall.idempotency_key():
            self.problems.append(f"{place} got two keys")
        await asyncio.sleep(next(self.serial) % 3 / 1000)  # so that branches finish in varying order
        if kind == "fail" or (kind == "flaky" and self.runs[kind, place] == 1):
            raise ValueError(place)
        return place

    async def play(self, flow, part, place):
        try:
            outcome = await self._play(flow, *part, place)
        except ValueError as error:
            self._agree(place, repr(error))
            raise
        self._agree(place, repr(outcome))
        return outcome

    def _agree(self, place, outcome):
        """Once an effect has followed an outcome, every replay must give that one."""
        earlier, effects_then = self.outcomes.get(place, (outcome, None))
        if earlier != outcome and effects_then != self.runs.total():
            self.problems.append(f"{place} gave {earlier}, then {outcome}")
        if effects_then is None or earlier != outcome:
            self.outcomes[place] = (outcome, self.runs.total())

    async def _play(self, flow, kind, inner, place):
        def child(index):
            return self.play(flow, inner[index], f"{place}.{index}")

        match kind:
            case "step" | "fail" | "flaky":
                return await flow.step("step", self.effect, kind, place, retries=int(kind == "flaky"))
            case "once":
                with suppress(StepInterrupted):
                    await flow.step("once", lambda: self.effect(kind, place), at_most_once=True)
            case "sleep":
                await flow.sleep(self.wait_seconds)
            case "event":
                with suppress(EventTimeout):
                    await flow.event("never", timeout=self.wait_seconds)
            case "yes" | "no":
                return await flow.confirm(f"{kind} {place}") and await flow.step("step", self.effect, kind, place)
            case "in turn":
                return [await child(index) for index in range(len(inner))]
            case "gather" | "tolerant":
                return await flow.gather(*map(child, range(len(inner))), return_exceptions=kind == "tolerant")
            case "map 1" | "map 2":
                return await flow.map(child, range(len(inner)), concurrency=int(kind[-1]))
            case "catch":
                with suppress(ValueError):
                    return await self.play(flow, inner, f"{place}.in")
                return "caught"
            case "finally":
                try:
                    await flow.step("take", self.effect, "take", f"{place}.take")
                    return await self.play(flow, inner, f"{place}.in")
                finally:
                    await flow.step("tidy", self.effect, "tidy", f"{place}.tidy")
                    await flow.map(lambda end: flow.step("tidy", self.effect, "tidy", place + end), [".a", ".b"])
        return kind


async def straight(program):
    async def person(context, question):
        return ElicitResult(action="accept", content={"ok": question.message.startswith("yes")})

    player = Player(program, 0.001)
    async with Client(player.server, elicitation_callback=person, input_required_max_rounds=100) as client:
        result = await client.call_tool("work")
    assert player.slices == 1
    return player, result.content[0].text


async def battered(program, crashes, cancel_after=None):
    """Replays at every wait, and crashes after each of these numbers of places."""
    crashes, repeated = list(crashes), []

    def arm():
        if box.host.store.fuse is None and crashes:
            box.host.store.fuse = crashes.pop()

    async def cancel(task, finishing):
        await soon(lambda: len(player.outcomes) >= cancel_after or finishing.done())
        await task.cancel()

    player = Player(program, 600, arm)
    effect = player.effect

    async def unless_recorded(kind, place):
        slot = scope_var.get().step
        journal = await box.host.store.journal(scope_var.get().run.task.id)
        repeated.extend(e for e in journal if isinstance(e, StepEnded) and e.slot == slot and e.retry_at is None)
        return await effect(kind, place)

    player.effect = unless_recorded
    async with Sandbox(player.server) as box:
        task = await box.start("work", answers={"yes": True, "no": False})
        finishing = asyncio.create_task(task.finish())
        if cancel_after is not None:
            await cancel(task, finishing)
        await finishing
    assert (repeated, player.problems) == ([], [])
    assert all(times == 1 for (kind, _), times in player.runs.items() if kind == "once")
    assert not any(kind == "no" for kind, _ in player.runs)
    taken = [place.removesuffix("take") for kind, place in player.runs if kind == "take"]
    assert all(("tidy", place + end) in player.runs for place in taken for end in ("tidy", "a", "b"))
    assert len(set(player.keys.values())) == len(player.keys)
    return player, task


crash_plans = st.lists(st.integers(2, 9), max_size=3)


@settings(max_examples=30)
@given(programs(racy=False), crash_plans)
def test_replays_and_crashes_change_neither_the_result_nor_the_work(program, crashes):
    expected, text = asyncio.run(straight(program))
    player, task = asyncio.run(battered(program, crashes))
    assert task.text == text
    assert (
        {run for run in expected.runs if not (crashes and run[0] == "once")} <= set(player.runs) <= set(expected.runs)
    )
    if not crashes:
        assert player.runs == expected.runs


@settings(max_examples=60)
@given(programs(racy=True), crash_plans, st.none() | st.integers(0, 10))
def test_racing_failures_and_cancels_replay_as_they_first_ran(program, crashes, cancel_after):
    _, task = asyncio.run(battered(program, crashes, cancel_after))
    assert task.status in ({"completed"} if cancel_after is None else {"completed", "cancelled"}), task
    assert task.result is None or not task.result.is_error, task
