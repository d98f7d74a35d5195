"""Any SDK tool runs unchanged as a task, through the SDK's in-process client."""

from contextlib import asynccontextmanager

import pytest
from mcp import Client
from mcp.server.mcpserver import MCPServer
from mcp.shared.exceptions import MCPError
from mcp_types import ElicitResult, ToolAnnotations

from longcall import TaskServer
from tests.server.apps import sdk_tools as tools

ORDER = {"item": "pen", "due": "2030-01-02", "unitPrice": "1.10"}
RICH = {"colour": "red", "path": "/a", "key": "0" * 32, "url": "https://a.example", "tags": [1, 1], "pin": "7"}
CALLS = [
    (tools.sync_with_default, {"first": 1}),
    (tools.sync_with_default, {"first": "1", "second": 5, "unknown": 0}),
    (tools.sync_with_default, {"first": "one"}),
    (tools.model_in_and_out, {"order": ORDER}),
    (tools.model_in_and_out, {"order": '{"item": "pen", "due": "2030-01-02", "unitPrice": 2}'}),
    (tools.rich_arguments, RICH),
    (tools.aliased, {"from": "here", "schema": "y"}),
    (tools.odd_numbers, {"value": [2**70, -0.0, 1.0, 1e308, {"": None}]}),
    (tools.nothing, None),
    (tools.mixed_content, {}),
    (tools.own_result, {}),
    (tools.wrong_output, {}),
    (tools.expected_error, {}),
    (tools.sync_crash, {}),
    (tools.crash_in_a_task_group, {}),
    (tools.protocol_error, {}),
    (tools.needs_a_visit, {}),
    (tools.own_timeout, {}),
    (tools.uses_its_context, {}),
    (tools.sync_uses_its_context, {}),
    (tools.with_resolver, {"number": 2}),
    (tools.decorated, {"text": "a"}),
]


@asynccontextmanager
async def lifespan(server):
    yield "lifespan state"


def server_with(kind, tool, **options):
    server = kind("same", lifespan=lifespan)
    (server.task if kind is TaskServer else server.tool)(**options)(tool)
    if tool is not tools.sync_with_default:
        (server.task if kind is TaskServer else server.tool)()(tools.sync_with_default)
    server.resource("notes://today", name="notes")(lambda: "a note")
    return server


async def outcome(client, tool, arguments):
    try:
        result = await client.call_tool(tool.__name__, arguments, meta={"app/trace": "t1"})
    except MCPError as error:
        return error.error
    return result.model_dump_json()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize(("tool", "arguments"), CALLS, ids=[tool.__name__ for tool, _ in CALLS])
async def test_promise_10_a_task_is_listed_and_ends_as_the_plain_tool_does(tool, arguments, mode):
    seen = []
    for kind in (MCPServer, TaskServer):
        async with Client(server_with(kind, tool), mode=mode) as client:
            listed = next(each for each in (await client.list_tools()).tools if each.name == tool.__name__)
            seen.append((listed, await outcome(client, tool, arguments)))
    assert seen[1] == seen[0]


@pytest.mark.parametrize("option", ["dedupe_on", "one_per"])
@pytest.mark.parametrize(
    ("tool", "argument", "arguments"),
    [
        *((tools.rich_arguments, name, RICH) for name in ("colour", "url")),
        (tools.model_in_and_out, "order", {"order": ORDER}),
        (tools.aliased, "from", {"from": "here"}),
        (tools.aliased, "schema", {"from": "here"}),
    ],
)
async def test_any_kind_of_argument_can_be_a_key(option, tool, argument, arguments):
    async with Client(server_with(TaskServer, tool, **{option: argument})) as client:
        assert not (await client.call_tool(tool.__name__, arguments)).is_error


async def test_dedupe_on_tells_apart_calls_that_differ_only_in_a_secret_argument():
    async with Client(server_with(TaskServer, tools.rich_arguments, dedupe_on="key")) as client:
        await client.call_tool("rich_arguments", RICH)
        assert (await client.call_tool("rich_arguments", RICH | {"pin": "8"})).is_error


@pytest.mark.parametrize(
    "tool",
    [
        tools.exits,
        tools.exits_async,
        tools.exits_in_a_thread,
        tools.cancels_itself,
        tools.undecodable_file_name,
        tools.undecodable_in_an_error,
        tools.undecodable_in_a_protocol_error,
        tools.undecodable_in_a_question,
    ],
)
async def test_a_tool_that_misbehaves_ends_its_task_and_nothing_else(tool):
    async def decline(context, params):
        return ElicitResult(action="decline")

    async with Client(server_with(TaskServer, tool), elicitation_callback=decline) as client:
        assert "NOT FINISHED" not in str(await outcome(client, tool, {}))
        assert (await client.call_tool("sync_with_default", {"first": 1})).structured_content == {"result": 3}


async def test_the_listing_options_are_passed_on_and_the_function_is_left_as_it_is():
    options = {"title": "Add", "description": "Sums.", "annotations": ToolAnnotations(read_only_hint=True)}
    server = TaskServer("options")
    assert server.task("add", meta={"a": 1}, structured_output=False, **options)(tools.doubled) is tools.doubled
    listed = next(each for each in await server.list_tools() if each.name == "add")
    assert {name: getattr(listed, name) for name in options} == options
    assert (listed.meta, listed.output_schema) == ({"a": 1}, None)


async def test_overlapping_clients_share_the_tasks_and_a_later_one_finds_them():
    server = server_with(TaskServer, tools.nothing)
    async with Client(server) as first:
        async with Client(server) as second:
            await second.call_tool("nothing")
        assert not (await first.call_tool("nothing")).is_error
    async with Client(server) as later:
        assert (await later.call_tool("task_list")).content[0].text.count("completed") == 2


async def test_the_apps_middleware_can_refuse_a_call_before_it_becomes_a_task():
    async def closed(ctx, call_next):
        if (ctx.params or {}).get("name") == "nothing":
            raise MCPError(-32001, "closed")
        return await call_next(ctx)

    server = TaskServer("guarded", middleware=[closed])
    server.task()(tools.nothing)
    async with Client(server) as client:
        assert (await outcome(client, tools.nothing, {})).message == "closed"
        assert (await client.call_tool("task_list")).content[0].text == "No tasks."


async def test_a_task_tool_can_be_added_and_removed_while_the_server_runs():
    async with Client(server := TaskServer("changing")) as client:
        server.task(one_per="number")(tools.doubled)
        assert (await client.call_tool("doubled", {"number": 2})).structured_content == {"result": 4}
        server.remove_tool("doubled")
        assert "Unknown tool" in str(await outcome(client, tools.doubled, {"number": 2}))
