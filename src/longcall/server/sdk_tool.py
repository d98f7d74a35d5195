"""An author's function as the SDK sees it: listed, checked at the door, and run in the background."""

import inspect
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.tools import Tool

from longcall.core.errors import ConfigurationError
from longcall.core.protocol import Json
from longcall.runtime.scope import scope_var
from longcall.runtime.steady_sets import steadied
from longcall.runtime.tool import TaskTool
from longcall.runtime.work import call_to_exit, exit_as_error
from longcall.runtime.workflow import Workflow


class Admitted(NamedTuple):
    """What the door's stand-in returns in place of doing the work: the validated arguments."""

    arguments: Json


@dataclass(frozen=True, kw_only=True)
class ServedTool:
    spec: TaskTool
    door: Tool
    inline_seconds: float
    require_tasks: bool


def flow_parameter(fn: Callable[..., Any]) -> str | None:
    parameters = inspect.signature(fn, eval_str=True).parameters.values()
    return next((each.name for each in parameters if each.annotation is Workflow), None)


def without_flow(fn: Callable[..., Any], flow_name: str) -> Callable[..., Any]:
    """A function with the workflow's name and parameters, less `flow`, for the SDK to make its schema from."""
    if not inspect.iscoroutinefunction(fn):
        raise ConfigurationError(f"The workflow {fn.__name__} must be `async def`. Its steps may be sync.")

    async def listed(**arguments: Any) -> None:
        raise ToolError("a workflow runs only as a stored task; call it through a client")

    signature = inspect.signature(fn, eval_str=True)
    kept = [each for each in signature.parameters.values() if each.name != flow_name]
    listed.__name__, listed.__doc__ = fn.__name__, fn.__doc__
    listed.__signature__ = signature.replace(parameters=kept)  # type: ignore[attr-defined]
    listed.__annotations__ = {each.name: each.annotation for each in kept if each.annotation is not each.empty}
    if signature.return_annotation is not signature.empty:
        listed.__annotations__["return"] = signature.return_annotation
    return listed


def door_of(listed: Tool) -> Tool:
    """Validates and resolves as the tool does, and stops short of its body."""
    injected = {listed.context_kwarg, *listed.resolved_params}

    async def admit(**arguments: Any) -> Admitted:
        return Admitted({name: value for name, value in arguments.items() if name not in injected})

    return listed.model_copy(update={"fn": admit, "is_async": True})


def body_of(listed: Tool, fn: Callable[..., Any], flow_name: str | None) -> Tool:
    real = listed.model_copy(update={"fn": fn})

    async def body(**arguments: Any) -> Any:
        scope, keywords = scope_var.get(), real._to_keywords(arguments)
        if flow_name:
            keywords = {name: steadied(value) for name, value in keywords.items()} | {flow_name: Workflow(scope.run)}
        if not listed.is_async:
            return await call_to_exit(partial(fn, **keywords), scope, copy_context())
        try:
            return await fn(**keywords)
        except SystemExit as error:
            raise exit_as_error(error) from error

    return listed.model_copy(update={"fn": body, "is_async": True})
