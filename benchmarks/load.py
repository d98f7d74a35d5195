"""A client that costs far less than any server that it measures, and the work that it gives them."""

import asyncio
import itertools
import secrets
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import httptools
import msgspec

from tests.support.wire import ENDED, QUESTIONS, TASKS, Json, accept, text_of


class Link:
    """The requests of one client. Subclasses carry them."""

    capabilities: Json = TASKS | QUESTIONS

    async def exchange(self, method: str, name: str, body: bytes, request_id: int) -> Json:
        raise NotImplementedError

    async def request(self, method: str, params: Json) -> Json:
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "benchmark", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": self.capabilities,
        }
        body = msgspec.json.encode({"jsonrpc": "2.0", "id": (number := next(_ids)), "method": method, "params": params})
        reply = await self.exchange(method, params.get("name") or params["taskId"], body, number)
        assert "result" in reply, reply
        return reply["result"]

    async def call(self, tool: str, **arguments: Any) -> Json:
        return await self.request("tools/call", {"name": tool, "arguments": arguments})

    async def get(self, task_id: str) -> Json:
        return await self.request("tasks/get", {"taskId": task_id})

    async def reach(self, task_id: str, status: str, pause: float = 0.1) -> Json:
        async with asyncio.timeout(120):
            while (task := await self.get(task_id))["status"] != status:
                assert task["status"] not in ENDED, task
                await asyncio.sleep(pause)
        return task

    async def expect(self, task_id: str, text: str, pause: float = 0.1) -> None:
        assert text_of(await self.reach(task_id, "completed", pause)) == text


class HttpLink(Link):
    """One keep-alive connection to a port on loopback."""

    def __init__(self, port: int, token: str = "") -> None:
        self._port = port
        self._head = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nMCP-Protocol-Version: 2026-07-28\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        ) + (f"Authorization: Bearer {token}\r\n" if token else "")
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def exchange(self, method: str, name: str, body: bytes, request_id: int) -> Json:
        if self._streams is None or self._streams[0].at_eof():
            self._streams = await asyncio.open_connection("127.0.0.1", self._port)
        reader, writer = self._streams
        head = f"{self._head}Mcp-Method: {method}\r\nMcp-Name: {name}\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write(head.encode() + body)
        self._pieces, self._complete = [], False
        parser = httptools.HttpResponseParser(self)
        while not self._complete:
            data = await reader.read(1 << 20)
            assert data, "the server closed the connection"
            parser.feed_data(data)
        return msgspec.json.decode(b"".join(self._pieces).rpartition(b"\ndata:")[2])

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        self._complete = True

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None


class StdioLink(Link):
    """Any number of clients can share it."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process, self._replies = process, {}
        self._reader = asyncio.create_task(self._read())

    async def exchange(self, method: str, name: str, body: bytes, request_id: int) -> Json:
        self._replies[request_id] = reply = asyncio.get_running_loop().create_future()
        self._process.stdin.write(body + b"\n")
        return await reply

    async def _read(self) -> None:
        async for line in self._process.stdout:
            if "id" in (message := msgspec.json.decode(line)):
                self._replies.pop(message["id"]).set_result(message)


_ids = itertools.count()
Work = Callable[[Link, int], Awaitable[object]]


async def per_second(links: Sequence[Link], each: int, work: Work) -> float:
    began = time.perf_counter()
    await asyncio.gather(*(work(link, each) for link in links))
    return len(links) * each / (time.perf_counter() - began)


async def tasks(link: Link, count: int, tool: str = "echo") -> None:
    for task_id, text in await _start(link, tool, count):
        await link.expect(task_id, text)


async def approvals(link: Link, count: int) -> None:
    started = await _start(link, "gate", count)
    for task_id, _ in started:
        answers = dict.fromkeys((await link.reach(task_id, "input_required"))["inputRequests"], accept(ok=True))
        await link.request("tasks/update", {"taskId": task_id, "inputResponses": answers})
    for task_id, text in started:
        await link.expect(task_id, text)


async def polls_per_second(links: Sequence[Link], each: int) -> float:
    naps = [(await links[0].call("nap", seconds=300))["taskId"] for _ in range(8)]

    async def poll(link: Link, count: int) -> None:
        for task_id in itertools.islice(itertools.cycle(naps), count):
            assert (await link.get(task_id))["status"] == "working"

    rate = await per_second(links, each, poll)
    for task_id in naps:
        await links[0].request("tasks/cancel", {"taskId": task_id})
    return rate


async def handle_ms(link: Link, rounds: int) -> float:
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        handle = await link.call("echo", text="x")
        times.append(time.perf_counter() - began)
        await link.expect(handle["taskId"], "x", 0.005)
    return 1000 * statistics.median(times)


async def one_second_job_ms(link: HttpLink) -> float:
    """As seen by a client that obeys `pollIntervalMs`."""
    began = time.perf_counter()
    task = await link.call("nap", seconds=1)
    while task["status"] != "completed":
        link.close()  # or the server might, just as the next request leaves
        await asyncio.sleep(min(max(task.get("pollIntervalMs", 2000), 250), 30_000) / 1000)
        task = await link.get(task["taskId"])
    return 1000 * (time.perf_counter() - began)


async def _start(link: Link, tool: str, count: int) -> list[tuple[str, str]]:
    texts = [secrets.token_hex(16) for _ in range(count)]
    return [((await link.call(tool, text=text))["taskId"], text) for text in texts]
