"""Temporal as the engine of a fleet: it queues, routes, keeps timers and retries. It sees only task ids."""

from longcall.dispatch.temporal.dispatcher import TemporalDispatcher

__all__ = ["TemporalDispatcher"]
