"""Turns a forgotten `await` into a failure. Left alone, it reads as a yes, or as work that was done."""

from collections.abc import Callable, Coroutine, Generator
from functools import wraps
from typing import Any, NoReturn, TypeVar, cast

from longcall.core.errors import ConfigurationError
from longcall.runtime.scope import scope_var

Fn = TypeVar("Fn", bound=Callable[..., Coroutine[Any, Any, Any]])


def must_be_awaited(fn: Fn) -> Fn:
    name = fn.__qualname__.replace("Workflow.", "flow.")

    @wraps(fn)
    def call(*args: Any, **options: Any) -> "_Watched":
        try:
            return _Watched(fn(*args, **options), name)
        except TypeError as error:
            hint = ". For keywords to a step's function, use functools.partial" if name == "flow.step" else ""
            raise ConfigurationError(f"{error}{hint}.") from error

    return cast(Fn, call)


class _Watched(Coroutine[Any, Any, Any]):
    def __init__(self, coroutine: Coroutine[Any, Any, Any], name: str) -> None:
        self._coroutine, self._name, self._scope = coroutine, name, scope_var.get(None)
        self.was_used = False

    def __await__(self) -> Generator[Any, None, Any]:
        return self._used().__await__()

    def send(self, value: Any) -> Any:
        return self._used().send(value)

    def throw(self, *error: Any) -> Any:
        return self._used().throw(*error)

    def close(self) -> None:
        self._used().close()

    def __bool__(self) -> NoReturn:
        raise self._forgotten()

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "cr_", "gi_")):  # what asyncio and inspect probe for
            return getattr(self._coroutine, name)
        raise self._forgotten()

    def __del__(self) -> None:
        if not self.was_used and not (self._scope and (self._scope.stopping or self._scope.run.task.stop)):
            self._forgotten()

    def _used(self) -> Coroutine[Any, Any, Any]:
        self.was_used = True
        return self._coroutine

    def _forgotten(self) -> ConfigurationError:
        self.close()
        error = ConfigurationError(f"{self._name}(...) was called without `await`, so it did nothing")
        if self._scope:
            self._scope.run.abort(error)
        return error
