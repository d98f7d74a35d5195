"""OpenTelemetry spans and metrics. Without a configured provider they cost next to nothing."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from weakref import WeakKeyDictionary

from opentelemetry import metrics, propagate, trace
from opentelemetry.metrics import CallbackOptions, Observation

from longcall.core.task import Task
from longcall.stores.base import Backlog, Store

_tracer = trace.get_tracer("longcall")
_meter = metrics.get_meter("longcall")
_backlogs: WeakKeyDictionary[Store, Backlog] = WeakKeyDictionary()
_ended = _meter.create_counter("longcall.tasks.ended", "{task}", "Tasks that ended, by tool and outcome")


def is_tracing() -> bool:
    return type(trace.get_tracer_provider()) is not trace.ProxyTracerProvider


def current_trace() -> dict[str, str]:
    """The starting call's span, to be stored with the task."""
    carrier: dict[str, str] = {}
    if trace.get_current_span().get_span_context().is_valid:
        propagate.inject(carrier)
        carrier.pop("baggage", None)
    return carrier


def span(name: str, task: Task, started_by: dict[str, str]) -> AbstractContextManager[object]:
    """Linked to the starting call, not its child: the work outlives that request by hours."""
    return _span(name, task, started_by) if is_tracing() else nullcontext()


@contextmanager
def _span(name: str, task: Task, started_by: dict[str, str]) -> Iterator[None]:
    call = trace.get_current_span(propagate.extract(started_by)).get_span_context()
    links = [trace.Link(call)] if call.is_valid else []
    attributes = {"longcall.task.id": task.id, "gen_ai.tool.name": task.tool}
    # An exception's text is left out, since it may hold a secret or an answer.
    with _tracer.start_as_current_span(
        name, links=links, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield
        except Exception as error:
            current.set_attribute("error.type", type(error).__qualname__)
            current.set_status(trace.StatusCode.ERROR)
            raise


def count_end(store: Store, task: Task) -> None:
    _ended.add(1, {"longcall.server": store.namespace, "gen_ai.tool.name": task.tool, "longcall.outcome": task.state})


async def measure_backlog(store: Store) -> None:
    _backlogs[store] = await store.backlog()


def _depths(options: CallbackOptions) -> Iterable[Observation]:
    return [Observation(backlog.depth, {"longcall.server": store.namespace}) for store, backlog in [*_backlogs.items()]]


def _ages(options: CallbackOptions) -> Iterable[Observation]:
    return [Observation(each.age_seconds, {"longcall.server": store.namespace}) for store, each in [*_backlogs.items()]]


_meter.create_observable_gauge("longcall.queue.depth", [_depths], "{task}", "Tasks that are due and not running")
_meter.create_observable_gauge("longcall.queue.age", [_ages], "s", "How long the oldest of them has been due")
