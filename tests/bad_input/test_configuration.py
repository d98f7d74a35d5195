"""Malformed files, variables, addresses and command lines get an error that names the cause, never a traceback."""

import json
import os
import warnings
from contextlib import suppress
from unittest import mock

import anyio
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from longcall import LongcallError, TaskServer
from longcall.client import McpJson
from longcall.core.settings import Settings
from longcall.gateway import command_file
from longcall.stores import store_at
from tests.bad_input.command_line import NOT_UTF_8, exit_code
from tests.bad_input.junk import AWKWARD, examples, garbled, nested, spoiled
from tests.server.support import LAB
from tests.support.network import private_network
from tests.support.wire import accept, text_of

COMMAND_FILE = """\
name = "chores"
instructions = "Chores."
[tools.show]
description = "Shows."
argv = ["echo", "{text}", ["-n", "{count}"], "{loud}"]
cwd = "."
env = { NOTE = "{text}" }
timeout = 5
concurrency = 1
confirm = "Show {text}?"
[tools.show.parameters.text]
choices = ["a", "b"]
default = "a"
[tools.show.parameters.count]
type = "integer"
optional = true
maximum = 9
[tools.show.parameters.loud]
type = "boolean"
flag = "--loud"
"""
TOML_VALUES = [
    *("0", "-1", "nan", "inf", "9" * 400, "9" * 5000, "true", "1979-05-27", "[]", "[[]]", "[1, 'a']", "{}", "{a = 1}"),
    *(
        '""',
        '"{"',
        '"{0}"',
        '"{text.x}"',
        '"${"',
        '"~nobody-at-all"',
        '"\\u0000"',
        '["\\u0000"]',
        '"("',
        f'"{"x" * 5000}"',
    ),
    *(f'["{"x" * 5000} y"]', nested(20), nested(5_000)),
]
MCP_JSON = {
    "mcpServers": {
        "local": {"type": "stdio", "command": "run", "args": ["${NAME:-a}"], "env": {"A": "b"}},
        "remote": {"type": "http", "url": "http://127.0.0.1:1/mcp", "headers": {"A": "b"}},
    }
}
ADDRESS_PARTS = [
    *(
        "/",
        ":",
        "@",
        "?",
        "#",
        "[",
        "]",
        "%",
        "%00",
        "%ff",
        ",",
        " ",
        "~",
        "é",
        "127.0.0.1",
        "[::1]",
        "a",
        "0",
        "99999",
    ),
    *("?timeout_seconds=", "?tls=", "?sslmode=", "?db=", "?port=", "?protocol=", "nan", "x" * 300),
]
SCHEMES = [
    "sqlite:///",
    "sqlite://",
    "postgresql://",
    "redis://",
    "rediss://",
    "temporal://",
    "http://",
    "https://",
    "",
]
addresses = st.builds(
    lambda scheme, parts: scheme + "".join(parts),
    st.sampled_from(SCHEMES),
    st.lists(st.sampled_from(ADDRESS_PARTS), max_size=5),
)
typed = (
    st.text(st.characters(codec="utf-8", exclude_characters="\0/~."), max_size=8)
    | st.sampled_from([text for text in AWKWARD if len(text) < 6000])
    | st.sampled_from([NOT_UTF_8, "1e308", "1e-320", "1_0", " 5", "５", nested(5_000)])  # noqa: RUF001
)


@pytest.fixture(autouse=True)
def nothing_in_reach(tmp_path, monkeypatch):
    """A made-up address leads nowhere, and a made-up path leads into the test's folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PGHOST", "127.0.0.1")  # without a host, the driver would try this machine's own socket file
    with private_network(), warnings.catch_warnings(action="ignore"):
        yield


@st.composite
def command_files(draw: st.DrawFn) -> bytes:
    lines = COMMAND_FILE.splitlines()
    index = draw(st.sampled_from([index for index, line in enumerate(lines) if " = " in line]))
    lines[index] = f"{lines[index].partition(' = ')[0]} = {draw(st.sampled_from(TOML_VALUES))}"
    return "\n".join(lines).encode()


@examples(250)
@given(content=command_files() | garbled(COMMAND_FILE.encode()))
def test_a_command_file(tmp_path, content):
    (file := tmp_path / "longcall.toml").write_bytes(content)
    try:
        server = command_file.load(file)
    except LongcallError as error:
        assert str(file) in str(error)  # noqa: PT017
    else:
        json.dumps([tool.model_dump(mode="json") for tool in anyio.run(server.list_tools)], allow_nan=False)


def test_the_files_that_get_spoiled_are_sound_to_begin_with(tmp_path):
    (tmp_path / "longcall.toml").write_text(COMMAND_FILE)
    (tmp_path / ".mcp.json").write_text(json.dumps(MCP_JSON))
    assert command_file.load(tmp_path / "longcall.toml").name == "chores"
    assert all(map(McpJson(tmp_path / ".mcp.json").server, MCP_JSON["mcpServers"]))


@examples(150)
@given(
    content=spoiled(MCP_JSON).map(str.encode) | garbled(json.dumps(MCP_JSON).encode()),
    name=st.sampled_from(["local", "remote"]),
)
def test_mcp_json(tmp_path, content, name):
    (file := tmp_path / ".mcp.json").write_bytes(content)
    with suppress(LongcallError):
        McpJson(file).server(name)
    exit_code("install", "--wrap", name, "--dry-run")
    assert file.read_bytes() == content


async def start_and_stop(**options: str) -> None:
    server = TaskServer("settings", **options)
    server.streamable_http_app()
    with anyio.move_on_after(0.3):  # a driver may go on trying an address that leads nowhere
        await server._check_start()


@examples(150)
@given(name=st.sampled_from(sorted({*Settings.names(), "key", "public_url", "store", "dispatch"})), value=typed)
def test_a_variable(name, value):
    with mock.patch.dict(os.environ, {f"LONGCALL_{name.upper()}": value}), suppress(LongcallError):
        anyio.run(start_and_stop)


@pytest.mark.parametrize(("seconds", "count"), [("1e308", "9" * 30), ("9" * 12, "9" * 12), ("9" * 9, "9" * 9)])
def test_a_huge_setting_for_no_limit_is_refused_or_works(serve, seconds, count):
    huge = {f"LONGCALL_{name.upper()}": seconds if "seconds" in name else count for name in Settings.names()}
    usable = {}
    for variable, value in huge.items():
        with suppress(LongcallError):
            Settings.load({}, {variable: value})
            usable[variable] = value
    server = serve(LAB, **usable)
    wire = server.wire()
    wire.answer(task_id := wire.start("ask_even"), accept(size=2))
    assert not wire.ended(task_id)["result"]["isError"]
    assert text_of(server.wire(capabilities={}).call("echo", text="hi")) == "hi"
    assert "Traceback" not in server.log


@examples(250)
@given(option=st.sampled_from(["store", "store", "dispatch", "public_url"]), address=addresses)
@example(option="dispatch", address="temporal://[::1")
@example(option="store", address="postgresql://127.0.0.1,/tasks")
def test_an_address(option, address):
    if address.startswith("sqlite://"):  # keeps the file inside the test's folder
        address = address.replace(":///", "://", 1).replace("://", ":///./", 1)
    with suppress(LongcallError):
        anyio.run(lambda: start_and_stop(**{option: address}))


@pytest.fixture
def store(tmp_path) -> str:
    async def create(url: str) -> None:
        await (made := store_at(url, "any")).open()
        await made.close()

    anyio.run(create, url := f"sqlite:///{tmp_path}/tasks.db")
    return url


COMMAND_LINES = [
    "serve {}",
    "serve {}.toml",
    "worker {}.py:{}",
    "install {} --dry-run",
    "install http://127.0.0.1:1/mcp --name {} --launcher {} --dry-run",
    "install http://{} --config {} --dry-run",
    "console --url http://{}",
    "attach {}",
    "cancel {}",
    "admin list --tool {} --store STORE",
    "admin list --limit {} --store STORE",
    "admin show {} --store STORE",
    "admin answer {} {} --store STORE",
    "admin event {} {} {} --store STORE",
    "admin retry {} --store STORE",
    "admin list --store {}",
]


@examples(250)
@given(line=st.sampled_from(COMMAND_LINES), value=typed)
def test_a_command_line(store, line, value):
    exit_code(*(word.replace("STORE", store).replace("{}", value) for word in line.split()))
