"""What `@server.task()` and `@server.workflow()` take, and the tool that they make of a function."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypedDict

from mcp.server.mcpserver import MCPServer
from mcp_types import Icon, ToolAnnotations

from longcall.core.errors import ConfigurationError
from longcall.core.settings import require_number
from longcall.runtime.tool import TaskTool
from longcall.server.invoker import Invoker
from longcall.server.sdk_tool import ServedTool, body_of, door_of, flow_parameter, without_flow
from longcall.server.task_context import response_problem


class ToolOptions(TypedDict, total=False):
    title: str | None
    description: str | None
    annotations: ToolAnnotations | None
    icons: list[Icon] | None
    meta: dict[str, Any] | None
    structured_output: bool | None


class TaskOptions(ToolOptions, total=False):
    concurrency: int | None
    """How many run at once in one process. Waiting for an answer, a timer or an event does not count."""
    run_timeout: float | None
    """Seconds of running time, with waits not counted."""
    inline_seconds: float
    """How long to wait for a plain result before handing out a task."""
    require_tasks: bool
    """Refuse clients that lack the Tasks extension."""
    dedupe_on: str | None
    """An argument: an owner's repeated call with the same value gets the same task."""
    one_per: str | None
    """An argument: one live task for each value, whoever owns it, while the rest queue."""


def register(
    server: MCPServer[Any],
    invoker: Invoker,
    fn: Callable[..., Any],
    name: str | None,
    options: TaskOptions,
    *,
    is_workflow: bool,
) -> ServedTool:
    name = name or fn.__name__
    flow_name = flow_parameter(fn)
    _check(server, name, options, is_workflow, flow_name)
    listing: dict[str, Any] = {key: value for key, value in options.items() if key in ToolOptions.__annotations__}
    server.add_tool(without_flow(fn, flow_name) if flow_name else fn, name=name, **listing)
    listed = server._tool_manager.get_tool(name)
    assert listed is not None
    for option in ("dedupe_on", "one_per"):
        if (argument := options.get(option)) is not None and argument not in listed.parameters["properties"]:
            server.remove_tool(name)
            raise ConfigurationError(f"{option}={argument!r} is not an argument of the tool {name}.")
    hints = listed.annotations
    spec = TaskTool(
        name=name,
        invoke=partial(invoker.invoke, body_of(listed, fn, flow_name)),
        check_response=response_problem,
        is_workflow=is_workflow,
        resumable=is_workflow or bool(hints and (hints.read_only_hint or hints.idempotent_hint)),
        concurrency=options.get("concurrency"),
        run_timeout=options.get("run_timeout"),
        dedupe_on=options.get("dedupe_on"),
        one_per=options.get("one_per"),
    )
    inline_seconds, require_tasks = options.get("inline_seconds", 0), options.get("require_tasks", False)
    return ServedTool(spec=spec, door=door_of(listed), inline_seconds=inline_seconds, require_tasks=require_tasks)


def _check(server: MCPServer[Any], name: str, options: TaskOptions, is_workflow: bool, flow_name: str | None) -> None:
    if unknown := options.keys() - TaskOptions.__annotations__.keys():
        raise ConfigurationError(
            f"{min(unknown)}= is not an option. They are: {', '.join(TaskOptions.__annotations__)}."
        )
    if server._tool_manager.get_tool(name):
        raise ConfigurationError(f"There is already a tool named {name}.")
    if is_workflow and not flow_name:
        raise ConfigurationError(f"The workflow {name} needs a parameter annotated as such: `flow: Workflow`.")
    if flow_name and not is_workflow:
        raise ConfigurationError(f"{name} takes a Workflow, so decorate it with @server.workflow().")
    for option, kind in (("concurrency", int), ("run_timeout", float)):
        if (value := options.get(option)) is not None:
            require_number(option, value, kind)
    require_number("inline_seconds", options.get("inline_seconds", 0), zero=True)
