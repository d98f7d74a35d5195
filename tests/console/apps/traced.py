"""Runs tasks under a real OpenTelemetry SDK, which a process can set up only once, and prints what it gathered."""

import asyncio
import json

from mcp import Client
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from longcall import TaskServer, Workflow
from longcall.runtime import telemetry

spans, reader, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
tracing.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(tracing)
metrics.set_meter_provider(MeterProvider([reader]))
server = TaskServer("traced", hold_seconds=60)
may_end = asyncio.Event()


@server.workflow(concurrency=1)
async def parse(text: str, flow: Workflow) -> int:
    await flow.step("wait", may_end.wait)
    return await flow.step("read", int, text)


def points() -> dict[str, list[tuple[dict, float]]]:
    return {
        metric.name: [(dict(point.attributes), point.value) for point in metric.data.data_points]
        for scope in reader.get_metrics_data().resource_metrics[0].scope_metrics
        for metric in scope.metrics
    }


async def main() -> None:
    async with Client(server) as client, server.visit() as service:
        calls = asyncio.gather(*(client.call_tool("parse", {"text": text}) for text in ("1", "2", "private")))
        while (await service.store.backlog()).depth < 2:
            await asyncio.sleep(0.01)
        await telemetry.measure_backlog(service.store)
        queued = points()
        may_end.set()
        await calls
        finished = [json.loads(span.to_json()) for span in spans.get_finished_spans()]
        print(json.dumps({"queued": queued, "ended": points(), "spans": finished}))


asyncio.run(main())
