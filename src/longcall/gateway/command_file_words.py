"""Puts a call's values into a command's words, so that each stays within one argument and is never an option."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from longcall.gateway.command_file_format import Command, Mistake, Parameter, Value

_NAME = r"[A-Za-z][A-Za-z0-9_-]*"
_PLACEHOLDER = re.compile(rf"\{{(?P<literal>\{{{_NAME}\}})\}}|(?<!\$)\{{(?P<name>{_NAME})\}}")
_SHELL_OPERATORS = ("&&", "||", "|", ">", ">>", "2>&1")
_CODE_OPTIONS = {
    r"(ba|da|z|k|a|fi|t?c)?sh|su": r"-[a-zA-Z]*c[a-zA-Z]*|--command",
    r"python[\d.]*": r"-[a-zA-Z]*c",
    r"node|bun|perl|ruby|php": r"-[a-zA-Z]*[eEpr]|--eval|--print",
    r"pwsh|powershell": r"(?i:-c|-command)",
}
_TAKES_A_VALUE = r"[-+]\w*[oO]|-[WX]|--(rcfile|init-file|require|import)"
_INTERPRETING_PROGRAMS = ("make", "gmake", "ssh", "watch")  # they hand their plain arguments to a shell


def names_in(text: str) -> list[str]:
    return [use["name"] for use in _PLACEHOLDER.finditer(text) if use["name"]]


def fill(text: str, values: Mapping[str, Value | None]) -> str:
    return _PLACEHOLDER.sub(lambda use: use["literal"] or _spell(values[use["name"]]), text)


def argv_for(command: Command, values: Mapping[str, Value | None]) -> list[str]:
    """A group is left out if one of its parameters was, and so is a flag that is off."""
    flags = {name: each.flag if values[name] else None for name, each in command.parameters.items() if each.flag}
    values = {**values, **flags}
    groups = ([item] if isinstance(item, str) else item for item in command.argv)
    return [fill(word, values) for group in groups if has_values(group, values) for word in group]


def has_values(texts: list[str], values: Mapping[str, Value | None]) -> bool:
    return all(values[name] is not None for text in texts for name in names_in(text))


def words_begun_by(command: Command, name: str) -> list[str]:
    return [word for word in _words(command) if word.startswith(f"{{{name}}}")]


def check(command: Command) -> None:
    """Raises a `Mistake` for words that cannot work, or that would let a caller's value be more than a value."""
    words = _words(command)
    texts = {"argv": words, **{f"env.{name}": [value] for name, value in command.env.items()}}
    used = {name for each in texts.values() for text in each for name in names_in(text)}
    for key, each in (texts | {"confirm": [str(command.confirm)]}).items():
        if name := next((name for text in each for name in names_in(text) if name not in command.parameters), None):
            raise Mistake(
                key, f"{{{name}}} is not one of the tool's parameters; for literal braces write {{{{{name}}}}}"
            )
    if names_in(command.cwd):
        raise Mistake("cwd", "this cannot hold a parameter")
    if name := next((name for name in command.parameters if name not in used), None):
        raise Mistake(f"parameters.{name}", f"neither argv nor env uses {{{name}}}")
    for name in (name for item in command.argv if isinstance(item, str) for name in names_in(item)):
        if command.parameters[name].optional:
            raise Mistake("argv", f'put the optional {{{name}}} in a list with what goes with it: ["-x", "{{{name}}}"]')
    for index, word in enumerate(words):
        if word in _SHELL_OPERATORS:
            raise Mistake("argv", f'no shell reads these words, so {word} does nothing; use ["sh", "-c", "..."]')
        for name in names_in(word):
            if cause := _misuse(word, name, command.parameters[name], words[:index]):
                raise Mistake("argv", f"{{{name}}} {cause}")


def _misuse(word: str, name: str, parameter: Parameter, before: list[str]) -> str | None:
    if not before and not parameter.choices:
        return "would let the caller pick the program; give it choices"
    if _is_code(before):
        return f'would become code; pass it as an argument of its own: ["sh", "-c", \'echo "$1"\', "sh", "{{{name}}}"]'
    if parameter.flag and word != f"{{{name}}}":
        return "is a flag, so it must be a word of its own"
    prefix = word.partition(f"{{{name}}}")[0]
    is_in_option_name = prefix.startswith("-") and "=" not in _PLACEHOLDER.sub("", prefix)
    if is_in_option_name and not parameter.choices and (parameter.is_free_text or not prefix.strip("-")):
        return "would let the caller pick an option; make it a word of its own, or put it after ="
    program = next((program for program in _programs(before) if program in _INTERPRETING_PROGRAMS), None)
    if program and parameter.is_free_text and parameter.pattern is None:
        return f"could become shell text, as {program} interprets its arguments; give it choices or a pattern"
    return None


def _is_code(before: list[str]) -> bool:
    """Whether the next word is the script of something like `sh -c`."""
    for program, option in _CODE_OPTIONS.items():
        for start, name in enumerate(_programs(before)):
            if re.fullmatch(program, name):
                marks = [index for index in range(start + 1, len(before)) if re.fullmatch(option, before[index])]
                if marks and _are_options(before[start + 1 : marks[0]]) and _are_options(before[marks[0] + 1 :]):
                    return True
    return False


def _are_options(words: list[str]) -> bool:
    """As opposed to the name of a script or module, after which a `-c` is that script's own."""
    return all(
        word != "-m" and (word.startswith(("-", "+")) or re.fullmatch(_TAKES_A_VALUE, previous))
        for previous, word in zip(["", *words], words, strict=False)
    )


def _programs(words: list[str]) -> Iterator[str]:
    """Any word may name one, as after `sudo` or `docker exec`."""
    return (PurePath(word).name for word in words)


def _words(command: Command) -> list[str]:
    return [word for item in command.argv for word in ([item] if isinstance(item, str) else item)]


def _spell(value: Value | None) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
