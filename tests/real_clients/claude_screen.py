"""What a person does at Claude Code's terminal. Each key waits for its effect, so a slow machine loses none."""

import re
import time

from tests.real_clients.terminal import DOWN, ENTER, RIGHT, SPACE, Terminal

CURSOR = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"


def _at_the_prompt(line: str) -> str:
    return rf"─\n{CURSOR}\s{re.escape(line)}"


class ClaudeScreen(Terminal):
    def say(self, line: str) -> None:
        self._submit(line)
        self.hides(_at_the_prompt(line))

    def exit(self) -> None:
        self._submit("/exit")
        if self.shows("Resume this session|Exit and stop tasks")[0] == "Exit and stop tasks":  # a stdio server's
            self._enter()
        assert self.exit_status() == 0

    def type_answer(self, question: str, answer: str) -> None:
        self._await_form(question)
        self.press(answer)
        self.shows(re.escape(answer))
        self._accept(question)

    def tick(self, question: str) -> None:
        self._await_form(question)
        self.press(SPACE)
        self.shows(r":\s+Yes")
        self._accept(question)

    def choose(self, question: str, option: str) -> None:
        self._await_form(question)
        self.press(RIGHT)
        self.shows("space to select")
        self._move_to(rf"\S {option}", DOWN)
        self.press(SPACE)
        self.hides("space to select")
        self._accept(question)

    def decline(self, question: str) -> None:
        self._await_form(question)
        self._move_to("Accept", DOWN)
        self._move_to("Decline", RIGHT)
        self._confirm(question)

    def say_page_is_done(self, question: str) -> None:
        self._await_form(question)
        self._move_to("I'm done", RIGHT)
        self._confirm(question)

    def _submit(self, line: str) -> None:
        self.shows("manual mode on")
        self.press(line)
        self.shows(_at_the_prompt(line))
        self._enter()

    def _enter(self) -> None:
        time.sleep(0.7)  # Enter is ignored right after a dialog opens, and counts as pasted right after text
        self.press(ENTER)

    def _await_form(self, question: str) -> None:
        self.shows(rf"(?s){question}.*Decline")

    def _accept(self, question: str) -> None:
        self._move_to("Accept", DOWN)
        self._confirm(question)

    def _confirm(self, dialog: str) -> None:
        self._enter()
        self.hides(dialog)

    def _move_to(self, label: str, key: str) -> None:
        if not re.search(rf"{CURSOR} {label}", self.text):
            self.press(key)
        self.shows(rf"{CURSOR} {label}")
