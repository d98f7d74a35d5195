"""Runs each Python block of the manual. What a fragment leaves to its reader comes from `PROPS`."""

import ast
import asyncio
import inspect
import os
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
from mcp.server.auth.settings import AuthSettings
from mcp_types import ElicitResult

import longcall
from longcall import TaskServer
from longcall.client import TaskClient
from longcall.demo import ship
from longcall.runtime import operations
from longcall.testing import Sandbox, SandboxTask
from tests.docs.manual import PAGES, blocks
from tests.support.process import ServerProcess

RUN_ELSEWHERE = {"testing.md", "quick-start.md"}  # by tests/testing/test_manual.py, and test_quick_start.py
MANUALS_URL = "http://127.0.0.1:8000/mcp"
SAMPLES = {"string": "1.0", "integer": 1, "number": 1, "boolean": True, "array": ["1.0"]}
CODE = {
    f"{page.name}-{number}": code
    for page in PAGES
    if page.name not in RUN_ELSEWHERE
    for number, code in enumerate(blocks(page, "python"), start=1)
}


async def ask(context: object, params: object) -> ElicitResult:
    return ElicitResult(action="accept", content={"ok": True})


async def ask_a_person(params: object) -> dict[str, Any]:
    return {"ok": True}


def any_step(*arguments: object) -> str:
    return "done"


PROPS = {
    **{name: getattr(longcall, name) for name in longcall.__all__},
    **dict.fromkeys(["measure", "lock", "migrate", "unlock", "fetch_image", "rebuild_image"], any_step),
    **{each.__name__: each for each in (ask, ask_a_person, ElicitResult, Path)},
    "paths": ["a", "b"],
    "os": SimpleNamespace(environ=defaultdict(lambda: "made-up")),
    "auth": AuthSettings(issuer_url="https://login.example", resource_server_url=None),
    "verifier": SimpleNamespace(verify_token=any_step),
}


def each_block(wanted) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("name", [name for name, code in CODE.items() if wanted(code)])


def is_for_a_client(code: str) -> bool:
    return "Client(" in code or " in task:" in code


def is_part_of_a_workflow(code: str) -> bool:
    return "flow." in code and "flow: Workflow" not in code


async def run(name: str, code: str, **given: object) -> dict[str, Any]:
    names = {"__name__": "manual", **PROPS, **given}
    if inspect.iscoroutine(outcome := eval(compile(code, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)):
        await outcome
    return names


def sample_for(schema: dict[str, Any]) -> dict[str, Any]:
    fields = {name: schema["properties"][name] for name in schema.get("required", ())}
    return {name: field["enum"][0] if "enum" in field else SAMPLES[field["type"]] for name, field in fields.items()}


async def agree(server: TaskServer, task: SandboxTask) -> None:
    question = task.record.questions[0]
    if question.page:
        async with server.visit() as service:
            typed = {"value": "made-up-secret"}
            await operations.submit_page(service, task.record, question.key, secret=typed, plain={}, by="")
        await task.wait()
    else:
        schema = task.questions[0].schema
        await task.answer(sample_for(schema) if schema else True)


async def call_every_task_tool(server: TaskServer) -> None:
    """Says yes to everything, and lets time pass."""
    tools = [tool for tool in await server.list_tools() if tool.name in server._specs]
    async with Sandbox(server) as box:
        for tool in tools:
            task = await (await box.start(tool.name, sample_for(tool.input_schema))).wait()
            for _ in range(10):
                if task.record.questions:
                    await agree(server, task)
                elif not task.record.end:
                    await box.advance(24 * 3600)
            assert task.status == "completed", task
            assert not task.result.is_error, task


@pytest.fixture(autouse=True)
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """A folder to work in, with a `make` that makes anything."""
    (tmp_path / "make").write_text('#!/bin/sh\necho "made $1"\n')
    (tmp_path / "make").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    for variable in ("OPS_TOKEN", "CI_TOKEN"):
        monkeypatch.setenv(variable, f"made-up-{variable}")


@pytest.fixture(scope="module")
def url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    folder = tmp_path_factory.mktemp("ship")
    settings = {"LONGCALL_HOME": str(folder), "LONGCALL_DEMO_STEP_SECONDS": "0"}
    server = ServerProcess(Path(ship.__file__), folder, env=settings).start()
    yield server.url
    server.kill()


@each_block(lambda code: not is_for_a_client(code) and not is_part_of_a_workflow(code))
async def test_a_server(name):
    """A block with no tool, such as one that shows a setting, is loaded and its server started."""
    await call_every_task_tool((await run(name, CODE[name], server=TaskServer("manual")))["server"])


@each_block(is_part_of_a_workflow)
async def test_a_part_of_a_workflow(name):
    code = f"@server.workflow()\nasync def whole(flow: Workflow):\n{textwrap.indent(CODE[name], '    ')}"
    await call_every_task_tool((await run(name, code, server=TaskServer("manual")))["server"])


@each_block(is_for_a_client)
async def test_a_client(name, url):
    code = CODE[name].replace(MANUALS_URL, url)
    async with asyncio.timeout(60), TaskClient(url, unattended="leave") as client:
        task = await client.start("deploy", {"version": "2.4.0"})
        names = await run(name, code, url=url, task=task)
        result = names.get("result") or await task.result()
    assert result.content[0].text == "2.4.0 is live on 3 of 3 hosts."
