"""Puts a server's question to the person at the terminal: a form, or an address to open."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import anyio
from mcp_types import ElicitRequestFormParams, ElicitRequestParams, ElicitRequestURLParams, ElicitResult
from rich.console import Group
from rich.panel import Panel
from rich.text import Text

from longcall.cli.fields import Field
from longcall.cli.links import inspect_link, open_in_browser
from longcall.cli.screen import Screen, styled
from longcall.cli.widgets import Escaped, choose, heading
from longcall.core.plaintext import visible
from longcall.core.sensitive import secret_field

DECLINE, DISMISS = "Decline", "Dismiss without answering"
_REFUSALS: dict[str, Literal["decline", "cancel"]] = {DECLINE: "decline", DISMISS: "cancel"}
_SAID = {"accept": ("✓ Answered", "green"), "decline": ("✗ Declined", "yellow"), "cancel": ("- Dismissed", "yellow")}


class Question:
    """Keeps what was typed, so that a question put off with Ctrl-C comes back as it was left."""

    def __init__(self, screen: Screen, params: ElicitRequestParams, server: str, about: str) -> None:
        self._screen, self._params, self._server, self._about = screen, params, server, about
        form = params.requested_schema if isinstance(params, ElicitRequestFormParams) else {}
        self._fields = [Field(name, form) for name in form.get("properties", {})]

    async def ask(self) -> ElicitResult:
        """Raises `Interrupted` on Ctrl-C."""
        async with self._screen.dialog():
            try:
                if isinstance(self._params, ElicitRequestURLParams):
                    answer = await self._offer_link(self._params)
                else:
                    answer = await self._fill_in(self._params)
            except anyio.get_cancelled_exc_class():
                self._screen.print(styled(("  This question is no longer open.", "yellow")))
                raise
            self._screen.print(styled("  ", _SAID[answer.action], "\n"))
            return answer

    async def _fill_in(self, params: ElicitRequestFormParams) -> ElicitResult:
        secret = secret_field(params.message, params.requested_schema)
        warning = (
            f"This form asks for a secret ({secret}). Servers must not: what you type passes through this client, "
            "and may be logged. Decline, unless you are sure."
        )
        self._introduce([warning] if secret else [])
        for field in self._fields:
            while not await self._edit(field):
                choice = await self._pick("Leave this form?", ["Back to the form", DECLINE, DISMISS], 0)
                if choice in _REFUSALS:
                    return ElicitResult(action=_REFUSALS[choice])
            self._echo(field)
        return await self._review()

    async def _review(self) -> ElicitResult:
        if not self._fields:
            return await self._decide("Go on?", "Accept")
        labels = ["Send", "Change an answer", DECLINE, DISMISS]
        while True:
            choice = await self._pick("Send these answers?", labels, 0)
            if choice in _REFUSALS:
                return ElicitResult(action=_REFUSALS[choice])
            if choice == "Send":
                content = {field.name: field.value for field in self._fields if field.value is not None}
                return ElicitResult(action="accept", content=content)
            with suppress(Escaped):
                rows = [f"{field.title}: {field.shown}" for field in self._fields]
                row = await choose(self._screen, heading("Change which?"), rows, escape="back") if rows[1:] else 0
                await self._fields[row].ask(self._screen)
                self._screen.print(styled(("  Changed to:", "dim")))
                for field in self._fields:
                    self._echo(field)

    async def _offer_link(self, params: ElicitRequestURLParams) -> ElicitResult:
        link = inspect_link(params.url)
        self._introduce([])
        self._screen.print(link.shown)  # outside the frame, which would break it into pieces
        for warning in link.warnings:
            self._screen.print(styled((f"Warning: {warning}", "bold red")))
        if link.host is None:
            return await self._decide("This address cannot be opened.")
        browser = f"Open {link.host} in the browser"
        labels = [browser, "I will open it myself", DECLINE, DISMISS]
        choice = await self._pick("Open this address?", labels, labels.index(DECLINE))
        if choice == browser:
            open_in_browser(params.url)
            self._screen.print(styled(("  If no browser opens, copy the address above.", "dim")))
        return ElicitResult(action=_REFUSALS.get(choice, "accept"))

    async def _decide(self, title: str, *consent: str) -> ElicitResult:
        choice = await self._pick(title, [*consent, DECLINE, DISMISS], len(consent))
        return ElicitResult(action=_REFUSALS.get(choice, "accept"), content=None if choice in _REFUSALS else {})

    async def _pick(self, title: str, labels: Sequence[str], start: int) -> str:
        try:
            return labels[await choose(self._screen, heading(title), labels, start, escape="dismiss")]
        except Escaped:
            return DISMISS

    async def _edit(self, field: Field) -> bool:
        with suppress(Escaped):
            await field.ask(self._screen)
            return True
        return False

    def _echo(self, field: Field) -> None:
        self._screen.print(styled(f"  {field.title}: ", (field.shown, "cyan")))

    def _introduce(self, warnings: Sequence[str]) -> None:
        lines = [
            styled((self._server, "bold"), " asks", (f" · {self._about}" if self._about else "", "dim")),
            Text(),
            styled(visible(self._params.message)),
            *(styled((f"\nWarning: {warning}", "bold red")) for warning in warnings),
        ]
        self._screen.print(Panel(Group(*lines), border_style="red" if warnings else "cyan", expand=False))
