"""What the conformance suite runs as its client: conformance_client.py library|terminal URL"""

import os
import sys

import anyio

from longcall.client import TaskClient
from tests.cli.terminal import ENTER, Terminal, piped
from tests.client.support import Person

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]


async def call_every_tool(url: str) -> None:
    person = Person(confirmed=True) if "request-state" in SCENARIO else Person()
    async with TaskClient(url, elicitation_callback=person) as client:
        for task in [client.submit(tool.name) for tool in await client.list_tools()]:
            await task.wait()


def keep_every_default(url: str) -> None:
    screen = Terminal(["call", url, "test_client_elicitation_defaults"])
    for default in ("John Doe", "30", "95.5", "active", "Yes"):
        screen.sees(f"> {default}").press(ENTER)
    assert screen.choose("Send").exit_code() == 0


def sign_in_once(url: str) -> None:
    """The suite's authorization page consents at once, so following its redirects does for a browser."""
    os.environ["BROWSER"] = f"{sys.executable} -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' %s"
    refused = piped("call", url, "test-tool")
    assert (refused.returncode, "wants you to sign in" in refused.stderr) == (6, True), refused.stderr
    assert Terminal(["call", url, "test-tool"]).sees("Sign in to").exit_code() == 0
    assert piped("call", url, "test-tool").returncode == 0


way, url = sys.argv[1:]
if way == "library":
    anyio.run(call_every_tool, url)
elif SCENARIO.startswith("auth/"):
    sign_in_once(url)
else:
    keep_every_default(url)
