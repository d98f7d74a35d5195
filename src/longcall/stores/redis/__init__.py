"""Tasks in Redis, shared by any number of machines."""

from longcall.stores.redis.store import RedisStore

__all__ = ["RedisStore"]
