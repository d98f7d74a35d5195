"""docs/quick-start.md from top to bottom, with the page's own commands and code."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.cli import terminal
from tests.docs.manual import blocks
from tests.packaging.installing import LOCK_FILE, clone, run
from tests.real_clients.claude_code import ClaudeCode, claude_binary
from tests.real_clients.mock_model import MockModel, prompt_to_call
from tests.support.network import private_network
from tests.support.tools import ROOT

PAGE = ROOT / "docs" / "quick-start.md"
PIP_SETTINGS = {"PIP_CONSTRAINT": str(LOCK_FILE), "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_COMPILE": "0"}


@pytest.mark.timeout(600)  # the first run downloads the packages and Claude Code
def test_from_a_clone_to_an_approval_in_claude_code(tmp_path, private_state_folder, monkeypatch, request):
    binary, repository = claude_binary(), clone(tmp_path / "longcall")
    commands = "".join(blocks(PAGE, "")).replace("/path/to/longcall", str(repository))
    make_environment, install, call, add_to_project, start_claude = map(shlex.split, commands.splitlines())
    monkeypatch.chdir(tmp_path)

    def type_in(command: list[str]) -> terminal.Terminal:
        monkeypatch.setattr(terminal, "LONGCALL", command[:1])
        request.addfinalizer((screen := terminal.Terminal(command[1:])).hang_up)
        return screen

    run(*make_environment, cwd=tmp_path, PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    run(*install, cwd=tmp_path, **PIP_SETTINGS)
    (code,) = blocks(PAGE, "python")
    Path("ship.py").write_text(code)

    screen = type_in(call).sees("Deploy shop:1.0 to production?").choose("Yes").choose("Send")
    assert screen.sees("deployed shop:1.0").exit_code() == 0
    assert Path("deployed.txt").read_text() == "shop:1.0\n"

    assert type_in(add_to_project).sees("Write this?").press("y", terminal.ENTER).exit_code() == 0
    entry = json.loads(Path(".mcp.json").read_text())["mcpServers"]["ship"]
    assert Path(entry["command"]).is_relative_to(tmp_path / ".venv")

    # The real Claude Code, given that entry. The model is a stand-in that makes the call it is told to.
    assert start_claude == ["claude"]
    entry["env"] = {"LONGCALL_HOME": str(private_state_folder)}
    with private_network(), MockModel() as model, ClaudeCode(binary, tmp_path / "claude", model) as claude:
        claude.terminal(entry, prompt_to_call("deploy", version="1.1")).tick("Deploy shop:1.1 to production")
        model.reads("deployed shop:1.1")
        assert not model.saw("to production?")
