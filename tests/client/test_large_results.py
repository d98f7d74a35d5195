"""Results that a real longcall server sends as links to pages."""

from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult, ResourceLink

from longcall.client import HttpServer, TaskClient, TasksExtension
from tests.client.puppet import Puppet
from tests.client.support import TOKEN, Person, text
from tests.support.process import ServerProcess

LARGE = {"text": 'é"😀\n', "times": 2_000}
WHOLE = LARGE["text"] * LARGE["times"]


@pytest.fixture
def server(guarded: ServerProcess) -> HttpServer:
    guarded.env["LONGCALL_MAX_RESULT_BYTES"] = "10000"
    return HttpServer(guarded.start().url, TOKEN)


def links(result: CallToolResult) -> list[str]:
    return [block.uri for block in result.content if isinstance(block, ResourceLink)]


async def test_both_clients_give_the_tools_own_result(server: HttpServer) -> None:
    async with TaskClient(server, elicitation_callback=Person(ok=True)) as client:
        task = await client.start("repeat", LARGE)
        await task.wait()
        assert links((await client.peek(task.save())).result)
        failed = await client.call("repeat", LARGE | {"fail": True})
        assert text(await client.call("ask_first")) == "x" * 20_000
    result = await task.result()
    assert (text(result), result.structured_content, result.is_error) == (WHOLE, {"times": 2_000}, False)
    assert (text(failed), failed.is_error) == (WHOLE, True)
    async with (
        httpx2.AsyncClient(headers=TOKEN, timeout=60) as http,
        Client(streamable_http_client(server.url, http_client=http), extensions=[TasksExtension()]) as sdk_client,
    ):
        assert text(await sdk_client.call_tool("repeat", LARGE)) == WHOLE


async def test_a_refused_page_leaves_the_links_and_attach_tries_again(server: HttpServer, tmp_path: Path) -> None:
    (tmp_path / "withhold").touch()
    async with TaskClient(server) as client:
        task = await client.start("repeat", LARGE)
        result, sent = await task.result(), (await client.peek(task.save())).result
        assert task.pages_unread
        assert result.is_error
        assert result.content[:-1] == sent.content
        assert "not today" in result.content[-1].text
        (tmp_path / "withhold").unlink()
        assert text(await client.attach(task.save()).result()) == WHOLE


async def test_reading_outlasts_kill_9(server: HttpServer, guarded: ServerProcess) -> None:
    reads = []

    async def restart_midway(message, call_next):
        if message.method == "resources/read":
            reads.append(message)
            if len(reads) == 2:
                guarded.kill()
            elif len(reads) == 3:
                await anyio.to_thread.run_sync(guarded.start)
        return await call_next(message)

    async with TaskClient(server, middleware=[restart_midway]) as client:
        assert text(await client.call("repeat", LARGE)) == WHOLE
    assert len(reads) > 3


async def test_links_to_another_tasks_pages_are_left_alone(server: HttpServer) -> None:
    async with TaskClient(server) as client:
        other = await client.start("repeat", LARGE)
        await other.wait()
        reply = (await client.peek(other.save())).result
        for tool in ("echo", "echo_plainly"):
            echoed = await client.call(tool, {"result": reply.model_dump(by_alias=True, exclude_none=True)})
            assert echoed.content == reply.content


async def test_an_inline_reply_is_read_and_gives_a_handle(server: HttpServer) -> None:
    handles = []
    async with TaskClient(server, on_handle=lambda task: handles.append(task.save())) as client:
        assert text(await client.call("inline")) == "x" * 20_000
        assert text(await client.attach(*handles).result()) == "x" * 20_000


def paged(size: int = 15, *, is_error: bool = True, before: str = "", uri: str = "") -> dict:
    notice = (
        f"{before}The tool finished; do not run it again. Its result ({size} bytes) is too large for one reply. "
        "It is kept whole: the linked resources, joined in order, are its JSON."
    )
    link = {"type": "resource_link", "name": "part 1 of 1", "uri": uri or "longcall://tasks/task-1/result/1"}
    return {"content": [{"type": "text", "text": notice}, link], "isError": is_error}


@pytest.mark.parametrize(
    ("reply", "page", "blocks", "reads"),
    [
        (paged(), '{"content": []}', 0, 1),
        (paged(16), '{"content": []}', 3, 1),
        (paged(), "not a result...", 3, 1),
        (paged(is_error=False), "", 2, 0),
        (paged(before="Note: "), "", 2, 0),
        (paged(uri="longcall://tasks/task-1/result/1/../../log"), "", 2, 0),
    ],
    ids=["whole", "short", "no result", "no error", "other words", "other link"],
)
async def test_only_the_exact_reply_is_read_even_in_a_handle(puppet: Puppet, reply, page, blocks, reads) -> None:
    puppet.set("completed", result=reply)
    puppet.overrides["tools/call"] = lambda _: {"resultType": "task", **puppet.tasks["task-1"]}
    puppet.overrides["resources/read"] = lambda params: {
        "contents": [{"uri": params["uri"], "text": page}],
        "ttlMs": 0,
        "cacheScope": "private",
    }
    async with TaskClient(puppet.url) as client:
        result = await client.call("work")
    assert (len(result.content), len(puppet.sent("resources/read"))) == (blocks, reads)
