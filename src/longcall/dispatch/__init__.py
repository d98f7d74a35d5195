"""When and where a task's next slice runs."""

from longcall.core.errors import ConfigurationError
from longcall.dispatch.local import LocalDispatcher
from longcall.runtime.dispatcher import Dispatcher


def dispatcher_for(url: str) -> Dispatcher:
    if url == "local":
        return LocalDispatcher()
    raise ConfigurationError(f"{url.partition('://')[0]!r} is not a kind of dispatch. Write 'local'.")
