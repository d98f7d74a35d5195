"""The three ways to ask at the keyboard: choose one, tick several, type. Each erases itself when it is done."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from prompt_toolkit import Application, PromptSession
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.styles import Style

from longcall.cli.screen import Interrupted, Screen, run_widget
from longcall.core.plaintext import one_line

STYLE = Style.from_dict(
    {
        "title": "bold",
        "current": "ansicyan bold",
        "hint": "ansibrightblack",
        "problem": "ansired",
        "bottom-toolbar": "noreverse ansibrightblack",
    }
)
ESCAPE_SECONDS = 0.1


class Escaped(Exception):
    """Esc was pressed."""


def heading(title: str, note: str = "") -> StyleAndTextTuples:
    return [("class:title", f"  {one_line(title)}"), ("class:hint", f"  {one_line(note)}".rstrip() + "\n")]


async def choose(
    screen: Screen, header: StyleAndTextTuples, labels: Sequence[str], start: int = 0, escape: str = ""
) -> int:
    menu = _Menu(labels, start, None, f"↑↓ move · Enter choose{escape and f' · Esc {escape}'}")
    await menu.run(screen, header, lambda: None)
    return menu.cursor


async def tick(
    screen: Screen,
    header: StyleAndTextTuples,
    labels: Sequence[str],
    ticked: Collection[int],
    problem_with: Callable[[list[int]], str | None],
) -> list[int]:
    chosen = set(ticked)
    menu = _Menu(labels, 0, chosen, "↑↓ move · Space tick · Enter done · Esc decline or dismiss")
    await menu.run(screen, header, lambda: problem_with(sorted(chosen)))
    return sorted(chosen)


async def type_in(
    screen: Screen, header: StyleAndTextTuples, start: str, problem_with: Callable[[str], str | None], *, hidden: bool
) -> str:
    complaint: StyleAndTextTuples = []  # prompt_toolkit's own would stand at the foot of the screen, out of sight
    keys = _ways_out()

    @keys.add("enter")
    def _(event: KeyPressEvent) -> None:
        if problem := problem_with(event.current_buffer.text):
            complaint[:] = [("class:problem", f"  {one_line(problem)}\n")]
        else:
            event.current_buffer.validate_and_handle()

    prompt = PromptSession[str](
        lambda: [*header, *complaint, ("class:current", "  > ")],
        is_password=hidden,
        placeholder=[("class:hint", "Enter next · Esc decline or dismiss")],
        key_bindings=keys,
        style=STYLE,
        erase_when_done=True,
        input=screen.keyboard,
        output=screen.output,
    )
    prompt.app.ttimeoutlen = ESCAPE_SECONDS
    return await run_widget(prompt.prompt_async(default=start, handle_sigint=False, set_exception_handler=False))


class _Menu:
    def __init__(self, labels: Sequence[str], cursor: int, ticked: set[int] | None, hint: str) -> None:
        self.labels, self.cursor, self.ticked, self.hint = [one_line(label) for label in labels], cursor, ticked, hint
        self.problem: str | None = None

    async def run(self, screen: Screen, header: StyleAndTextTuples, check: Callable[[], str | None]) -> None:
        keys = _ways_out()
        for names, step in ((("up", "left", "s-tab"), -1), (("down", "right", "tab"), 1)):
            for name in names:
                keys.add(name)(lambda event, step=step: self._move(step))
        keys.add("<any>")(lambda event: self._jump(event.data))
        keys.add(" ")(lambda event: self._toggle())

        @keys.add("enter")
        def _(event: KeyPressEvent) -> None:
            self.problem = check()
            if not self.problem:
                event.app.exit()

        rows = FormattedTextControl(lambda: [*header, *self._rows()], focusable=True, show_cursor=False)
        footer = FormattedTextControl(self._footer)
        app = Application[Any](
            Layout(HSplit([Window(part, wrap_lines=True, dont_extend_height=True) for part in (rows, footer)])),
            key_bindings=keys,
            style=STYLE,
            erase_when_done=True,
            input=screen.keyboard,
            output=screen.output,
        )
        app.ttimeoutlen = ESCAPE_SECONDS
        await run_widget(app.run_async(handle_sigint=False, set_exception_handler=False))

    def _move(self, step: int) -> None:
        self.cursor = (self.cursor + step) % len(self.labels)

    def _jump(self, letter: str) -> None:
        """A letter only moves the cursor: words meant for the prompt must never choose anything."""
        after = [*range(self.cursor + 1, len(self.labels)), *range(self.cursor + 1)]
        self.cursor = next((row for row in after if self.labels[row].lower().startswith(letter.lower())), self.cursor)

    def _toggle(self) -> None:
        if self.ticked is not None:
            self.ticked ^= {self.cursor}
            self.problem = None

    def _rows(self) -> StyleAndTextTuples:
        rows: StyleAndTextTuples = []
        for row, label in enumerate(self.labels):
            box = "" if self.ticked is None else "[x] " if row in self.ticked else "[ ] "
            if row == self.cursor:
                rows += [("[SetCursorPosition]", ""), ("class:current", f"  > {box}{label}")]
            else:
                rows.append(("", f"    {box}{label}"))
            rows.append(("", "\n"))
        return rows[:-1]

    def _footer(self) -> StyleAndTextTuples:
        return [("class:problem", f"  {one_line(self.problem)}") if self.problem else ("class:hint", f"  {self.hint}")]


def _ways_out() -> KeyBindings:
    keys = KeyBindings()
    keys.add("escape", eager=True)(lambda event: event.app.exit(exception=Escaped()))
    for name in ("c-c", "c-d"):
        keys.add(name)(lambda event: event.app.exit(exception=Interrupted()))
    return keys
