"""A command's parameters as the typed signature from which the SDK makes a schema and checks a call."""

import inspect
import os
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from longcall.gateway.command_file_format import Command, Mistake, Parameter, Value
from longcall.gateway.command_file_words import words_begun_by

_TYPES: dict[str, Any] = {"string": str, "path": str, "integer": int, "number": float, "boolean": bool}


def signature_parameters(command: Command, folder: Path) -> list[inspect.Parameter]:
    """The names from the file are aliases, since `from` and `dry-run` are fine names too."""
    parameters = []
    for index, (name, parameter) in enumerate(command.parameters.items()):
        check = partial(_checked, parameter, words_begun_by(command, name), folder)
        limits = {"ge": parameter.minimum, "le": parameter.maximum}
        if parameter.type == "integer":
            limits = {key: int(limit) if limit and limit.is_integer() else limit for key, limit in limits.items()}
        kind: Any = Annotated[_TYPES[parameter.type], _field(parameter, limits), AfterValidator(check)]
        for key, values in (("choices", parameter.choices or []), ("default", [parameter.default])):
            for value in (value for value in values if value is not None):
                try:
                    TypeAdapter(kind).validate_python(value, strict=True)
                except ValidationError as error:
                    cause = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input should", "it must")
                    raise Mistake(f"parameters.{name}.{key}", f"{value!r} does not fit: {cause}") from None
        default = False if parameter.flag and parameter.default is None else parameter.default
        kind = kind | None if parameter.optional else kind
        declared = inspect.Parameter(
            f"parameter_{index}",
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if default is None and not parameter.optional else default,
            annotation=Annotated[kind, Field(alias=name, description=parameter.description)],
        )
        parameters.append(declared)
    return parameters


def _field(parameter: Parameter, limits: dict[str, Any]) -> Any:
    shown: dict[str, Any] = {"enum": parameter.choices} if parameter.choices else {}
    if parameter.pattern is not None:
        shown["pattern"] = f"^(?:{parameter.pattern})$"
    finite: dict[str, Any] = {"allow_inf_nan": False} if parameter.type == "number" else {}
    return Field(json_schema_extra=shown, **limits, **finite)


def _checked(parameter: Parameter, words_begun: list[str], folder: Path, value: Value) -> Value:
    text = str(value)
    if parameter.choices:
        if value not in parameter.choices:
            raise ValueError(f"it must be one of {', '.join(map(repr, parameter.choices))}")
        return value
    if "\0" in text:
        raise ValueError("it cannot hold a NUL character")
    if parameter.pattern is not None and not re.fullmatch(parameter.pattern, text):
        raise ValueError(f"it must match {parameter.pattern}")
    if words_begun and text.startswith("-"):
        raise ValueError("it cannot begin with -, which the program would read as an option")
    if words_begun and text.startswith("@") and parameter.pattern is None:
        raise ValueError("it cannot begin with @, which many programs read as a file of options")
    if not text and (parameter.type == "path" or any(word.partition("}")[2] for word in words_begun)):
        raise ValueError("it cannot be empty")
    if parameter.type == "path" and not Path(os.path.realpath(folder / text)).is_relative_to(folder.resolve()):
        raise ValueError("it must be a path inside the command's working directory")
    return value
