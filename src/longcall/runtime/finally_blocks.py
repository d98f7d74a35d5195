"""Tells whether the running code is in a `finally` block, or leaving an `async with`.

No exception is in flight when such a block is entered normally, yet a cancel must not skip it. Python compiles the
block twice, once for the normal way in and once for exceptions, so an await that has such a twin is in one. The
bytecode is read, not the source, since a deploy may have replaced the file.
"""

import dis
import sys
from collections import Counter
from functools import lru_cache
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE
from types import CodeType, FrameType

_NO_FALL_THROUGH = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")


def in_finally_block() -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR) and frame.f_lasti in _offsets_in_finally(code):
            return True
        frame = frame.f_back
    return False


@lru_cache(maxsize=1024)
def _offsets_in_finally(code: CodeType) -> frozenset[int]:
    instructions = list(dis.get_instructions(code))
    ordinary = _reached_without_exception(instructions)
    awaits = {each.offset: (each.positions, each.arg) for each in instructions if each.opname == "GET_AWAITABLE"}
    copies = Counter(awaits.values())
    twinned = {place for offset, place in awaits.items() if copies[place] > 1 and offset not in ordinary}
    resumes = [each.offset for each in instructions if each.opname == "RESUME"]
    return frozenset(
        offset
        for start, place in awaits.items()
        if place in twinned
        for offset in range(start, next(resume for resume in resumes if resume > start) + 2)
    )


def _reached_without_exception(instructions: list[dis.Instruction]) -> set[int]:
    index_of = {each.offset: index for index, each in enumerate(instructions)}
    reached: set[int] = set()
    unvisited = [0]
    while unvisited:
        instruction = instructions[index := unvisited.pop()]
        if instruction.offset in reached:
            continue
        reached.add(instruction.offset)
        if instruction.opcode in dis.hasjrel:
            unvisited.append(index_of[instruction.argval])
        if not instruction.opname.startswith(_NO_FALL_THROUGH) and index + 1 < len(instructions):
            unvisited.append(index + 1)
    return reached
