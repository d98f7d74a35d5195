"""A stand-in server whose every reply the test decides, for what no sound server would do."""

import json
import queue
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

OK_FORM = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


def form(message: str, schema: Json = OK_FORM) -> Json:
    return {"method": "elicitation/create", "params": {"mode": "form", "message": message, "requestedSchema": schema}}


def link(message: str, url: str) -> Json:
    return {"method": "elicitation/create", "params": {"mode": "url", "message": message, "url": url}}


class Refusal(Exception):
    """A JSON-RPC error or, with a code from 400 to 599, a bare HTTP one."""


class Puppet:
    """Each call becomes a task named `task-N`, whose state the test then sets."""

    def __init__(self) -> None:
        self.push, self.poll_ms = False, 250
        self.tasks: dict[str, Json] = {}
        self.requests: list[tuple[str, Json, Json]] = []
        self.pages_fetched: list[str] = []
        self.overrides: dict[str, Callable[[Json], Json]] = {}
        self.streams: list[tuple[list[str], queue.Queue[Json | None]]] = []
        self._numbering = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.puppet = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/mcp"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.drop_streams()
        self._http.shutdown()
        self._http.server_close()

    def sent(self, method: str) -> list[Json]:
        return [params for each, params, _ in self.requests if each == method]

    def answers(self) -> list[Json]:
        return [params["inputResponses"] for params in self.sent("tasks/update")]

    def set(self, status: str, task_id: str = "task-1", *, quietly: bool = False, **fields: Any) -> None:
        self.tasks[task_id] = state = {"taskId": task_id, "status": status, "pollIntervalMs": self.poll_ms, **fields}
        for task_ids, stream in list(self.streams):
            if task_id in task_ids and not quietly:
                stream.put(state)

    def ask(self, task_id: str = "task-1", **questions: Json) -> None:
        self.set("input_required", task_id, inputRequests=questions)

    def finish(self, text: str = "done", task_id: str = "task-1", *, quietly: bool = False, **result: Any) -> None:
        self.set("completed", task_id, quietly=quietly, result={"content": [{"type": "text", "text": text}], **result})

    def refuse(self, method: str, code: int, message: str = "refused") -> None:
        def refusing(params: Json) -> Json:
            raise Refusal(code, message)

        self.overrides[method] = refusing

    def drop_streams(self) -> None:
        dropped, self.streams = self.streams, []
        for _, stream in dropped:
            stream.put(None)

    def reply(self, method: str, params: Json) -> Json:
        if method in self.overrides:
            return self.overrides[method](params)
        caching = {"ttlMs": 0, "cacheScope": "private"}
        if method == "server/discover":
            info = {"io.modelcontextprotocol/serverInfo": {"name": "puppet", "version": "1"}}
            return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "_meta": info, **caching}
        if method == "tools/list":
            return {"tools": [{"name": "work", "inputSchema": {"type": "object"}}], **caching}
        if method == "tools/call":
            with self._numbering:
                task_id = f"task-{len(self.tasks) + 1}"
                self.set("working", task_id)
            return {"resultType": "task", **self.tasks[task_id]}
        if not method.startswith("tasks/"):
            raise Refusal(-32601, "Method not found")
        if params["taskId"] not in self.tasks:
            raise Refusal(-32602, "Task not found")
        if method == "tasks/cancel":
            self.set("cancelled", params["taskId"])
        return self.tasks[params["taskId"]] if method == "tasks/get" else {}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self.server.puppet.pages_fetched.append(self.path)
        self.send_error(404)

    do_HEAD = do_GET

    def do_POST(self) -> None:
        puppet: Puppet = self.server.puppet
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method, params = request["method"], request.get("params", {})
        puppet.requests.append((method, params, {name.lower(): value for name, value in self.headers.items()}))
        if method == "subscriptions/listen" and puppet.push:
            self._stream(puppet, request["id"], params["notifications"]["taskIds"])
            return
        try:
            body = {"result": {"resultType": "complete", **puppet.reply(method, params)}}
        except Refusal as refusal:
            code, message = refusal.args
            if code >= 400:
                self.send_error(code)
                return
            body = {"error": {"code": code, "message": message}}
        self._begin("application/json")
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **body}).encode())

    def _stream(self, puppet: Puppet, request_id: int, task_ids: list[str]) -> None:
        def notify(method: str, params: Json) -> None:
            meta = {"io.modelcontextprotocol/subscriptionId": request_id}
            message = {"jsonrpc": "2.0", "method": method, "params": params | {"_meta": meta}}
            self.wfile.write(f"data: {json.dumps(message)}\n\n".encode())

        states: queue.Queue[Json | None] = queue.Queue()
        puppet.streams.append((task_ids, states))
        self._begin("text/event-stream")
        notify("notifications/subscriptions/acknowledged", {"notifications": {"taskIds": task_ids}})
        for state in iter(states.get, None):
            notify("notifications/tasks", state)

    def _begin(self, content_type: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # a client hangs up to end a stream
