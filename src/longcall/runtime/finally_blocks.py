"""Tells whether code is in a `finally` block, or leaving an `async with`.

No exception is in flight when such a block is entered normally, yet a cancel must not skip it. Python compiles the
block once more as an exception handler, so an await is in one if such a handler has an await from the same place in
the source. The bytecode is read, not the source, since a deploy may have replaced the file.
"""

import asyncio
import dis
import sys
from functools import lru_cache
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE
from types import CodeType, FrameType
from typing import Any

_NO_FALL_THROUGH = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")


def in_finally_block() -> bool:
    """For the running code and the coroutines that await it."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not _is_in_finally(frame):
        frame = frame.f_back
    return frame is not None


def waits_in_finally_block(task: asyncio.Task[Any]) -> bool:
    coroutine: Any = task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        if _is_in_finally(frame):
            return True
        coroutine = coroutine.cr_await
    return False


def _is_in_finally(frame: FrameType) -> bool:
    code = frame.f_code
    return bool(code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR)) and frame.f_lasti in _offsets_in_finally(code)


@lru_cache(maxsize=1024)
def _offsets_in_finally(code: CodeType) -> frozenset[int]:
    instructions = list(dis.get_instructions(code))
    places = set()
    for index, instruction in enumerate(instructions):
        if instruction.opname == "PUSH_EXC_INFO" and instructions[index + 1].opname != "POP_TOP":  # a bare `except`
            handler = _handler_from(instructions, index)
            if not any(each.opname in ("CHECK_EXC_MATCH", "CHECK_EG_MATCH") for each in handler):
                places |= {(each.positions, each.arg) for each in handler if each.opname == "GET_AWAITABLE"}
    resumes = [each.offset for each in instructions if each.opname == "RESUME"]
    return frozenset(
        offset
        for each in instructions
        if each.opname == "GET_AWAITABLE" and (each.positions, each.arg) in places
        for offset in range(each.offset, next(resume for resume in resumes if resume > each.offset) + 2)
    )


def _handler_from(instructions: list[dis.Instruction], start: int) -> list[dis.Instruction]:
    """What runs from there, with no further exception, until the exception is dropped or raised again."""
    index_of = {each.offset: index for index, each in enumerate(instructions)}
    reached: set[int] = set()
    unvisited = [start]
    while unvisited:
        index = unvisited.pop()
        if (
            index in reached
            or index == len(instructions)
            or (instruction := instructions[index]).opname == "POP_EXCEPT"
        ):
            continue
        reached.add(index)
        if instruction.opcode in dis.hasjrel:
            unvisited.append(index_of[instruction.argval])
        if not instruction.opname.startswith(_NO_FALL_THROUGH):
            unvisited.append(index + 1)
    return [instructions[index] for index in reached]
