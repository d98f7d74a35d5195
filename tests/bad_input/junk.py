"""Values that no well-behaved sender writes, as JSON text, and ways to plant them in a good message."""

import copy
import json
from collections.abc import Iterator
from typing import Any

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

HOLE = "<hole>"
# On either side of where a parser or a recursive function may give up: pydantic at 200 and 255, Python near 1,000.
DEPTHS = (20, 150, 220, 300, 450, 700, 940, 985, 5_000, 100_000)
AWKWARD = [
    *("null", "true", "0", "-1", "1.5", "[]", "{}", '""', "[null]", '{"":{}}', '{"$":"object","t":"os:system","v":[]}'),
    *("NaN", "-Infinity", "1e999", "9" * 30, "-" + "9" * 400, "9" * 5000),
    *('"\\ud800"', '{"\\udc00":1}', '"\\u0000"', '"a\\r\\nb"', '"\\u001b[2J"', '"é"', json.dumps("x" * 70_000)),
]
SCHEMA = {
    "type": "object",
    "required": ["a"],
    "properties": {
        "a": {"type": "string", "title": "A", "pattern": "^t", "minLength": 1, "format": "uri"},
        "b": {"type": "array", "items": {"enum": ["x"]}, "maxItems": 1},
        "c": {"type": "number", "minimum": 0, "multipleOf": 0.5, "default": 1},
    },
}


def examples(count: int) -> settings:
    """A live server cannot be put back as it was, so a failing example is reported as found, not shrunk."""
    return settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))


def nested(depth: int, kind: str = "list") -> str:
    return "[" * depth + "0" + "]" * depth if kind == "list" else '{"a":' * depth + "0" + "}" * depth


texts = st.text(st.characters(), max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
json_texts = st.one_of(
    st.sampled_from(AWKWARD),
    values.map(json.dumps),
    st.builds(nested, st.sampled_from(DEPTHS), st.sampled_from(["list", "dict"])),
)


def filled(message: Any, text: str) -> str:
    return json.dumps(message).replace(json.dumps(HOLE), text)


def places(value: Any) -> Iterator[tuple[Any, ...]]:
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (key,)
        yield from ((key, *rest) for rest in places(child))


@st.composite
def spoiled(draw: st.DrawFn, message: Any) -> str:
    """The message with one part replaced, left out, or given an unexpected neighbour."""
    parent = message = copy.deepcopy(message)
    *path, last = draw(st.sampled_from(list(places(message))))
    for key in path:
        parent = parent[key]
    match draw(st.sampled_from(["replace", "replace", "add", "drop"])):
        case "drop":
            del parent[last]
        case "add" if isinstance(parent, dict):
            parent["unexpected"] = HOLE
        case _:
            parent[last] = HOLE
    return filled(message, draw(json_texts))


@st.composite
def garbled(draw: st.DrawFn, content: bytes) -> bytes:
    """The bytes with one stretch cut out or overwritten."""
    start = draw(st.integers(0, len(content)))
    stop = draw(st.integers(start, min(start + 12, len(content))) | st.just(len(content)))
    return content[:start] + draw(st.binary(max_size=4)) + content[stop:]
