"""`.mcp.json`, and what makes two configurations one server."""

import json
from pathlib import Path

import pytest

from longcall.client import HttpServer, McpJson, StdioServer
from longcall.client.mcp_json import UnsetVariable
from longcall.core.errors import ConfigurationError

URL = "https://example.com/mcp"


def read(folder: Path, content: str | bytes, name: str = "a") -> HttpServer | StdioServer:
    (folder / ".mcp.json").write_bytes(content.encode() if isinstance(content, str) else content)
    return McpJson(folder / ".mcp.json").server(name)


def file_with(**entry: object) -> str:
    return json.dumps({"mcpServers": {"broken": 1, "a": entry}}, indent=2, ensure_ascii=False)


@pytest.mark.parametrize(("kind", "sse"), [("http", False), ("streamable-http", False), ("HTTP", False), ("sse", True)])
def test_remote_kinds(tmp_path: Path, kind: str, sse: bool) -> None:
    assert read(tmp_path, file_with(type=kind, url=URL, headers={"X": "1"})) == HttpServer(URL, {"X": "1"}, sse)


def test_variables_in_every_field(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SET", "${AGAIN}")
    monkeypatch.delenv("UNSET", raising=False)
    local = file_with(command="${UNSET:-run}", args=["${SET}/${SET:-no}", "${UNSET:-}", "$SET"], env={"E": "${UNSET}"})
    with pytest.warns(UnsetVariable, match=r"uses \$\{UNSET\}, which is not set"):
        server = read(tmp_path, local)
    assert server == StdioServer("run", ("${AGAIN}/${AGAIN}", "", "$SET"), {"E": "${UNSET}"}, tmp_path)
    remote = file_with(type="http", url="${UNSET:-https://example.com}/mcp", headers={"H": "Bearer ${SET}"})
    assert read(tmp_path, remote) == HttpServer(URL, {"H": "Bearer ${AGAIN}"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path: Path, encoding: str) -> None:
    assert read(tmp_path, file_with(command="café").replace("\n", "\r\n").encode(encoding)).command == "café"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "line 1: the file is empty"),
        ('{\n"mcpServers": {\n// mine\n}}', "line 3: JSON does not allow comments"),
        ('{"mcpServers": {\n"a": {"command": "x",}}}', "line 2: JSON does not allow a comma"),
        ("{\n'mcpServers': {}}", "line 2: JSON needs straight double quotes"),
        ('{\n"é": 1}'.encode("cp1252"), "line 2: this is not UTF-8"),
        ('{"servers": {}}', 'json: the file needs an object "mcpServers"'),
        ('{"mcpServers": {"b": {}}}', "has no server 'a'. It has: b"),
        (file_with(args=[]), "line 4: server 'a': \"command\" lacks a value"),
        (file_with(url=URL), 'line 5: .* needs "type": "http"'),
        (file_with(url=URL, type="ws"), "line 6: .* is 'ws'"),
        (file_with(command="x", args="-v"), "line 6: .* must be a list"),
        (file_with(command="x", env={"PORT": 80}), "line 6: .* Put the value in quotes"),
        (file_with(type="http", url="example.com"), "line 4: .* not an http"),
        (file_with(type="http", url=URL, headers={"X": "a\r\nEvil: 1"}), "header 'X' holds a character"),
    ],
)
def test_a_bad_file_gets_its_line_and_the_cause(tmp_path: Path, content: str | bytes, words: str) -> None:
    with pytest.raises(ConfigurationError, match=words):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "configure",
    [
        lambda token: HttpServer(URL, {"Authorization": f"Bearer {token}"}),
        lambda token: HttpServer(URL, {"X-Api-Key": token, "Cookie": token}),
        lambda token: HttpServer(f"https://ada:{token}@example.com/mcp?team=1&access_token={token}"),
        lambda token: StdioServer("run", env={"GITHUB_TOKEN": token, "DATABASE": f"postgres://u:{token}@db/app"}),
        lambda token: StdioServer("run", ("--api-key", token, f"--token={token}", "-e", f"SLACK_BOT_TOKEN={token}")),
        lambda token: StdioServer("mcp-remote", (f"{URL}?key={token}", "--header", f"Authorization: Bearer {token}")),
    ],
)
def test_a_renewed_credential_is_no_change_and_is_never_shown(configure) -> None:
    assert configure("old-one").fingerprint == configure("new-one").fingerprint
    assert "old-one" not in repr(configure("old-one"))


def test_anything_else_is_a_change(tmp_path: Path) -> None:
    servers = [
        HttpServer(URL),
        HttpServer(URL, sse=True),
        HttpServer(URL, {"X-Tenant": "a"}),
        HttpServer(f"{URL}?team=2"),
        HttpServer("https://example.org/mcp"),
        StdioServer("run"),
        StdioServer("run", ("--staging",)),
        StdioServer("run", ("--no-auth", "staging.toml")),
        StdioServer("run", ("--no-auth", "production.toml")),
        StdioServer("run", ("--auth", "--staging")),
        StdioServer("run", ("--auth", "--production")),
        StdioServer("run", env={"STAGE": "production"}),
        StdioServer("run", cwd=tmp_path),
    ]
    assert len({server.fingerprint for server in servers}) == len(servers)
