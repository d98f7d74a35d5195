"""Runs a client command, and turns whatever ends it into output and an exit code."""

import logging
import sys
import warnings
from collections.abc import Awaitable, Callable
from typing import NoReturn

import anyio
from mcp.shared.exceptions import MCPError

from longcall.cli.exit_codes import ExitCode
from longcall.cli.outcomes import Outcome
from longcall.cli.screen import Screen, styled
from longcall.client.errors import sole_error
from longcall.core.errors import LongcallError


def run(command: Callable[[Screen], Awaitable[ExitCode]], *, as_json: bool = False, no_input: bool = False) -> NoReturn:
    async def main() -> ExitCode:
        screen = Screen(no_input=no_input)
        warnings.showwarning = lambda message, *_, **__: screen.say(styled((f"Warning: {message}", "yellow")))
        try:
            return await command(screen)
        except Exception as error:
            cause = sole_error(error)
            if not isinstance(cause, LongcallError | MCPError):
                raise
            return report(screen, Outcome.of_error(cause), as_json=as_json)
        finally:
            screen.status("")

    # The SDK logs what it cannot parse, a server's escape codes included. What matters arrives as an error.
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        sys.exit(anyio.run(main))
    except KeyboardInterrupt:
        sys.exit(ExitCode.INTERRUPTED)


def report(screen: Screen, outcome: Outcome, *, as_json: bool) -> ExitCode:
    """A result goes to standard output. So does a tool's error, which is a result too."""
    screen.status("")
    if as_json:
        print(outcome.as_json(), flush=True)
    elif outcome.result and (text := outcome.text):
        print(text.removesuffix("\n"), flush=True)
    if outcome.error:
        screen.say(styled(("longcall: ", "bold red"), outcome.text))
    elif outcome.code == ExitCode.TOOL_ERROR:
        screen.say(styled(("longcall: ", "bold red"), "The tool reported an error."))
    return outcome.code
