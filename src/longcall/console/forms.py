"""A question's schema as the controls of a form, and what was typed into them as an answer."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from longcall.core.forms import field_problem
from longcall.core.protocol import Json
from longcall.core.questions import CONFIRMATION, mode_of
from longcall.core.task import Question
from longcall.core.typed_values import alternatives, as_typed, choices, read_value

MOST_RADIOS = 5
_INPUT_TYPES = {"email": "email", "uri": "url", "date": "date"}


@dataclass
class Control:
    name: str
    schema: Json
    required: bool
    options: list[tuple[Any, str]]
    typed: list[str] = field(default_factory=list)
    problem: str = ""

    @property
    def title(self) -> str:
        return str(self.schema.get("title") or self.name)

    @property
    def takes_several(self) -> bool:
        return self.schema.get("type") == "array"

    @property
    def widget(self) -> str:
        if self.options:
            return "checkbox" if self.takes_several else "radio" if len(self.options) <= MOST_RADIOS else "select"
        if self.schema.get("type") in ("integer", "number"):
            return "number"
        is_long = self.schema.get("maxLength", 0) > 200 or any("\n" in text for text in self.typed)
        return _INPUT_TYPES.get(str(self.schema.get("format")), "textarea" if is_long else "text")

    @property
    def labelled_options(self) -> list[tuple[str, str]]:
        return [(as_typed(value), label) for value, label in self.options]

    @property
    def attributes(self) -> dict[str, object]:
        """The rules that a browser can check by itself, where it would not be stricter than the server."""
        schema = self.schema
        if self.widget != "number":
            return {"placeholder": "2030-12-31T09:00:00Z" if schema.get("format") == "date-time" else None}
        low, is_whole = schema.get("minimum"), schema["type"] == "integer"
        return {"min": low and math.ceil(low) if is_whole else low, "max": schema.get("maximum"), "step": "any"}

    def read(self, texts: Sequence[str]) -> Any:
        """The value, None for no answer, or a `ValueError` that says what is wrong."""
        self.typed = [text.replace("\r\n", "\n") for text in texts]
        value = self._value()
        if value is None and self.required:
            raise ValueError("is required")
        if value is not None and (problem := field_problem(self.schema, value)):
            raise ValueError(problem)
        return value

    def _value(self) -> Any:
        if self.takes_several and self.options:
            ticked = [read_value(text, self.schema["items"], {}) for text in self.typed]
            return ticked if ticked or self.required or self.schema.get("default") else None
        if len(self.typed) > 1:
            raise ValueError("takes one value")
        if self.typed and (text := self.typed[0]).strip():
            return read_value(text.strip() if "format" in self.schema else text, self.schema, {})
        # A text that was cleared must not fall back to its default.
        return "" if self.typed and self.schema.get("default") and not field_problem(self.schema, "") else None


class Form:
    def __init__(self, schema: Json) -> None:
        self.controls = [_control(name, schema) for name in schema.get("properties", {})]
        self.is_confirmation = schema == CONFIRMATION
        """Whether it is `flow.confirm`'s, for which two buttons do."""

    @property
    def problems(self) -> list[str]:
        return [f"'{control.name}' {control.problem}" for control in self.controls if control.problem]

    def read(self, typed: Mapping[str, Sequence[str]]) -> Json:
        """The answer's content. It counts only if there are no `problems` afterwards."""
        content = {}
        for control in self.controls:
            try:
                if (value := control.read(typed.get(control.name, ()))) is not None:
                    content[control.name] = value
            except ValueError as problem:
                control.problem = str(problem)
        return content


def form_of(question: Question) -> Form | None:
    """None for another kind of question, and for a malformed form, which must not take the whole inbox down."""
    with suppress(TypeError):  # the schema was checked when it was asked, but not keywords such as `enumNames`
        return Form(question.request["params"]["requestedSchema"]) if mode_of(question.request) == "form" else None
    return None


def _control(name: str, form: Json) -> Control:
    given = form["properties"][name]
    kinds = [option for option in alternatives(given, form) if option.get("type") != "null"]
    schema = given
    if len(kinds) == 1:  # such as an optional field
        schema = kinds[0] | {key: value for key, value in given.items() if key not in ("anyOf", "type")}
    is_list = schema.get("type") == "array"
    options = choices(schema.get("items") if is_list else schema, form)
    if schema.get("type") == "boolean":
        options = [(True, "Yes"), (False, "No")]
    elif options and is_list:
        schema = schema | {"items": {"enum": [value for value, _ in options]}}
    default = schema.get("default")
    defaults = default if options and isinstance(default, list) else [] if default is None else [default]
    return Control(name, schema, name in form.get("required", ()), options, [as_typed(each) for each in defaults])
