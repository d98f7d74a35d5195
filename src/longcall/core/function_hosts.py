"""Serverless hosts, where the disk does not last and nothing runs between requests."""

import os

from longcall.core.errors import ConfigurationError


def function_host() -> str | None:
    if os.environ.get("VERCEL"):
        return "Vercel"
    return "AWS Lambda" if os.environ.get("AWS_LAMBDA_FUNCTION_NAME") else None


def refuse_what_would_be_lost(store: object, dispatch: str) -> None:
    if (host := function_host()) is None:
        return
    if str(store or "sqlite:").startswith("sqlite:"):
        raise ConfigurationError(f"On {host} the disk does not last. Set LONGCALL_STORE to PostgreSQL or Redis.")
    if not os.environ.get("LONGCALL_KEY"):
        raise ConfigurationError(f"On {host} the disk does not last. Set LONGCALL_KEY to 32 random characters.")
    if dispatch == "local":
        raise ConfigurationError(f"On {host} nothing runs between requests. Set LONGCALL_DISPATCH=qstash.")
