"""A plain SDK server of both eras with what the conformance suite's general scenarios call. An argument is a port."""

import asyncio
import base64
import json
import sys
import warnings
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from mcp_types import (
    AudioContent,
    Completion,
    EmbeddedResource,
    EmptyResult,
    ImageContent,
    InputRequiredResult,
    RequestParams,
    TextContent,
    TextResourceContents,
)
from pydantic import Field

warnings.simplefilter("ignore")  # the current protocol deprecates logging, sampling and roots
server = MCPServer("conformant", version="1", instructions="For the suite.", log_level="WARNING")
tool = server.tool(structured_output=False)
BYTES = base64.b64encode(b"a few bytes").decode()
IMAGE = ImageContent(type="image", data=BYTES, mime_type="image/png")
SAMPLING = {"messages": [{"role": "user", "content": {"type": "text", "text": "Say hello"}}], "maxTokens": 50}
SAMPLE, ROOTS = {"method": "sampling/createMessage", "params": SAMPLING}, {"method": "roots/list", "params": {}}


def embedded(uri: str) -> EmbeddedResource:
    return EmbeddedResource(type="resource", resource=TextResourceContents(uri=uri, mime_type="text/plain", text="x"))


def form(**fields: Any) -> dict[str, Any]:
    properties = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in fields.items()}
    params = {"message": "Please fill this in", "requestedSchema": {"type": "object", "properties": properties}}
    return {"method": "elicitation/create", "params": params}


async def ask_now(ctx: Context, request: dict[str, Any]) -> str:
    return json.dumps(await ctx.session._request_outbound.send_raw_request(request["method"], request["params"]))


def ask_in_a_round(ctx: Context, state: str | None = None, **requests: Any) -> Any:
    if (ctx.input_responses or {}).keys() >= requests.keys():
        return f"state-ok {ctx.input_responses}"
    return InputRequiredResult.model_validate({"inputRequests": requests, "requestState": state})


def add_fixed(name: str, *content: Any) -> None:
    server.add_tool(lambda: list(content), name=name, description="Gives fixed content.", structured_output=False)


def add_asking(name: str, state: str | None = None, **requests: Any) -> None:
    def asking(ctx: Context) -> Any:
        return ask_in_a_round(ctx, state, **requests)

    server.add_tool(asking, name=f"test_input_required_result_{name}", description="Asks.", structured_output=False)


add_fixed("test_simple_text", "plain words")
add_fixed("test_image_content", IMAGE)
add_fixed("test_audio_content", AudioContent(type="audio", data=BYTES, mime_type="audio/wav"))
add_fixed("test_embedded_resource", embedded("test://embedded-resource"))
add_fixed("test_multiple_content_types", TextContent(type="text", text="x"), IMAGE, embedded("test://mixed"))
add_asking("elicitation", user_name=form(name="string"))
add_asking("sampling", capital_question=SAMPLE)
add_asking("list_roots", client_roots=ROOTS)
add_asking("request_state", "kept", confirm=form(ok="boolean"))
add_asking("tampered_state", "kept", confirm=form(ok="boolean"))
add_asking("multiple_inputs", "kept", user_name=form(name="string"), greeting=SAMPLE, client_roots=ROOTS)
add_asking("capabilities", greeting=SAMPLE)


@tool
def test_input_required_result_multi_round(ctx: Context) -> Any:
    """Asks twice."""
    if ctx.request_state is None:
        return ask_in_a_round(ctx, "first", step1=form(name="string"))
    return ask_in_a_round(ctx, "second", step2=form(color="string"))


add_fixed("test_reconnection", "no stream was lost")
add_fixed("json_schema_2020_12_tool", "")
server._tool_manager.get_tool("json_schema_2020_12_tool").parameters = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


@tool
def test_error_handling() -> str:
    """Fails."""
    raise ToolError("as it should")


@tool
def test_missing_capability() -> str:
    """Needs sampling."""
    raise MCPError(-32021, "This needs sampling.", {"requiredCapabilities": {"sampling": {}}})


@tool
async def test_tool_with_logging(ctx: Context) -> str:
    """Logs."""
    for step in ("begun", "halfway", "ended"):
        await ctx.info(step)
        await asyncio.sleep(0.05)
    return "logged"


server.add_tool(test_tool_with_logging, name="test_logging_tool", structured_output=False)


@tool
async def test_tool_with_progress(ctx: Context) -> str:
    """Reports progress."""
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
        await asyncio.sleep(0.05)
    return "reported"


@tool
async def test_sampling(prompt: str, ctx: Context) -> str:
    """Asks the model."""
    return await ask_now(ctx, SAMPLE)


@tool
async def test_elicitation(message: str, ctx: Context) -> str:
    """Asks the person."""
    question = form(username="string", email="string")
    question["params"]["message"] = message
    return await ask_now(ctx, question)


@tool
async def test_elicitation_sep1034_defaults(ctx: Context) -> str:
    """Asks with defaults."""
    fields = {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    }
    return await ask_now(ctx, form(**fields))


@tool
async def test_elicitation_sep1330_enums(ctx: Context) -> str:
    """Asks with each kind of choice."""
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{number}", "title": f"Choice {number}"} for number in (1, 2, 3)]
    fields = {
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    return await ask_now(ctx, form(**fields))


@tool
def test_custom_headers(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Takes an argument that is mirrored in a header."""
    return region


@tool
async def test_trigger_tool_change(ctx: Context) -> str:
    """Says that the tools changed."""
    await ctx.notify_tools_changed()
    return "said"


@tool
async def test_trigger_prompt_change(ctx: Context) -> str:
    """Says that the prompts changed."""
    await ctx.notify_prompts_changed()
    return "said"


@tool
async def touch(uri: str, ctx: Context) -> str:
    """Says that a resource changed."""
    await ctx.notify_resource_updated(uri)
    return "said"


@tool
def headers(ctx: Context) -> str:
    """The request's HTTP headers and parameters."""
    return json.dumps({"headers": dict(ctx.headers or {}), "params": ctx.request_context.params})


@server.tool()
def primes() -> list[int]:
    """Has structured output."""
    return [2, 3]


@server.resource("test://static-text", description="Text.", mime_type="text/plain")
def static_text() -> str:
    return "some text"


@server.resource("test://static-binary", description="Bytes.", mime_type="image/png")
def static_binary() -> bytes:
    return b"a few bytes"


@server.resource("test://template/{id}/data", description="By id.", mime_type="application/json")
def by_id(id: str) -> str:
    return json.dumps({"id": id})


@server.prompt(description="Fixed.")
def test_simple_prompt() -> str:
    return "a prompt"


@server.prompt(description="With arguments.")
def test_prompt_with_arguments(arg1: str, arg2: str) -> str:
    return f"arg1='{arg1}', arg2='{arg2}'"


@server.prompt(description="With a resource.")
def test_prompt_with_embedded_resource(resourceUri: str) -> Any:
    return [{"role": "user", "content": embedded(resourceUri)}]


@server.prompt(description="With an image.")
def test_prompt_with_image() -> Any:
    return [{"role": "user", "content": IMAGE}]


@server.prompt(description="Asks.")
def test_input_required_result_prompt(ctx: Context) -> Any:
    return ask_in_a_round(ctx, user_context=form(context="string"))


@server.completion()
async def complete(ref: Any, argument: Any, context: Any) -> Completion:
    return Completion(values=["paris", "park"])


async def acknowledge(ctx: Any, params: Any) -> EmptyResult:
    return EmptyResult()


for method in ("logging/setLevel", "resources/subscribe", "resources/unsubscribe"):
    server._lowlevel_server.add_request_handler(method, RequestParams, acknowledge)

if len(sys.argv) == 1:
    server.run()
else:
    server.run(sys.argv[2] if sys.argv[2:] else "streamable-http", port=int(sys.argv[1]))
