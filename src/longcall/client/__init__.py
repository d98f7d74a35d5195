"""A client for any MCP server that hands out tasks."""

from longcall.client.errors import (
    AccessDenied,
    CallInterrupted,
    Detached,
    InputNeeded,
    InvalidAnswer,
    MalformedTask,
    OtherServer,
    ServerUnreachable,
    TaskCancelled,
    TaskFailed,
    TaskLost,
)
from longcall.client.extension import TasksExtension
from longcall.client.mcp_json import McpJson
from longcall.client.servers import HttpServer, StdioServer
from longcall.client.task import Task
from longcall.client.task_client import TaskClient
from longcall.client.wire import TaskState

__all__ = [
    "AccessDenied",
    "CallInterrupted",
    "Detached",
    "HttpServer",
    "InputNeeded",
    "InvalidAnswer",
    "MalformedTask",
    "McpJson",
    "OtherServer",
    "ServerUnreachable",
    "StdioServer",
    "Task",
    "TaskCancelled",
    "TaskClient",
    "TaskFailed",
    "TaskLost",
    "TaskState",
    "TasksExtension",
]
