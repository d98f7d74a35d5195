"""`longcall install`."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from longcall import ConfigurationError
from longcall.cli.app import app
from longcall.gateway.install import ConfigFile, with_entry
from tests.examples.scenarios import EXAMPLES

URL = "http://127.0.0.1:8000/mcp"
EXISTING = """{
\t"note": ["é", 1.50, 1e400, {"mcpServers": {}}],
\t"mcpServers": {
\t\t"files": {"command": "npx", "args": ["-y", "files", "${DIR:-.}"], "env": {"API_KEY": "sk-123"}, "timeout": 5},
\t\t"web": {"type": "http", "url": "${BASE}/mcp", "headers": {"Authorization": "Bearer abc123"}}
\t}
}"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / ".mcp.json"


def install(*words, typed=None):
    result = CliRunner().invoke(app, ["install", *words], input=typed, catch_exceptions=False)
    return result.exit_code, result.output


def servers(config):
    return json.loads(config.read_bytes())["mcpServers"]


async def call_entry(entry, home, tool, arguments):
    """As a client would start it: from another folder, and without the virtual environment on its PATH."""
    env = {"PATH": "/usr/bin:/bin", "LONGCALL_HOME": str(home), **entry.get("env", {})}
    async with Client(StdioServerParameters(command=entry["command"], args=entry["args"], env=env, cwd="/")) as client:
        return (await client.call_tool(tool, arguments)).content[0].text


async def test_an_installed_server_and_command_file_run(config, private_state_folder):
    Path("longcall.toml").write_text('name = "my chores"\n[tools.hi]\ndescription = "d"\nargv = ["echo", "hello"]')
    shutil.copytree(EXAMPLES / "shop", "shop")
    shutil.copy(EXAMPLES / "build.py", ".")
    assert install("longcall.toml", "--yes")[0] == install("build.py", typed="y\n")[0] == 0
    entries = servers(config)
    assert (await call_entry(entries["my-chores"], private_state_folder, "hi", {})).endswith("\nhello")
    assert "Ran 3 tests" in await call_entry(
        entries["build"], private_state_folder, "build_and_test", {"project": "shop"}
    )


async def test_a_wrapped_entry_runs_with_its_environment(config, private_state_folder):
    Path("plain.py").write_text(
        "import os\nfrom mcp.server.mcpserver import MCPServer\nserver = MCPServer('plain')\n"
        "@server.tool()\ndef stage() -> str:\n    return os.environ['STAGE']\nserver.run()\n"
    )
    plain = {"command": sys.executable, "args": [str(Path("plain.py").resolve())], "env": {"STAGE": "blue"}}
    config.write_text(json.dumps({"mcpServers": {"plain": plain}}))
    assert install("--wrap", "plain", "-y")[0] == 0
    assert await call_entry(servers(config)["plain-tasks"], private_state_folder, "stage", {}) == "blue"


@pytest.mark.parametrize(("words", "typed", "code"), [([], "n\n", 1), ([], "", 1), (["--dry-run", "-y"], None, 0)])
def test_the_change_is_shown_first_and_needs_a_yes(config, words, typed, code):
    exit_code, shown = install(URL, "--name", "ship", *words, typed=typed)
    assert f'+ "ship": {{\n+   "type": "http",\n+   "url": "{URL}"\n+ }}\n' in shown
    assert (exit_code, config.exists()) == (code, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_all_else_in_the_file_stays_byte_for_byte(config, encoding, line_end):
    config.write_bytes(EXISTING.replace("\n", line_end).encode(encoding))
    assert install(URL, "--name", "new", "-y")[0] == 0
    added = f',\n\t\t"new": {{\n\t\t\t"type": "http",\n\t\t\t"url": "{URL}"\n\t\t}}\n\t}}\n}}'
    expected = EXISTING.removesuffix("\n\t}\n}") + added
    assert config.read_bytes() == expected.replace("\n", line_end).encode(encoding)


def test_a_file_in_another_encoding_is_named_and_left_alone(config):
    config.write_bytes(EXISTING.encode("utf-16"))
    code, shown = install(URL, "--name", "new", "-y")
    assert (code, "UTF-8" in shown, config.read_bytes()) == (1, True, EXISTING.encode("utf-16"))


NAMES = st.sampled_from(["a", "mcpServers", '"}', "é"])
VALUES = st.recursive(st.text('{}",:\\\n') | st.integers(), lambda inner: st.dictionaries(NAMES, inner), max_leaves=5)


@given(st.dictionaries(NAMES, VALUES), st.dictionaries(NAMES, VALUES), NAMES, st.sampled_from([None, 0, 2, "\t"]))
def test_any_file_gains_or_changes_just_that_entry(others, entries, name, indent):
    entry = {"args": ["a\nb"]}
    changed = with_entry(json.dumps(others | {"mcpServers": entries}, indent=indent), name, entry)
    assert changed == json.dumps(others | {"mcpServers": entries | {name: entry}}, indent=indent)


def test_a_wrapped_copy_keeps_the_original_and_its_variables_and_shows_no_credential(config):
    config.write_text(EXISTING)
    before = servers(config)
    _, shown = install("--wrap", "files", "--confirm", "delete_*", "--launcher", "uv run longcall", "-y")
    shown += install("--wrap", "web", "--launcher", "longcall", "-y")[1]
    assert servers(config) == before | {
        "files-tasks": {
            "type": "stdio",
            "command": "uv",
            "args": ["run", "longcall", "wrap", "--confirm=delete_*", "--", "npx", "-y", "files", "${DIR:-.}"],
            "env": {"API_KEY": "sk-123"},
            "timeout": 5,
        },
        "web-tasks": {
            "type": "stdio",
            "command": "longcall",
            "args": ["wrap", "--header=Authorization: env:LONGCALL_HEADER_SECRET_1", "${BASE}/mcp"],
            "env": {"LONGCALL_HEADER_SECRET_1": "Bearer abc123"},
        },
    }
    assert "'files' stays, and asks nobody" in shown
    assert "sk-123" not in shown
    assert "abc123" not in shown


@pytest.mark.parametrize(
    ("entry", "target"),
    [({"type": "sse", "url": f" {URL}"}, [URL]), ({"type": " STDIO", "command": "notes"}, ["--", "notes"])],
)
def test_any_entry_that_can_be_called_can_be_wrapped(config, entry, target):
    config.write_text(json.dumps({"mcpServers": {"old": entry}}))
    assert install("--wrap", "old", "--launcher", "longcall", "-y")[0] == 0
    assert servers(config)["old-tasks"]["args"] == ["wrap", *target]


def test_a_shared_file_gets_a_relative_path(config):
    Path("app.py").write_text("raise SystemExit('installing must not run this')")
    install("app.py:ship", "--launcher", "longcall", "-y")
    assert servers(config)["ship"]["args"] == ["serve", "./app.py:ship", "--stdio"]


def test_a_name_in_use_is_replaced_only_on_request(config):
    config.write_text(EXISTING)
    assert "Choose a --name, or add --replace" in install(URL, "--name", "files", "-y")[1]
    assert config.read_text() == EXISTING
    assert '-   "command": "npx"' in install(URL, "--name", "files", "--replace", "-y")[1]
    assert servers(config)["files"] == {"type": "http", "url": URL}
    assert install(URL, "--name", "files") == (0, ".mcp.json has 'files' already.\n")


def test_a_link_and_its_mode_are_kept(config, tmp_path):
    (real := tmp_path / "dotfile.json").write_text("{}")
    real.chmod(0o600)
    config.symlink_to(real)
    install(URL, "--name", "new", "-y")
    assert (config.is_symlink(), real.stat().st_mode & 0o777, list(servers(real))) == (True, 0o600, ["new"])


def test_an_edit_made_while_the_person_thinks_is_not_lost(config):
    file = ConfigFile(config)
    config.write_text(EXISTING)
    with pytest.raises(ConfigurationError, match="has changed meanwhile"):
        file.save("new", {})
    assert config.read_text() == EXISTING


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        ('{\n// ours\n"mcpServers": {}}', [URL], "line 2: JSON does not allow comments"),
        ('{"files": {"command": "npx"}}', [URL], 'needs an object "mcpServers"'),
        (EXISTING, ["missing.py"], "There is no file missing.py"),
        (EXISTING, [".mcp.json"], "neither a Python file nor"),
        (EXISTING, ["bad.toml"], "tools: this key is required"),
        (EXISTING, ["ftp://127.0.0.1"], "not an http"),
        (EXISTING, [URL, "--name", "a b"], "--name takes"),
        (EXISTING, [URL, "--confirm", "*"], "--confirm goes with --wrap"),
        (EXISTING, [], "either a SERVER or --wrap"),
        (EXISTING, ["--wrap", "other"], "It has: files, web"),
        (EXISTING, [URL, "--config", "no/folder.json"], "Cannot write no/folder.json"),
        (EXISTING.replace('"headers"', '"oauth"'), ["--wrap", "web"], "signs in through its client"),
        (EXISTING.replace('"type": "http", ', ""), ["--wrap", "web"], 'needs "type"'),
        (EXISTING.replace('{"Authorization": "Bearer abc123"}', "[]"), ["--wrap", "web"], "must be an object"),
    ],
    ids=lambda value: value if isinstance(value, str) and "{" not in value else "",
)
def test_bad_input_is_named_and_changes_nothing(config, text, words, cause):
    config.write_text(text)
    Path("bad.toml").touch()
    code, shown = install(*words, "-y")
    assert code != 0
    assert cause in shown
    assert config.read_text() == text
