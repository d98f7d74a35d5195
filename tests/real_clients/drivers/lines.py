"""How a driver talks with its test: one JSON object a line. It runs in other virtual environments too."""

import asyncio
import json
import sys
from typing import Any


def tell(**message: Any) -> None:
    print(json.dumps(message), flush=True)


async def hear() -> Any:
    """The test's next message, or None once it has finished."""
    return json.loads(await asyncio.to_thread(sys.stdin.readline) or "null")


def as_json(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def ask(question: Any) -> Any:
    tell(question=as_json(question))
    return await hear()


async def report_progress(progress: float, total: float | None, message: str | None) -> None:
    tell(progress=message)
