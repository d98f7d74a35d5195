"""Leaves out work of the SDK's that changes nothing. Together it is a tenth of a poll."""

from dataclasses import replace
from typing import Any

from mcp.server._otel import OpenTelemetryMiddleware
from mcp.server.context import CallNext
from mcp.server.lowlevel import Server

from longcall.runtime import telemetry
from longcall.server.methods import Reply
from longcall.server.requester import RequestContext


class _SpansIfWanted(OpenTelemetryMiddleware):
    def __call__(self, ctx: RequestContext, call_next: CallNext) -> Any:
        """Without a tracer, a span serves only to pass on the caller's trace."""
        if telemetry.is_tracing() or "traceparent" in (ctx.meta or ()):
            return super().__call__(ctx, call_next)
        return call_next(ctx)


def take_shortcuts(server: Server[Any]) -> None:
    for index, middleware in enumerate(server.middleware):
        if type(middleware) is OpenTelemetryMiddleware:
            server.middleware[index] = _SpansIfWanted()
    for name, method in server._methods.items():
        if method.result_type is Reply:  # the SDK would copy each reply, to check it against nothing
            server._methods[name] = replace(method, result_type=None)
