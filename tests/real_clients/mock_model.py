"""A stand-in for the model behind Claude Code. It calls the tool that a prompt names, and keeps all that it is sent."""

import json
import re
import threading
import uuid
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from tests.support.wire import Json, eventually

SERVER_NAME = "lab"
TOOL_PREFIX = f"mcp__{SERVER_NAME}__"


def prompt_to_call(tool: str, /, **arguments: Any) -> str:
    return f"CALL {tool} {json.dumps(arguments)} END"


def task_to_wait_for(reply: str) -> str | None:
    """The id in a reply that says to call `task_wait`."""
    task_id = re.search(r"\b[0-9a-f]{32}\b", reply)
    return task_id[0] if task_id and "task_wait" in reply else None


class MockModel(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Json] = []
        self.calls: list[str] = []
        self.turns = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def saw(self, words: str) -> bool:
        """Whether the words were anywhere in any request, side requests and tool lists included."""
        return any(words in text for text in _strings(self.requests))

    def reads(self, words: str) -> str:
        """Waits until a message brings the words, and returns that text."""
        return eventually(lambda: next((text for text in self._messages() if words in text), None), seconds=90)

    def respond_to(self, request: Json) -> Json:
        self.requests.append(request)
        block = {"type": "text", "text": "Noted."}
        offered = [tool["name"] for tool in request.get("tools", ())]
        tool, arguments = _next_call(request["messages"]) or ("", {})
        if TOOL_PREFIX + tool in offered:
            self.calls.append(tool)
            block = {
                "type": "tool_use",
                "id": f"toolu_{uuid.uuid4().hex}",
                "name": TOOL_PREFIX + tool,
                "input": arguments,
            }
        self.turns += bool(offered)  # side requests, such as the one for a title, offer no tools
        return block

    def _messages(self) -> Iterator[str]:
        return _strings([request["messages"] for request in self.requests])


def _next_call(messages: list[Json]) -> tuple[str, Json] | None:
    own_turns = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    for text in _strings(messages[max(own_turns, default=-1) + 1 :]):
        if prompt := re.search(r"CALL (\w+) (\{.*\}) END", text):
            return prompt[1], json.loads(prompt[2])
        if task_id := task_to_wait_for(text):
            return "task_wait", {"task_id": task_id}
    return None


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


def _events(model: str, block: Json) -> list[Json]:
    if block["type"] == "text":
        empty, delta, reason = {"text": ""}, {"type": "text_delta", "text": block["text"]}, "end_turn"
    else:
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        empty, reason = {"input": {}}, "tool_use"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


class _Handler(BaseHTTPRequestHandler):
    server: MockModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages":
            self.server.requests.append({"messages": [], "other": request})
            self.send_error(404)
            return
        events = _events(request["model"], self.server.respond_to(request))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events).encode())

    def log_message(self, *_: object) -> None:
        pass
