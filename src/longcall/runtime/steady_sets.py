"""Sets that iterate in the same order in every process, so that a loop over one replays as it ran."""

from collections.abc import Callable, Iterator
from typing import Any

_MAKE_SETS = ("sub", "rsub", "or", "ror", "and", "rand", "xor", "rxor")
_METHODS = ("copy", "union", "difference", "intersection", "symmetric_difference")


def _steady(base: Any) -> type:
    def keeping_order(name: str) -> Callable[..., Any]:
        def method(self: Any, *others: Any) -> Any:
            result = getattr(base, name)(self, *others)
            return result if result is NotImplemented else type(self)(result)

        return method

    def in_order(self: Any) -> Iterator[Any]:
        items = list(base.__iter__(self))
        kinds = set(map(type, items))
        return iter(sorted(items, key=None if kinds in ({str}, {int}) else repr))

    methods = {name: keeping_order(name) for name in (*_METHODS, *(f"__{each}__" for each in _MAKE_SETS))}
    return type(base.__name__, (base,), {**methods, "__iter__": in_order, "__repr__": lambda self: repr(base(self))})


STEADY: dict[type, type] = {kind: _steady(kind) for kind in (set, frozenset)}


def steadied(value: Any) -> Any:
    return STEADY[type(value)](value) if type(value) in STEADY else value
