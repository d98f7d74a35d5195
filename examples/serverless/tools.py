"""Stands for your own server's file, which needs no change to run on functions."""

import asyncio

from longcall import TaskServer, Workflow

server = TaskServer("countdown")


@server.workflow()
async def count_down(minutes: int, flow: Workflow) -> str:
    """Works for that many minutes, which may be far longer than a function lives."""
    for minute in range(minutes):
        await flow.step("work", asyncio.sleep, 60)
        flow.progress(minute + 1, minutes)
    return "done"
