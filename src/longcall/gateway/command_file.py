"""Serves the commands of a TOML file as task tools."""

import inspect
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult, TextContent
from pydantic import BaseModel, SecretStr

from longcall.client.credentials import is_credential
from longcall.core.errors import ConfigurationError
from longcall.gateway import command_file_words as words
from longcall.gateway.command_file_format import Command, CommandFile, Mistake, Value, read
from longcall.gateway.command_file_parameters import signature_parameters
from longcall.runtime.command import CommandResult, run_command
from longcall.runtime.workflow import Workflow
from longcall.task_server import TaskServer

SHORTEST_MASKED = 8  # masking a value such as "1" would garble all output
_VARIABLE = re.compile(r"\$\{(\w+)\}")


class CommandOutcome(BaseModel):
    exit_code: int | None
    tail: str
    log_uri: str


def load(path: Path) -> TaskServer[Any]:
    """The server of a command file. A mistake in it raises `ConfigurationError`, with the key and the cause."""
    file, real_path = read(path), path.resolve()
    server: TaskServer[Any] = TaskServer(server_name(file, real_path), instructions=file.instructions)
    server._identity = [str(real_path)]
    for name, command in file.tools.items():
        try:
            CommandTool(command, real_path.parent).add_to(server, name)
        except Mistake as mistake:
            raise ConfigurationError(f"{path}: tools.{name}.{mistake.key}: {mistake}.") from None
        except ConfigurationError as error:
            raise ConfigurationError(f"{path}: tools.{name}: {error}") from None
    return server


def server_name(file: CommandFile, path: Path) -> str:
    return file.name or (path.parent.name if path.stem.lower() == "longcall" else "") or path.stem


class CommandTool:
    def __init__(self, command: Command, folder: Path) -> None:
        words.check(command)
        self._command = command
        self._cwd = folder / os.path.expanduser(_expand("cwd", command.cwd))
        self._parameters = signature_parameters(command, self._cwd)
        if " " in (program := str(command.argv[0])) and not (shutil.which(program) or (self._cwd / program).exists()):
            raise Mistake("argv", f'there is no program "{program}"; write each word in quotes of its own')
        for name, text in command.env.items():
            if not name or "=" in name:
                raise Mistake(f"env.{name}", "a variable's name cannot be empty or hold =")
            _expand(f"env.{name}", text)

    def add_to(self, server: TaskServer[Any], name: str) -> None:
        """With a confirmation it is a workflow, so that waiting for the person survives a restart."""

        async def tool(_flow: Workflow | None = None, **values: Value | None) -> CallToolResult:
            return await self._call(_flow, values)

        parameters = list(self._parameters)
        if self._command.confirm:
            parameters.append(inspect.Parameter("_flow", inspect.Parameter.KEYWORD_ONLY, annotation=Workflow))
        returns = Annotated[CallToolResult, CommandOutcome]
        tool.__signature__ = inspect.Signature(parameters, return_annotation=returns)  # type: ignore[attr-defined]
        tool.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": returns}
        register = server.workflow if self._command.confirm else server.task
        register(name, description=self._command.description, concurrency=self._command.concurrency)(tool)

    async def _call(self, flow: Workflow | None, values: Mapping[str, Value | None]) -> CallToolResult:
        argv = words.argv_for(self._command, values)
        if flow is None:
            result = await self._run(values, argv)
        elif await flow.confirm(self._question(argv, values), name="approval"):
            result = await flow.step("run", partial(self._run, values), argv, at_most_once=True)
        else:
            raise ToolError("The command was not run, because it was not approved.")
        return CallToolResult(
            content=[TextContent(type="text", text=str(result))],
            structured_content=CommandOutcome.model_validate(result, from_attributes=True).model_dump(),
            is_error=not result.ok,
        )

    async def _run(self, values: Mapping[str, Value | None], argv: list[str]) -> CommandResult:
        env: dict[str, str | SecretStr | None] = {}
        for name, text in self._command.env.items():
            value = _expand(name, text, values)
            is_masked = is_credential(name) and len(value) >= SHORTEST_MASKED
            env[name] = None if not words.has_values([text], values) else SecretStr(value) if is_masked else value
        return await run_command(argv, cwd=self._cwd, env=env, timeout=self._command.timeout)

    def _question(self, argv: list[str], values: Mapping[str, Value | None]) -> str:
        """Shows all that the caller's values decide. No value can add a line to it, or hide a character."""
        command = self._command
        shown = {name: _escaped(value) if isinstance(value, str) else value for name, value in values.items()}
        question = words.fill(command.confirm, shown) if isinstance(command.confirm, str) else "Run this command?"
        variables = [
            f"{name}={_quoted(words.fill(text, values))}"
            for name, text in command.env.items()
            if words.names_in(text) and words.has_values([text], values)
        ]
        return f"{question}\n\n{' '.join([*variables, *map(_quoted, argv)])}\nin {self._cwd}"


def _expand(key: str, text: str, values: Mapping[str, Value | None] | None = None) -> str:
    """Fills in `${VARIABLE}` and `{parameter}` apart, so that neither's value is searched for the other."""
    pieces = _VARIABLE.split(text)
    if unset := [variable for variable in pieces[1::2] if variable not in os.environ]:
        raise Mistake(key, f"the variable {unset[0]} is not set")
    return "".join(
        os.environ[piece] if index % 2 else piece if values is None else words.fill(piece, values)
        for index, piece in enumerate(pieces)
    )


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + _escaped(word.replace("\\", "\\\\").replace("'", "\\'")) + "'"


def _escaped(text: str) -> str:
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
