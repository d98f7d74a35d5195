"""One field of a form: how it is asked for, checked and shown."""

from typing import Any

from longcall.cli.screen import Screen
from longcall.cli.widgets import choose, heading, tick, type_in
from longcall.core.forms import field_problem
from longcall.core.plaintext import one_line, plain, visible
from longcall.core.protocol import Json
from longcall.core.sensitive import secret_field
from longcall.core.typed_values import alternatives, as_typed, choices, read_value

_FORMATS = {
    "email": "an email address",
    "uri": "an address such as https://example.com",
    "date": "a date such as 2030-12-31",
    "date-time": "a time such as 2030-12-31T09:00:00Z",
}
_KINDS = {"integer": "a whole number", "number": "a number"}
_BOUNDS = (("minimum", "maximum", ""), ("minLength", "maxLength", " characters"), ("minItems", "maxItems", " choices"))


class Field:
    def __init__(self, name: str, form: Json) -> None:
        given = form["properties"][name]
        options = [option for option in alternatives(given, form) if option.get("type") != "null"]
        # Servers often describe an optional field as "this or null", or point to a definition.
        indirect = len(options) == 1 and ("$ref" in given or "anyOf" in given)
        own = {key: value for key, value in given.items() if key not in ("$ref", "anyOf")}
        self.schema: Json = options[0] | own if indirect else given
        self.name, self.title = name, _spelled_out(self.schema.get("title") or name)
        self.required = name in form.get("required", ())
        self.hidden = secret_field("", {"properties": {name: self.schema}}) is not None
        self.several = self.schema.get("type") == "array"
        self._form = form
        self.choices: list[tuple[Any, str]] = (
            [(True, "Yes"), (False, "No")]
            if self.schema.get("type") == "boolean"
            else choices(self.schema.get("items") if self.several else self.schema, form)
        )
        if self.several and self.choices:
            self.schema = self.schema | {"items": {"enum": [value for value, _ in self.choices]}}
        default = self.schema.get("default")
        self.default = None if default is None or field_problem(self.schema, default) else default
        self.value: Any = self.default

    @property
    def shown(self) -> str:
        if self.value is None:
            return "(no answer)"
        if self.hidden:
            return "********"
        values = self.value if self.several else [self.value]
        labels = [next((label for each, label in self.choices if each == value), as_typed(value)) for value in values]
        return _spelled_out(", ".join(labels)) or "(empty)"

    async def ask(self, screen: Screen) -> None:
        header = heading(self.title, self._rules())
        if description := _spelled_out(self.schema.get("description", "")):
            header.append(("", f"  {description}\n"))
        values, labels = [value for value, _ in self.choices], [_spelled_out(label) for _, label in self.choices]
        if not self.choices:
            start = "" if self.value is None else plain(as_typed(self.value))
            self.value = self._read(await type_in(screen, header, start, self._problem_with_text, hidden=self.hidden))
        elif self.several:
            start_rows = [row for row, value in enumerate(values) if value in (self.value or ())]
            rows = await tick(screen, header, labels, start_rows, lambda rows: self._problem(self._ticked(rows)))
            self.value = self._ticked(rows)
        else:
            if not self.required and self.default is None:
                values, labels = [*values, None], [*labels, "(no answer)"]
            # Without a default the cursor rests on "No", so that Enter alone approves nothing.
            row = next((values.index(each) for each in (self.value, False) if each in values), 0)
            self.value = values[await choose(screen, header, labels, row, "decline or dismiss")]

    def _ticked(self, rows: list[int]) -> list[Any] | None:
        skipped = not rows and not self.required and self.default is None
        return None if skipped else [self.choices[row][0] for row in rows]

    def _read(self, text: str) -> Any:
        if text.strip():
            value = read_value(text.strip() if "format" in self.schema else text, self.schema, self._form)
            if isinstance(value, dict) or (isinstance(value, list) and not all(isinstance(v, str) for v in value)):
                raise ValueError("must be text, a number or a list of texts")
            return value
        if self.default is None:
            return None
        return self.default if field_problem(self.schema, "") else ""

    def _problem_with_text(self, text: str) -> str | None:
        try:
            return self._problem(self._read(text))
        except ValueError as error:
            return f"This {error}."

    def _problem(self, value: object) -> str | None:
        if value is None:
            return "This needs an answer." if self.required else None
        problem = field_problem(self.schema, value)
        return problem and f"This {problem}."

    def _rules(self) -> str:
        kind = _FORMATS.get(str(self.schema.get("format"))) or _KINDS.get(str(self.schema.get("type")))
        rules = [kind] if kind and not self.choices else []
        for low_name, high_name, unit in _BOUNDS:
            low, high = self.schema.get(low_name), self.schema.get(high_name)
            if low is not None and high is not None:
                rules.append(f"{low} to {high}{unit}")
            elif low is not None or high is not None:
                side, bound = ("least", low) if high is None else ("most", high)
                rules.append(f"at {side} {bound}{unit.removesuffix('s') if bound == 1 else unit}")
        return ", ".join(rules if self.required else [*rules, "optional"])


def _spelled_out(text: object) -> str:
    return one_line(visible(str(text)))
