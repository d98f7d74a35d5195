"""The gateway between programs that others wrote: the reference server, the conformance suite and Claude Code."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from longcall.server import outliving
from tests.gateway.wrapping import CONFORMANT, NEVER_SLOW, OLD, received, wrap_on_http
from tests.outliving.stdio_client import is_gone
from tests.real_clients.mock_model import prompt_to_call
from tests.support.node import node_command
from tests.support.process import LONGCALL
from tests.support.wire import QUESTIONS, TASKS, accept, eventually, text_of

pytestmark = pytest.mark.timeout(600)  # the first test may have to install Node and the packages


def test_the_reference_servers_long_operation_and_questions_are_tasks(launch):
    everything = node_command("mcp-server-everything")
    capabilities = TASKS | QUESTIONS | {"sampling": {}}
    client = launch([*LONGCALL, "wrap", "--inline-seconds=echo=60", "--", *everything], capabilities=capabilities)
    direct = launch(everything, capabilities=QUESTIONS | {"sampling": {}}, legacy=True)
    assert client.request("server/discover", {})["instructions"] == direct.initialize()["instructions"]
    for method, key in (("prompts/list", "prompts"), ("resources/templates/list", "resourceTemplates")):
        assert client.request(method, {})[key] == direct.request(method, {})[key]
    assert text_of(client.call("echo", message="hi")) == "Echo: hi"

    long = client.start("trigger-long-running-operation", duration=3, steps=10)
    assert "completed. Duration: 3 seconds" in text_of(done := client.ended(long))
    assert "10/10" in done["statusMessage"]

    asking = client.start("trigger-elicitation-request")
    client.answer(asking, accept(name="Ada"))
    assert "Name: Ada" in json.dumps(client.ended(asking)["result"])

    sampling = client.start("trigger-sampling-request", prompt="A colour?")
    client.answer(sampling, {"role": "assistant", "model": "none", "content": {"type": "text", "text": "teal"}})
    assert "teal" in text_of(client.ended(sampling))

    research = client.start("simulate-research-query", topic="moss")  # a task of protocol 2025-11-25
    client.says(research, "...")
    assert "Research Report: moss" in text_of(client.ended(research))


def scores(url: str, folder: Path) -> dict[str, list[tuple[str, str]]]:
    """Each general scenario's checks."""
    command = [*node_command("conformance"), "server", "--url", url, "--suite", "all", "--output-dir", folder]
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    reports = {re.sub(r"^server-|-[\d-]{10}T.*", "", file.parent.name): file for file in folder.rglob("checks.json")}
    return {
        name: [(check["id"], check["status"]) for check in json.loads(file.read_text()) if check["status"] != "INFO"]
        for name, file in reports.items()
        if not name.startswith("tasks-")
    }


def test_the_conformance_suite_scores_the_same_through_the_gateway(listen, tmp_path):
    urls = [listen(*CONFORMANT, "PORT").url, listen(*wrap_on_http(NEVER_SLOW, "--", *CONFORMANT)).url]
    with ThreadPoolExecutor() as pool:
        direct, wrapped = pool.map(scores, urls, [tmp_path / "direct", tmp_path / "wrapped"])
    assert wrapped == direct
    statuses = [status for checks in direct.values() for _, status in checks]
    assert "FAILURE" not in statuses
    assert (len(direct), statuses.count("SUCCESS")) == (55, 187)


def test_claude_code_gets_the_result_of_a_wrapped_call_that_ended_after_exit(claude, tmp_path, private_state_folder):
    python, *arguments = [*LONGCALL, "wrap", "--", *OLD]
    server = {
        "type": "stdio",
        "command": python,
        "args": arguments,
        "env": {"LONGCALL_HOME": str(private_state_folder)},
    }
    project = tmp_path / "project"
    try:
        screen = claude.terminal(server, prompt_to_call("slow"))
        claude.task_id()
        screen.exit()
        (left,) = eventually(outliving.left_running)
    finally:
        (project / "go").touch()
    eventually(lambda: is_gone(left.pid))
    assert project.as_uri() in (project / "received").read_text()  # its roots reached the server

    assert not claude.model.saw("done in")
    claude.terminal_continued(server)
    assert "<status>completed</status>" in claude.model.reads("done in")
    assert len(received(project, "tools/call")) == 1
