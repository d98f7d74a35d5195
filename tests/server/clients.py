"""`Wire` over the other transports and protocols. Closing `messages` early is how each one gives up on a call."""

import http.client
import itertools
import json
import os
import queue
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from tests.server.support import LAB, unfinished_id
from tests.support.process import LONGCALL
from tests.support.wire import QUESTIONS, TASKS, Json, RpcError, Wire

MODERN = "2026-07-28"
INFO = {"name": "tests", "version": "1"}
SERVE_LAB = (*LONGCALL, "serve", str(LAB), "--stdio")
_ids = itertools.count(1)


class Session(Wire):
    """A client whose connection lasts, and to which a server can send requests."""

    version: str

    def send(self, message: Json) -> None:
        raise NotImplementedError

    def initialize(self) -> None:
        self.request(
            "initialize", {"protocolVersion": self.version, "capabilities": self.capabilities, "clientInfo": INFO}
        )
        self.send({"method": "notifications/initialized"})

    def take_back(self, request_id: int) -> None:
        self.send({"method": "notifications/cancelled", "params": {"requestId": request_id}})


class OldHttp(Session):
    """Streamable HTTP with a session, as on the 2025 protocols."""

    def __init__(
        self,
        port: int,
        capabilities: Json = QUESTIONS,
        headers: Mapping[str, str] | None = None,
        *,
        version: str = "2025-11-25",
        cancels: bool = False,
    ) -> None:
        super().__init__(port, capabilities, headers)
        self.version, self._cancels = version, cancels
        self.initialize()

    def send(self, message: Json) -> None:
        list(self._post(message, 60))

    def messages(self, method: str, params: Json, timeout: float = 60) -> Iterator[Json]:
        request_id = next(_ids)
        with closing(self._post({"id": request_id, "method": method, "params": params}, timeout)) as reply:
            try:
                for message in reply:
                    yield message
            except (GeneratorExit, TimeoutError) as reason:
                if self._cancels and (isinstance(reason, TimeoutError) or "method" in message):
                    self.take_back(request_id)
                raise

    def _post(self, message: Json, timeout: float) -> Iterator[Json]:
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)) as connection:
            connection.request("POST", "/mcp", json.dumps({"jsonrpc": "2.0", **message}), headers | self.headers)
            with connection.getresponse() as reply:
                if session := reply.getheader("Mcp-Session-Id"):
                    self.headers |= {"Mcp-Session-Id": session, "MCP-Protocol-Version": self.version}
                if reply.getheader("Content-Type", "").startswith("text/event-stream"):
                    yield from (json.loads(line[5:]) for line in reply if line.startswith(b"data: {"))
                elif body := reply.read():
                    yield json.loads(body)


class Stdio(Session):
    """A server process of this client's own."""

    def __init__(
        self,
        folder: Path,
        capabilities: Json = TASKS | QUESTIONS,
        *,
        version: str = MODERN,
        command: Sequence[str] = SERVE_LAB,
        **env: str,
    ) -> None:
        self.capabilities, self.version, self.store_file = capabilities, version, folder / "tasks.db"
        self._log = folder / f"stdio-{next(_ids)}.log"
        self._inboxes: dict[int, queue.SimpleQueue[Json | None]] = {}
        self._writing = threading.Lock()
        settings = {"LONGCALL_STORE": f"sqlite:///{self.store_file}", "LONGCALL_OUTLIVE_CLIENT": "0"}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | settings | env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        threading.Thread(target=self._read, daemon=True).start()
        if version != MODERN:
            self.initialize()

    @property
    def log(self) -> str:
        return self._log.read_text()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self.process.stdin.close()

    def send(self, message: Json) -> None:
        with self._writing:
            self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self.process.stdin.flush()

    def messages(self, method: str, params: Json, timeout: float = 60) -> Iterator[Json]:
        if self.version == MODERN:
            meta = {"protocolVersion": MODERN, "clientInfo": INFO, "clientCapabilities": self.capabilities}
            meta = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}
            params = params | {"_meta": meta | params.get("_meta", {})}
        request_id, is_open = next(_ids), True
        self._inboxes[request_id] = inbox = queue.SimpleQueue()
        try:
            self.send({"id": request_id, "method": method, "params": params})
            while is_open and (message := inbox.get(timeout=timeout)):
                is_open = "method" in message
                yield message
        except queue.Empty:
            raise TimeoutError from None
        finally:
            del self._inboxes[request_id]
            if is_open and self.process.poll() is None:
                with suppress(BrokenPipeError, ValueError):
                    self.take_back(request_id)

    def _read(self) -> None:
        with self.process.stdout as lines:
            for message in map(json.loads, lines):
                for request_id, inbox in list(self._inboxes.items()):
                    if "method" in message or message.get("id") == request_id:
                        inbox.put(message)
        for inbox in list(self._inboxes.values()):
            inbox.put(None)


def open_call(client: Wire, tool: str, /, *, timeout: float = 60, **arguments: object) -> closing[Iterator[Json]]:
    """A call that asks for progress, and is given up at the end of the `with` block."""
    params = {"name": tool, "arguments": arguments, "_meta": {"progressToken": next(_ids)}}
    return closing(client.messages("tools/call", params, timeout))


def next_of(messages: Iterator[Json], method: str | None) -> Json:
    """The next message with this method; with None, the response."""
    return next(message for message in messages if message.get("method") == method)


class Host:
    """Makes a call as a host without the extension does: a person's answers go back by the protocol's own means."""

    def __init__(self, client: Wire, *answers: Json) -> None:
        self._client, self._answers = client, list(answers)
        self.asked: list[Json] = []
        self.last_round: Json = {}

    def call(self, tool: str, /, **arguments: object) -> Json:
        self.last_round = params = {"name": tool, "arguments": arguments}
        while (reply := self._round()).get("resultType") == "input_required":
            responses = {key: self._answer(request) for key, request in reply["inputRequests"].items()}
            self.last_round = params | {"inputResponses": responses, "requestState": reply["requestState"]}
        return reply

    def wait(self, task_id: str) -> Json:
        while unfinished_id(reply := self.call("task_wait", task_id=task_id)):
            pass
        return reply

    def retry(self, tool: str, /, **arguments: object) -> Json:
        while unfinished_id(reply := self.call(tool, **arguments)):
            pass
        return reply

    def _round(self) -> Json:
        for message in self._client.messages("tools/call", self.last_round):
            if "error" in message:
                raise RpcError(message["error"])
            if "result" in message:
                return message["result"]
            if "id" in message:
                self._client.send({"id": message["id"], "result": self._answer(message)})
        raise ConnectionError("the stream ended without a response")

    def _answer(self, request: Json) -> Json:
        self.asked.append(request)
        assert self._answers, f"an unexpected question: {request}"
        return self._answers.pop(0)
