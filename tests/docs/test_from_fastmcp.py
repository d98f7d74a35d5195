"""The server of docs/from-fastmcp.md before and after its move, as FastMCP's client sees it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from tests.docs.manual import blocks
from tests.support.process import ServerProcess
from tests.support.tools import ROOT

PAGE = ROOT / "docs" / "from-fastmcp.md"
MAIN = 'if __name__ == "__main__":'
# In a process of its own, since importing fastmcp_tasks changes every FastMCP client there.
CLIENT = """
import asyncio, json, sys
import fastmcp, fastmcp_tasks

async def main():
    async with fastmcp.Client(sys.argv[1]) as client:
        crunch = next(tool for tool in await client.list_tools() if tool.name == "crunch")
        refusal = await client.call_tool("crunch", {"n": -1}, raise_on_error=False)
        added = await client.call_tool("add", {"a": 1, "b": 2})
        seen = {
            "tags": crunch.meta["fastmcp"]["tags"],
            "gives the reason": refusal.is_error and "n must be positive" in refusal.content[0].text,
            "crunch": repr((await client.call_tool("crunch", {"n": 1})).data),
            "add": repr(added.data),
            "add, structured": added.structured_content,
        }
    print(json.dumps(seen))

asyncio.run(main())
"""
EXPECTED = {
    "tags": ["slow"],
    "gives the reason": True,
    "crunch": "{'n': 1}",
    "add": "3",
    "add, structured": {"result": 3},
}


def side_of_the_diff(without: str) -> str:
    (diff,) = blocks(PAGE, "diff")
    return "\n".join(line[1:] for line in diff.splitlines() if not line.startswith(without))


def seen_by_the_client(code: str, folder: Path) -> dict[str, Any]:
    file, quiet = folder / "app.py", {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    server = ServerProcess(file, folder, env=quiet)
    file.write_text(code.replace("port=8000", f"port={server.port}"))
    server.command = [sys.executable, str(file)]
    server.start()
    try:
        return json.loads(subprocess.check_output([sys.executable, "-c", CLIENT, server.url], env=quiet))
    finally:
        server.kill()


def test_before_the_move(tmp_path):
    assert seen_by_the_client(side_of_the_diff(without="+"), tmp_path) == EXPECTED


def test_the_move_changes_only_the_data_of_a_wrapped_result(tmp_path):
    assert seen_by_the_client(side_of_the_diff(without="-"), tmp_path) == EXPECTED | {"add": "Root(result=3)"}


def test_with_the_middleware_the_client_sees_no_change(tmp_path):
    middleware = blocks(PAGE, "python")[0]
    assert seen_by_the_client(side_of_the_diff(without="-").replace(MAIN, middleware + MAIN), tmp_path) == EXPECTED
