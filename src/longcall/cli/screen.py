"""The terminal, shared by a status line, dialogs, notices and the shell's prompt. One of them has it at a time."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, TypeVar

import anyio
from prompt_toolkit import PromptSession
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.input import Input, create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.output import Output, create_output
from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from longcall.core.plaintext import one_line, plain

T = TypeVar("T")


class Interrupted(Exception):
    """Ctrl-C, pressed in a dialog or at the prompt."""


class _Yielded(Exception):
    """The prompt made way for a dialog."""


def styled(*parts: str | tuple[str, str]) -> Text:
    """Text for the screen from pieces of any origin, each alone or with its style."""
    return Text.assemble(*((plain(part), "") if isinstance(part, str) else (plain(part[0]), part[1]) for part in parts))


class Screen:
    """Writes to standard error, so that standard output holds results alone."""

    def __init__(self, *, no_input: bool = False) -> None:
        self.console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self.attended = not no_input and all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        self.dialogs_waiting = 0
        self._turn = anyio.Lock()
        self._held: list[RenderableType] | None = None  # notices that wait for a dialog to close
        self._dialog_closed = anyio.Event()
        self._prompt: PromptSession[str] | None = None
        self._status = ""
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(
            self._spinner, console=self.console, transient=True, redirect_stdout=False, redirect_stderr=False
        )

    @cached_property
    def keyboard(self) -> Input:
        return create_input()

    @cached_property
    def output(self) -> Output:
        return create_output(stdout=sys.stderr)

    def print(self, content: RenderableType) -> None:
        """For whoever has the screen. Lines are left for the terminal to wrap, so that they can be copied whole."""
        self.console.print(content, soft_wrap=isinstance(content, Text))

    def say(self, content: RenderableType) -> None:
        """A notice: above the prompt, or after the dialog that is open."""
        if self._held is not None:
            self._held.append(content)
        elif self._prompt:
            run_in_terminal(partial(self.print, content))
        else:
            self.print(content)

    async def tell(self, content: RenderableType) -> None:
        """As `say`, but returns only once the notice is on the screen."""
        while self._held is not None:
            await self._dialog_closed.wait()
        await run_in_terminal(partial(self.print, content))

    def status(self, text: str) -> None:
        """What is going on now, or "" for nothing. Where it cannot be redrawn, each new one gets a line."""
        text, before = one_line(text), self._status
        self._status = text
        if self.console.is_interactive:
            self._spinner.update(text=Text(text, no_wrap=True, overflow="ellipsis"))
            self._redraw_status()
        elif text and text != before:
            self.say(Text(text))

    @asynccontextmanager
    async def dialog(self) -> AsyncIterator[None]:
        """Takes the screen, once no other dialog has it and the person is not in the middle of a line."""
        self.dialogs_waiting += 1
        try:
            self._offer_the_prompts_turn()
            await self._turn.acquire()
        finally:
            self.dialogs_waiting -= 1
        held: list[RenderableType] = []
        self._held, self._dialog_closed = held, anyio.Event()
        try:
            self._redraw_status()
            self._discard_typeahead()
            yield
        finally:
            self._held = None
            for content in held:
                self.print(content)
            self._redraw_status()
            self._dialog_closed.set()
            self._turn.release()

    async def read_line(self, prompt: PromptSession[str]) -> str:
        while True:
            async with self._turn:
                self._prompt = prompt
                prompt.default_buffer.on_text_changed += self._offer_the_prompts_turn
                try:
                    with suppress(_Yielded):
                        return await run_widget(
                            prompt.prompt_async(
                                pre_run=self._offer_the_prompts_turn, handle_sigint=False, set_exception_handler=False
                            )
                        )
                finally:
                    prompt.default_buffer.on_text_changed -= self._offer_the_prompts_turn
                    self._prompt = None

    def _offer_the_prompts_turn(self, _: object = None) -> None:
        if not self._prompt:
            return
        app = self._prompt.app
        if self.dialogs_waiting and app.future and not app.future.done() and not self._prompt.default_buffer.text:
            app.exit(exception=_Yielded())
        app.invalidate()

    def _redraw_status(self) -> None:
        if self._status and self._held is None and self.console.is_interactive:
            self._live.start(refresh=True)
        else:
            self._live.stop()

    def _discard_typeahead(self) -> None:
        """Keys pressed before a question was shown are no answer to it."""
        clear_typeahead(self.keyboard)
        if sys.platform != "win32":
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)


async def run_widget(widget: Coroutine[Any, Any, T]) -> T:
    """prompt_toolkit awaits while it restores the terminal, which an anyio cancellation would cut short."""
    running = asyncio.ensure_future(widget)
    try:
        await asyncio.wait([running])
        return running.result()
    finally:
        if running.cancel():
            with anyio.CancelScope(shield=True):
                await asyncio.wait([running])


@contextmanager
def on_ctrl_c(handler: Callable[[], object]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(handler))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
