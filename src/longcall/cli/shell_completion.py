"""Completes the shell's commands, task ids, tools, argument names and their choices."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence

from mcp_types import Tool
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from longcall.core.plaintext import one_line
from longcall.core.typed_values import alternatives, as_typed, choices


class ShellCompleter(Completer):
    def __init__(
        self, commands: Mapping[str, str], tools: Callable[[], Sequence[Tool]], tasks: Callable[[], Mapping[str, str]]
    ) -> None:
        self._commands, self._tools, self._tasks = commands, tools, tasks

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        word = document.get_word_before_cursor(WORD=True)
        before = document.text_before_cursor.removesuffix(word).split()
        for text, note in self._candidates(before, word).items():
            if text.startswith(word) and text.isprintable():
                yield Completion(text, -len(word), display_meta=one_line(note)[:60])

    def _candidates(self, before: list[str], word: str) -> Mapping[str, str]:
        tools = {tool.name: tool for tool in self._tools()}
        if not before:
            return self._commands if word.startswith("/") else {n: tool.description or "" for n, tool in tools.items()}
        if before[0] in ("/cancel", "/answer"):
            return self._tasks()
        if before[0] not in tools:
            return {}
        schema = tools[before[0]].input_schema
        fields = {name: field for name, field in schema.get("properties", {}).items() if isinstance(field, dict)}
        name, equals, _ = word.partition("=")
        if not equals:
            unused = fields.keys() - {each.partition("=")[0] for each in before[1:]}
            return {f"{name}=": str(fields[name].get("description", "")) for name in fields if name in unused}
        values = [value for value, _ in choices(fields.get(name), schema)]
        if any(option.get("type") == "boolean" for option in alternatives(fields.get(name), schema)):
            values = [True, False]
        return {f"{name}={shlex.quote(as_typed(value))}": "" for value in values}
