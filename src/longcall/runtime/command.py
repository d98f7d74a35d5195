"""`longcall.run_command`: a child process whose output feeds its task, and which ends with that task."""

import os
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from longcall.core.errors import ConfigurationError, LongcallError
from longcall.core.settings import NOT_FOR_CHILDREN, require_number
from longcall.runtime import command_process
from longcall.runtime.awaited import must_be_awaited
from longcall.runtime.command_output import Output
from longcall.runtime.janitor import log_file
from longcall.runtime.run import Run
from longcall.runtime.scope import Scope, current_scope, stopping
from longcall.runtime.work import call_to_exit

LOG_URI = "longcall://tasks/{task_id}/log"

Word = str | os.PathLike[str]


class CommandFailed(LongcallError):
    """A command could not be started or, with `check=True`, did not succeed."""


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    """Negative for the signal that ended it, and None if it was stopped at its timeout."""
    tail: str
    """The last lines of its standard output and error, as plain text."""
    log_uri: str
    """The resource with all output of the task's commands."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def timed_out(self) -> bool:
        return self.exit_code is None

    @property
    def outcome(self) -> str:
        if self.exit_code is None:
            return "was stopped at its timeout"
        return f"was ended by signal {-self.exit_code}" if self.exit_code < 0 else f"exited with {self.exit_code}"

    def __str__(self) -> str:
        ending = f"Its output ends:\n{self.tail}" if self.tail else "It printed nothing."
        return f"The command {self.outcome}. Full log: {self.log_uri}\n{ending}"


@must_be_awaited
async def run_command(
    argv: Sequence[Word] | str,
    *,
    shell: bool = False,
    cwd: Word | None = None,
    env: Mapping[str, Word | SecretStr | None] | None = None,
    timeout: float | None = None,
    check: bool = False,
    tail_lines: int = 50,
) -> CommandResult:
    """Runs a program to its end, with its last line as the task's status and all its output in the task's log.

    `env` is laid over the server's environment, and None removes a variable. A cancel, a timeout or the server's death
    ends the program and all that it started. Raises `CommandFailed` if it cannot start or, with `check`, fails.
    """
    scope = current_scope("longcall.run_command()")
    run = scope.run
    if run.tool.is_workflow and scope.step is None:
        raise ConfigurationError(
            "In a workflow, a replay would repeat this command. Make it a step: flow.step(name, run_command, argv)."
        )
    if os.name != "posix":
        raise ConfigurationError("longcall.run_command() needs Linux, macOS or another POSIX system.")
    require_number("tail_lines", tail_lines, int)
    if timeout is not None:
        require_number("timeout", timeout)
    words = _words(argv, shell)
    request = {"args": words, "cwd": cwd and _text("cwd", cwd), "env": _environment(run, env or {})}
    store, worker = run.worker.ledger.store, run.worker.presence.id
    markers = store.folder / "commands"
    output = Output(log_file(store, run.task.id), partial(run.report_progress, None, None), run.secrets)

    def run_and_log() -> CommandResult:
        program = Path(words[0]).name  # its arguments may hold an answer or a credential
        output.note(f"{program} started")
        report = command_process.supervise(request, output, timeout, markers, worker)
        output.feed(b"", final=True)
        if "error" in report:
            output.note(f"{program} could not start")
            raise CommandFailed(run.secrets.mask(f"The command could not start. {report['error']}"))
        result = CommandResult(report["exit_code"], output.tail(tail_lines), LOG_URI.format(task_id=run.task.id))
        output.note(f"{program} {'was stopped' if stopping() else result.outcome}")
        return result

    await _end_orphans(run, markers)
    result: CommandResult = await call_to_exit(run_and_log, Scope(run, scope.step), copy_context())
    if check and not result.ok:
        raise CommandFailed(str(result))
    return result


async def _end_orphans(run: Run, markers: Path) -> None:
    """Keeps a new build from starting beside one whose server has died."""
    presence = run.worker.presence
    if foreign := command_process.foreign_markers(markers, presence.id):
        living = {worker.id for worker in await presence.living()}
        for marker in (marker for marker, worker in foreign.items() if worker not in living):
            run.report_progress(None, None, "Waiting for the commands of a server that died to end")
            await call_to_exit(partial(command_process.end_orphan, marker), Scope(run), copy_context())
            run.report_progress(None, None, "")


def _words(argv: Sequence[Word] | str, shell: bool) -> list[str]:
    if shell != isinstance(argv, str) or not isinstance(argv, Sequence) or not argv:
        raise ConfigurationError('run_command takes a list of words, such as ["make", "test"], or text and shell=True.')
    return [_text("An argument", word) for word in (["/bin/sh", "-c", argv] if isinstance(argv, str) else argv)]


def _environment(run: Run, changes: Mapping[str, Word | SecretStr | None]) -> dict[str, str]:
    environment = {"PYTHONUNBUFFERED": "1"} | {name: os.environ[name] for name in os.environ.keys() - NOT_FOR_CHILDREN}
    for name, value in changes.items():
        if not _text("A variable's name", name) or "=" in name:
            raise ConfigurationError("A variable's name cannot be empty or hold '='.")
        if isinstance(value, SecretStr):
            run.secrets.add(value := value.get_secret_value())
        if value is None:
            environment.pop(name, None)
        else:
            environment[name] = _text(f"The variable {name}", value)
    return environment


def _text(what: str, value: object) -> str:
    if isinstance(value, SecretStr):
        raise ConfigurationError(f"{what} cannot be a secret, since every user of the machine can see it. Use env=.")
    if not isinstance(value, str | os.PathLike):
        raise ConfigurationError(f"{what} must be text or a path, not {type(value).__name__}.")
    try:
        encoded = os.fsencode(value)
    except UnicodeEncodeError:
        raise ConfigurationError(f"{what} is not valid text.") from None
    if b"\0" in encoded:
        raise ConfigurationError(f"{what} holds a NUL character, which no program can be given.")
    return os.fsdecode(encoded)
