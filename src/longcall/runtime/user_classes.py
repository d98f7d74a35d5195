"""Takes a user's object apart for the journal, and puts it together again without running any of its code."""

import dataclasses
import sys
from collections.abc import Iterator
from enum import Enum
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel

_classes: WeakValueDictionary[str, type] = WeakValueDictionary()


class UnknownClass(Exception):
    """A stored value's class is gone, or has changed too much to hold it."""


def parts_of(value: Any) -> Any:
    if isinstance(value, Enum):
        return [value.value]
    if isinstance(value, BaseModel):
        return [dict(iter(value)), sorted(value.model_fields_set), value.__pydantic_private__]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return fields | {name: item for name, item in getattr(value, "__dict__", {}).items() if name[:2] != "__"}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return None


def rebuild(kind: Any, parts: Any) -> Any:
    """Validators and `__post_init__` ran when the value was made; running them again could change it."""
    if issubclass(kind, Enum):
        return kind(parts[0])
    if issubclass(kind, BaseModel):
        fields, fields_set, private = parts
        if missing := [name for name, field in kind.model_fields.items() if field.is_required() and name not in fields]:
            raise ValueError(f"it has no {missing[0]!r}")
        known = {name: item for name, item in fields.items() if name in kind.model_fields}
        defaults = {
            name: field.get_default(call_default_factory=True, validated_data=known)
            for name, field in kind.model_fields.items()
            if name not in known
        }
        extra = {name: item for name, item in fields.items() if name not in known}
        model = kind.__new__(kind)
        model.__setstate__(
            {
                "__dict__": known | defaults,
                "__pydantic_extra__": extra if kind.model_config.get("extra") == "allow" else None,
                "__pydantic_fields_set__": set(fields_set),
                "__pydantic_private__": private,
            }
        )
        return model
    if dataclasses.is_dataclass(kind):
        instance = object.__new__(kind)  # type: ignore[arg-type]
        for name, item in (dict(_defaults(kind, parts)) | parts).items():
            object.__setattr__(instance, name, item)
        return instance
    if issubclass(kind, tuple):
        return kind(**parts)
    raise TypeError("it is not a model, dataclass, enum or named tuple")


def _defaults(kind: Any, known: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(kind):
        if field.name in known:
            continue
        if field.default is not dataclasses.MISSING:
            yield field.name, field.default
        elif field.default_factory is not dataclasses.MISSING:
            yield field.name, field.default_factory()
        else:
            raise ValueError(f"it has no {field.name!r}")


def class_name(kind: type) -> str:
    name = f"{kind.__module__}:{kind.__qualname__}"
    _classes[name] = kind
    return name


def find_class(name: str) -> type:
    """The loaded class of that name. A file is `__main__` when run and `app` when served, so the module may differ."""
    if known := _classes.get(name):
        return known
    module, _, qualname = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        found = getattr(found, part, None)
    if not isinstance(found, type):
        namesakes = {kind for kind in _all_classes() if kind.__qualname__ == qualname}
        same_module = [kind for kind in namesakes if kind.__module__ == module]
        if not same_module and len(namesakes) != 1:
            raise UnknownClass(f"the class {name} is not loaded; import it at the top of the server's file")
        found = (same_module or list(namesakes))[-1]
    _classes[name] = found
    return _classes[name]


def _all_classes() -> set[type]:
    seen: set[type] = set()
    unvisited: list[type] = [object]
    while unvisited:
        fresh: set[type] = set(type.__subclasses__(unvisited.pop())) - seen
        seen |= fresh
        unvisited += fresh
    return seen
