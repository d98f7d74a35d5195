"""MCP 2026-07-28 as plain JSON over HTTP, so that tests see exactly what a client is sent."""

import http.client
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
QUESTIONS = {"elicitation": {"form": {}, "url": {}}}
ENDED = ("completed", "failed", "cancelled")


class RpcError(Exception):
    def __init__(self, error: Json) -> None:
        super().__init__(error)
        self.error, self.code, self.message = error, error["code"], error["message"]


def eventually(check: Callable[[], T], seconds: float = 60) -> T:
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def text_of(task_or_result: Json) -> str:
    return task_or_result.get("result", task_or_result)["content"][0]["text"]


def accept(**content: Any) -> Json:
    return {"action": "accept", "content": content}


class Wire:
    """One client's requests, each on a connection of its own, so it outlives a restart and suits threads."""

    def __init__(
        self, port: int, capabilities: Json = TASKS | QUESTIONS, headers: Mapping[str, str] | None = None
    ) -> None:
        self.port, self.capabilities, self.headers = port, capabilities, dict(headers or {})

    def messages(self, method: str, params: Json, timeout: float = 60) -> Iterator[Json]:
        """Every message of the reply: notifications as they come, then the response."""
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": self.capabilities,
            **params.get("_meta", {}),
        }
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": method,
        }
        if name := params.get("name") or params.get("taskId") or params.get("uri"):
            headers["Mcp-Name"] = name
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}})
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)) as connection:
            connection.request("POST", "/mcp", body, headers | self.headers)
            with connection.getresponse() as reply:
                if reply.getheader("Content-Type", "").startswith("text/event-stream"):
                    yield from (json.loads(line[5:]) for line in reply if line.startswith(b"data:"))
                else:
                    yield json.loads(reply.read())

    def request(self, method: str, params: Json, timeout: float = 60) -> Json:
        response = next((each for each in self.messages(method, params, timeout) if "method" not in each), None)
        if response is None:
            raise ConnectionError("the stream ended without a response")
        if "error" in response:
            raise RpcError(response["error"])
        return response["result"]

    def call(self, tool: str, /, **arguments: Any) -> Json:
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def start(self, tool: str, /, **arguments: Any) -> str:
        return self.call(tool, **arguments)["taskId"]

    def get(self, task_id: str) -> Json:
        return self.request("tasks/get", {"taskId": task_id})

    def update(self, task_id: str, responses: Json) -> Json:
        return self.request("tasks/update", {"taskId": task_id, "inputResponses": responses})

    def cancel(self, task_id: str) -> Json:
        return self.request("tasks/cancel", {"taskId": task_id})

    def until(self, task_id: str, wanted: Callable[[Json], object], seconds: float = 60) -> Json:
        deadline = time.monotonic() + seconds
        while not wanted(task := self.get(task_id)):
            assert task["status"] not in ENDED, f"it ended first: {task}"
            assert time.monotonic() < deadline, f"it stayed at: {task}"
            time.sleep(0.02)
        return task

    def ended(self, task_id: str) -> Json:
        return self.until(task_id, lambda task: task["status"] in ENDED)

    def says(self, task_id: str, words: str) -> Json:
        return self.until(task_id, lambda task: words in task.get("statusMessage", ""))

    def questions(self, task_id: str, count: int = 1) -> Json:
        return self.until(task_id, lambda task: len(task.get("inputRequests", ())) >= count)["inputRequests"]

    def answer(self, task_id: str, response: Json) -> str:
        """Waits for the task's one question, answers it, and returns its key."""
        (key,) = self.questions(task_id)
        self.update(task_id, {key: response})
        return key
