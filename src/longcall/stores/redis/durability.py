"""Whether a Redis keeps what it has acknowledged, as far as it will say."""

from contextlib import suppress

from redis.exceptions import ResponseError

from longcall.stores.redis.driver import Connection, call

_DURABLE = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}


async def unsafe_settings(connection: Connection) -> list[str]:
    """Hosted services withhold CONFIG, or parts of INFO. What is not reported is taken on trust."""
    info: dict[str, str] = {}
    with suppress(ResponseError):
        lines = (await call(connection, "INFO")).decode(errors="replace").splitlines()
        info = {name: value for name, _, value in (line.partition(":") for line in lines)}
    reported = {"appendonly": {"0": "no", "1": "yes"}.get(info.get("aof_enabled", ""))}
    reported["maxmemory-policy"] = info.get("maxmemory_policy")
    for name in (*_DURABLE, "maxmemory-policy"):
        with suppress(ResponseError):
            if reply := await call(connection, "CONFIG", "GET", name):
                reported[name] = reply[1].decode()
    wanted = {} if "upstash_version" in info else dict(_DURABLE)  # Upstash always stores, without an append-only file
    if not (reported["maxmemory-policy"] or "").startswith("volatile-"):  # those spare keys without an expiry
        wanted["maxmemory-policy"] = "noeviction"
    return [
        f"{name} is {found} and must be {value}"
        for name, value in wanted.items()
        if (found := reported.get(name)) and found != value
    ]
