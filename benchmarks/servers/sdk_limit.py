"""What the official SDK costs when nothing is run, stored or checked: sdk_limit.py PORT"""

import itertools
import sys
import time

import uvicorn
from mcp.server.mcpserver import Extension, MCPServer, MethodBinding
from mcp_types import RequestParams

FIXED = {
    "createdAt": "2027-01-01T00:00:00Z",
    "lastUpdatedAt": "2027-01-01T00:00:00Z",
    "ttlMs": None,
    "pollIntervalMs": 250,
}
QUESTION = {"method": "elicitation/create", "params": {"message": "Go on?", "requestedSchema": {"type": "object"}}}


class WithTaskId(RequestParams):
    task_id: str


class Pretence(Extension):
    identifier = "io.modelcontextprotocol/tasks"

    def __init__(self):
        self.ids, self.ends, self.asking = map(str, itertools.count()), {}, set()

    def methods(self):
        acknowledged = [MethodBinding(f"tasks/{verb}", WithTaskId, self.acknowledge) for verb in ("update", "cancel")]
        return [MethodBinding("tasks/get", WithTaskId, self.poll), *acknowledged]

    async def intercept_tool_call(self, params, ctx, call_next):
        task_id, arguments = next(self.ids), params.arguments
        self.ends[task_id] = time.monotonic() + arguments.get("seconds", 0), arguments.get("text", "rested")
        if params.name == "gate":
            self.asking.add(task_id)
        return FIXED | {"resultType": "task", "taskId": task_id, "status": "working"}

    async def poll(self, ctx, params):
        (at, text), task = self.ends[params.task_id], FIXED | {"taskId": params.task_id}
        if params.task_id in self.asking:
            return task | {"status": "input_required", "inputRequests": {"ok": QUESTION}}
        if at > time.monotonic():
            return task | {"status": "working"}
        return task | {"status": "completed", "result": {"content": [{"type": "text", "text": text}]}}

    async def acknowledge(self, ctx, params):
        self.asking.discard(params.task_id)
        return {}


server = MCPServer("limit", extensions=[Pretence()], log_level="WARNING")
uvicorn.run(server.streamable_http_app(json_response=True), port=int(sys.argv[1]), log_level="warning")
