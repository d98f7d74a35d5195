"""What `longcall wrap` adds to a quick call.

One client calls an echo tool, one call at a time, on the server itself and through the gateway in alternating blocks,
so that both meet the same load. Run: python benchmarks/wrap.py [CALLS]
"""

import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import psutil

ECHO = """
import sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("echo", log_level="WARNING")

@server.tool()
async def echo(text: str) -> str:
    return text

server.run("streamable-http", port=int(sys.argv[2])) if sys.argv[1:] else server.run()
"""
SERVER = [sys.executable, "-c", ECHO]
WRAP = [sys.executable, "-m", "longcall", "wrap"]
INFO = {"name": "benchmark", "version": "1"}
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientInfo": INFO,
    "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}},
}
BLOCK, WARM_UP = 50, 200


class StdioClient(ExitStack):
    def __init__(self, command: list[str], modern: bool = True) -> None:
        super().__init__()
        self._meta, self._count = {"_meta": ENVELOPE} if modern else {}, 0
        self.launch(command)
        if not modern:
            self._request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": INFO})
            self.process.stdin.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')

    def launch(self, command: list[str]) -> None:
        pipe = subprocess.PIPE
        self.process = self.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))

    def exchange(self, message: bytes) -> bytes:
        self.process.stdin.write(message + b"\n")
        self.process.stdin.flush()
        return self.process.stdout.readline()

    def time_calls(self, count: int) -> list[float]:
        milliseconds = []
        for number in range(count):
            began = time.perf_counter()
            result = self._request("tools/call", {"name": "echo", "arguments": {"text": str(number)}})
            milliseconds.append((time.perf_counter() - began) * 1000)
            assert result["content"][0]["text"] == str(number), result
        return milliseconds

    def cpu_seconds(self) -> float:
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def _request(self, method: str, params: dict) -> dict:
        self._count += 1
        message = {"jsonrpc": "2.0", "id": self._count, "method": method, "params": params | self._meta}
        return json.loads(self.exchange(json.dumps(message).encode()))["result"]


class HttpClient(StdioClient):
    def launch(self, command: list[str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        words = command.index("--") if "--" in command else len(command)
        super().launch([*command[:words], "--port", str(port), *command[words:]])
        self.callback(self.process.terminate)
        self.url, self._connection = f"http://127.0.0.1:{port}/mcp", http.client.HTTPConnection("127.0.0.1", port)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.05)

    def time_calls(self, count: int) -> list[float]:
        self._connection.close()  # the server may have, since the last block
        self._connection.connect()
        return super().time_calls(count)

    def exchange(self, message: bytes) -> bytes:
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        routing = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "echo"}
        self._connection.request("POST", "/mcp", message, headers | routing)
        return self._connection.getresponse().read()


def compare(label: str, direct: StdioClient, wrapped: StdioClient, calls: int) -> None:
    with direct, wrapped:
        times: dict[StdioClient, list[float]] = {direct: [], wrapped: []}
        for client in times:
            client.time_calls(WARM_UP)
        cpu_before = wrapped.cpu_seconds()
        for _ in range(calls // BLOCK):
            for client, milliseconds in times.items():
                milliseconds += client.time_calls(BLOCK)
        cpu = (wrapped.cpu_seconds() - cpu_before) * 1000 / len(times[wrapped])
    alone, through = map(statistics.median, times.values())
    print(f"{label:44}{alone:8.2f}{through:9.2f}{through - alone:7.2f}{cpu:13.2f}")


def main() -> None:
    calls = int(sys.argv[1]) if sys.argv[1:] else 2000
    os.environ["LONGCALL_OUTLIVE_CLIENT"] = "0"  # calls take the same way, and the launched process is the one to meter
    print(f"Milliseconds a call, median of {calls:,}, at a load average of {psutil.getloadavg()[0]:.1f}")
    print(f"{'':44}{'direct':>8}{'wrapped':>9}{'added':>7}{'gateway CPU':>13}")
    command, older = [*WRAP, "--", *SERVER], [*WRAP, "--era=2025", "--", *SERVER]
    with tempfile.TemporaryDirectory() as os.environ["LONGCALL_HOME"]:
        compare("stdio, 2026-07-28", StdioClient(SERVER), StdioClient(command), calls)
        compare("stdio, 2025-11-25", StdioClient(SERVER, False), StdioClient(command, False), calls)
        compare("stdio, 2026-07-28 to a 2025-11-25 server", StdioClient(SERVER, False), StdioClient(older), calls)
        compare("a command on --port, against its own HTTP", HttpClient(SERVER), HttpClient(command), calls)
        compare("a URL on stdio", direct := HttpClient(SERVER), StdioClient([*WRAP, direct.url]), calls)


if __name__ == "__main__":
    main()
