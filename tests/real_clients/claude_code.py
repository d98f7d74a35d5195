"""Claude Code itself, from npm, with an empty environment, a made-up key and no way out of the test's network."""

import json
import re
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

from tests.real_clients.claude_screen import ClaudeScreen
from tests.real_clients.json_lines import JsonLinesProcess
from tests.real_clients.mock_model import SERVER_NAME, MockModel
from tests.support.network import in_private_network
from tests.support.node import node_modules
from tests.support.skips import missing
from tests.support.wire import Json, eventually


def claude_binary() -> Path:
    """npm installs the one package that suits this platform."""
    return next(node_modules().glob("@anthropic-ai/claude-code-linux-*/claude"), None) or missing(
        "Claude Code's Linux build"
    )


class ClaudeCode(ExitStack):
    """Starts it in each of its modes. The runs share a home folder, and end when the stack closes."""

    def __init__(self, binary: Path, folder: Path, model: MockModel) -> None:
        super().__init__()
        self._binary, self.model = binary, model
        self._home, self._project = folder / "home", folder / "project"
        for each in (self._home / "tmp", self._project):
            each.mkdir(parents=True)
        trusted = {"projects": {str(self._project): {"hasTrustDialogAccepted": True}}}
        (self._home / ".claude.json").write_text(json.dumps(trusted))
        self._env = {
            "HOME": str(self._home),
            "CLAUDE_CODE_TMPDIR": str(self._home / "tmp"),
            "PATH": "/usr/bin:/bin",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_AUTH_TOKEN": "made-up",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",  # or the model is offered no MCP tool until it searches
        }

    def one_shot(self, server: Json, prompt: str) -> subprocess.Popen[bytes]:
        """`claude -p`, which does not follow tasks."""
        command = [*self._command(server), "-p", prompt]
        run = self.enter_context(subprocess.Popen(command, cwd=self._project, env=self._env, stdin=subprocess.DEVNULL))
        self.callback(run.kill)
        return run

    def stream_json(self, server: Json, prompt: str) -> JsonLinesProcess:
        """The mode that the Agent SDK drives."""
        options = ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        env = self._env | {"CLAUDE_AUTO_BACKGROUND_TASKS": "1"}
        process = self.enter_context(closing(JsonLinesProcess([*self._command(server), *options], self._project, env)))
        process.send({"type": "user", "message": {"role": "user", "content": prompt}})
        return process

    def terminal(self, server: Json, prompt: str) -> ClaudeScreen:
        """The terminal takes a prompt before it has the server's tools, so say it until the model can act on it."""
        screen = self._screen(server)

        def say_it() -> bool:
            turns = self.model.turns
            screen.say(prompt)
            eventually(lambda: self.model.turns > turns)
            return bool(self.model.calls)

        eventually(say_it)
        return screen

    def terminal_continued(self, server: Json) -> ClaudeScreen:
        return self._screen(server, "--continue")

    def task_id(self) -> str:
        """The id of the first task that a server handed out, as Claude Code tells it to the model."""
        return re.search(r"server-side task (\w+)", self.model.reads("server-side task"))[1]

    def _screen(self, server: Json, *options: str) -> ClaudeScreen:
        command = [*self._command(server), "--permission-mode", "default", *options]
        env = self._env | {"IS_DEMO": "1"}  # skips onboarding, which needs the internet
        return self.enter_context(closing(ClaudeScreen(command, self._project, env)))

    def _command(self, server: Json) -> list[str]:
        assert in_private_network(), "Claude Code runs only where it can reach nothing but the test's own servers"
        config = self._home / "mcp.json"
        config.write_text(json.dumps({"mcpServers": {SERVER_NAME: server}}))
        return [
            str(self._binary),
            f"--mcp-config={config}",
            "--strict-mcp-config",
            f"--allowedTools=mcp__{SERVER_NAME}",
        ]
