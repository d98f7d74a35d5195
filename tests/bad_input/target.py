"""The server of app.py under caps on memory and CPU time, and a way to send it what no client library would."""

import http.client
import itertools
import json
import queue
import resource
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import psutil

from longcall.stores.base import decode_entry, decode_task
from tests.bad_input.junk import filled
from tests.server.clients import INFO, MODERN, Stdio
from tests.support.process import LONGCALL, ServerProcess
from tests.support.wire import QUESTIONS, TASKS, Json, Wire, eventually

APP = Path(__file__).with_name("app.py")
MIB = 1024 * 1024
MEMORY_BYTES = 768 * MIB
CPU_SECONDS = 30
"""For each test. Unlike time on the clock, this does not grow with the machine's load."""
KEY = "k" * 32
CAPABILITIES = TASKS | QUESTIONS | {"roots": {}}
INTERNAL_ERROR = -32603
_ids = itertools.count(1_000_000)


def request(method: str, params: Json) -> Json:
    meta = {"protocolVersion": MODERN, "clientInfo": INFO, "clientCapabilities": CAPABILITIES}
    meta = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()} | params.get("_meta", {})
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}


def call(tool: str, /, **arguments: object) -> Json:
    return request("tools/call", {"name": tool, "arguments": arguments})


def update(task_id: str, responses: object) -> Json:
    return request("tasks/update", {"taskId": task_id, "inputResponses": responses})


def settled(wire: Wire, task_id: str) -> Json:
    return wire.until(task_id, lambda task: task["status"] != "working")


class Target:
    wire: Wire

    def __init__(self, server: ServerProcess | Stdio) -> None:
        self.server = server
        self._checked_tasks = 0

    def exchange(self, like: Json, body: bytes) -> Json | None:
        """The response to `body`, which began as the request `like`."""
        raise NotImplementedError

    def toss(self, like: Json, body: bytes) -> Json | None:
        """As `exchange`, for what may not be a request at all, and so may get no response."""
        return self.exchange(like, body)

    def send(self, message: Json, text: str) -> Json:
        """The response to the message with this JSON text in its hole."""
        response = self.exchange(message, filled(message, text).encode())
        assert response is not None, "the request got no response, so its client would wait for ever"
        return response

    def cap(self) -> None:
        pid = self.server.process.pid
        spent = int(sum(psutil.Process(pid).cpu_times()[:2]))
        resource.prlimit(pid, resource.RLIMIT_CPU, (spent + CPU_SECONDS, resource.RLIM_INFINITY))
        resource.prlimit(pid, resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))

    def read_back_new_tasks(self) -> list[str]:
        """Decodes all that was stored since the last time, and returns the tasks' ids."""
        with closing(sqlite3.connect(self.server.store_file, timeout=60)) as database:
            since = [self._checked_tasks]
            tasks = database.execute("SELECT seq, record FROM tasks WHERE seq > ? ORDER BY seq", since).fetchall()
            entries = database.execute("SELECT entry FROM journal WHERE task > ?", since).fetchall()
        self._checked_tasks = tasks[-1][0] if tasks else self._checked_tasks
        for (entry,) in entries:
            decode_entry(entry)
        return [decode_task(record).id for _, record in tasks]


class HttpTarget(Target):
    def __init__(self, folder: Path) -> None:
        super().__init__(ServerProcess(APP, folder, env={"LONGCALL_HOME": str(folder), "LONGCALL_KEY": KEY}).start())
        self.wire = self.server.wire(capabilities=CAPABILITIES)

    def start_hook(self) -> tuple[str, str]:
        """A task that waits for a callback, and the callback's address."""
        told = self.server.folder / (task_id := self.wire.start("hook"))
        return task_id, eventually(lambda: told.exists() and told.read_text())

    def exchange(self, like: Json, body: bytes, **other_headers: str) -> Json | None:
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": MODERN,
            "Mcp-Method": like["method"],
            "Mcp-Name": next((like["params"][key] for key in ("name", "taskId", "uri") if key in like["params"]), ""),
        }
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=60)) as connection:
            with suppress(ConnectionError):  # it need not read the whole of what it refuses
                connection.request("POST", "/mcp", body, headers | other_headers)
            with connection.getresponse() as reply:
                assert reply.status < 500, self.server.log[-3000:]
                kind = reply.getheader("Content-Type", "")
                if kind.startswith("text/event-stream"):
                    return next((json.loads(line[5:]) for line in reply if line.startswith(b"data: {")), None)
                if kind.startswith("application/json") and reply.status != 202:
                    return json.loads(reply.read())
                return (
                    {"error": {"code": reply.status, "message": reply.read().decode()}} if reply.status > 399 else None
                )


class RawStdio(Stdio):
    def exchange(self, line: bytes, *, needs_response: bool) -> Json | None:
        request_id, inbox = next(_ids), queue.SimpleQueue()
        self._inboxes |= {request_id: inbox, None: inbox}  # the error for an unreadable request has no id
        try:
            self.process.stdin.write(line.replace(b'"id": 1,', b'"id": %d,' % request_id, 1))
            self.process.stdin.write(b"\n")
            self.process.stdin.flush()
            if not needs_response:
                self.request("tools/list", {})  # by its response, the line has been read
            return inbox.get(needs_response, 60)
        except queue.Empty:
            return None
        finally:
            del self._inboxes[request_id], self._inboxes[None]


class StdioTarget(Target):
    def __init__(self, folder: Path) -> None:
        command = [*LONGCALL, "serve", str(APP), "--stdio"]
        self.wire = RawStdio(folder, CAPABILITIES, command=command, LONGCALL_HOME=str(folder))
        super().__init__(self.wire)

    def exchange(self, like: Json, body: bytes) -> Json | None:
        return self.wire.exchange(body, needs_response=True)

    def toss(self, like: Json, body: bytes) -> Json | None:
        return self.wire.exchange(body, needs_response=False)
