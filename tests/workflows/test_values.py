"""Steps' results and exceptions, as the first run and a replay see them."""

import asyncio
import dataclasses
import enum
import gc
import json
import subprocess
import urllib.error
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, ConfigDict, Field, RootModel, field_validator

from longcall import TaskServer, UnstorableValue, Workflow
from longcall.testing import Sandbox

T = TypeVar("T")


class Colour(enum.Enum):
    RED = (255, 0, 0)
    NONE = None


class Rights(enum.IntFlag):
    READ = 1
    WRITE = 2


class Pair(NamedTuple):
    left: Any
    right: Any = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    content: Any


@dataclasses.dataclass
class Doubled:
    number: int

    def __post_init__(self):
        self.number *= 2


class Model(BaseModel):
    model_config = ConfigDict(extra="allow")

    content: Any = Field(None, alias="Content")
    marks: str = ""

    @field_validator("marks")
    @classmethod
    def add_mark(cls, marks):
        return marks + "!"


class Listing(BaseModel):
    keys: list[str]
    items: list[int]


class Page(BaseModel, Generic[T]):
    rows: list[T]


any_text = st.text(st.characters(exclude_categories=()), max_size=8) | st.sampled_from(["$", "v", "t", "\ud800"])
hashables = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.sampled_from([2**63, -(2**63), 10**400]),
    st.floats(allow_nan=False),
    any_text,
    st.binary(max_size=8),
    st.dates(),
    st.times(),
    st.datetimes(timezones=st.none() | st.timezones()),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.uuids(),
    any_text.map(Path),
    st.sampled_from([*Colour, Rights.READ, Rights.READ | Rights.WRITE]),
)
values = st.recursive(
    hashables | st.builds(Doubled, st.integers()) | st.sets(hashables, max_size=1),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.lists(inner, max_size=3).map(deque),
        st.dictionaries(hashables, inner, max_size=3),
        st.dictionaries(any_text, inner, max_size=3).map(OrderedDict),
        inner.map(Pair),
        inner.map(Frozen),
        inner.map(lambda value: Model(Content=value, marks="x", more=value)),
    ),
    max_leaves=8,
)


async def first_and_replayed(*outcomes):
    """What steps that return (or, for an exception, raise) these give to the first run and to a replay."""
    server, runs = TaskServer("values"), []

    def produce(index):
        if isinstance(outcomes[index], Exception):
            raise outcomes[index]
        return outcomes[index]

    @server.workflow()
    async def work(flow: Workflow):
        steps = [flow.step("produce", produce, index) for index in range(len(outcomes))]
        runs.append(await flow.gather(*steps, return_exceptions=True))
        await flow.sleep(600)

    async with Sandbox(server) as box:
        assert len((await box.run("work")).steps) == len(outcomes)
    assert len(runs) == 2
    return runs


@settings(max_examples=25)
@given(st.lists(values, min_size=10, max_size=10))
def test_a_value_comes_back_equal_and_of_the_same_types(values):
    for back in asyncio.run(first_and_replayed(*values)):
        assert (back, repr(back)) == (values, repr(values))


@pytest.mark.parametrize(
    "value",
    [
        float("nan"),
        -0.0,
        {"$": "bytes", "v": "eA=="},
        frozenset({1, "a", (2,)}),
        Counter("aab"),
        Listing(keys=["a"], items=[1]),
        Page[datetime](rows=["2030-01-01T00:00:00+02:00"]),
        RootModel[list[int]]([1]),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_awkward_values_come_back(value):
    for (back,) in await first_and_replayed(value):
        assert isinstance(back, type(value))
        assert type(back).__name__ == type(value).__name__
        assert back == value or repr(back) == "nan"


async def test_a_defaultdict_keeps_its_default():
    for (back,) in await first_and_replayed(defaultdict(list, a=[1])):
        assert (back["a"], back["b"]) == ([1], [])


@pytest.mark.parametrize("value", [object(), print, Model, iter([]), [Frozen({"a": object()})]])
async def test_what_only_pickle_could_keep_is_refused(value):
    for (back,) in await first_and_replayed(value):
        assert isinstance(back, UnstorableValue)
        assert "cannot keep values of type" in str(back)


@pytest.mark.parametrize("depth", [100, 300, 450, 600, 5000])
async def test_deep_nesting_is_kept_or_refused_but_recorded_either_way(server, box, depth):
    def nest():
        value = []
        for _ in range(depth):
            value = [value]
        return value

    @server.workflow()
    async def work(flow: Workflow):
        try:
            await flow.step("nest", nest)
        except UnstorableValue:
            assert depth > 100
        await flow.sleep(1)
        return "went on"

    task = await box.run("work")
    assert (task.text, task.steps) == ("went on", ["nest"])


async def test_a_result_whose_class_is_gone_fails_the_task_and_names_the_step(server, box):
    def make():
        return dataclasses.make_dataclass("Fleeting", ["number"])(1)

    @server.workflow()
    async def work(flow: Workflow):
        await flow.step("make it", make)
        await flow.confirm("Go?")

    task = await (await box.start("work")).wait()
    gc.collect()
    assert (await task.answer(True)).status == "failed"
    assert "step 'make it' cannot be replayed: the class" in task.text


class Refused(Exception):
    def __init__(self, host, *, code):
        super().__init__(f"{host} said {code}")
        self.code, self.connection = code, object()


class Unprintable(Exception):
    def __str__(self):
        return self.never_set


def raised(action):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        action()
    return caught.value


@pytest.mark.parametrize(
    ("error", "attribute"),
    [
        (KeyError("a"), "args"),
        (raised(Path("/no/such/file").read_text), "filename"),
        (raised(lambda: json.loads("{")), "pos"),
        (raised(b"\xff".decode), "start"),
        (subprocess.CalledProcessError(2, ["make"], b"output"), "output"),
        (urllib.error.HTTPError("https://a.test", 503, "Busy", {}, None), "code"),
        (httpx.HTTPStatusError("503", request=httpx.Request("GET", "https://a.test"), response=None), "args"),
        (Refused("db", code=7), "code"),
        (ToolError("for the client"), "args"),
        (MCPError(-32001, "no", {"why": 1}), "error"),
        (ExceptionGroup("several", [KeyError("a")]), "message"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
async def test_an_exception_keeps_its_class_message_and_attributes(error, attribute):
    for (back,) in await first_and_replayed(error):
        assert (type(back), str(back), getattr(back, attribute)) == (type(error), str(error), getattr(error, attribute))


async def test_an_exception_that_cannot_be_printed_is_still_recorded():
    (first,), (replayed,) = await first_and_replayed(Unprintable())
    assert type(first) is type(replayed)


async def test_an_exception_that_cannot_be_rebuilt_is_its_base_on_the_first_run_too():
    for (back,) in await first_and_replayed(raised(lambda: Listing.model_validate({}))):
        assert type(back) is ValueError
        assert "Field required" in str(back)
