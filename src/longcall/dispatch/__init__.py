"""When and where a task's next slice runs."""

from longcall.core.errors import ConfigurationError
from longcall.dispatch.local import LocalDispatcher
from longcall.runtime.dispatcher import Dispatcher


def dispatcher_for(url: str, public_url: str | None) -> Dispatcher:
    kind = url.partition("://")[0]
    try:
        if url == "local":
            return LocalDispatcher()
        if url == "qstash":
            from longcall.dispatch.qstash import QStashDispatcher

            return QStashDispatcher(public_url)
        if url.startswith("temporal://"):
            from longcall.dispatch.temporal import TemporalDispatcher

            return TemporalDispatcher(url)
    except ModuleNotFoundError as error:
        raise ConfigurationError(f"The dispatch {kind} needs longcall's extra: install longcall[{kind}].") from error
    raise ConfigurationError(f"{kind!r} is not a dispatch. Write local, temporal://HOST:PORT or qstash.")
