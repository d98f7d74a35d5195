from typing import Any
from urllib.parse import parse_qsl, urlsplit

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from longcall.core.errors import ConfigurationError

_HOW_TO_WRITE = (
    "Write the dispatch as temporal://HOST:PORT/NAMESPACE, with ?tls=true if needed. "
    "An API key goes in TEMPORAL_API_KEY."
)


async def connect(url: str, *, lazy: bool = False) -> Client:
    """`temporal://HOST:PORT/NAMESPACE?tls=true`, on top of Temporal's own variables for keys and certificates."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise ConfigurationError(_HOW_TO_WRITE) from None
    query = dict(parse_qsl(parts.query))
    if "@" in parts.netloc or query.keys() - {"tls"} or query.get("tls", "true") not in ("true", "false"):
        raise ConfigurationError(_HOW_TO_WRITE)
    options: dict[str, Any] = dict(ClientConfig.load_client_connect_config(disable_file=True))
    options["target_host"] = parts.netloc or options.get("target_host") or "localhost:7233"
    if namespace := parts.path.strip("/"):
        options["namespace"] = namespace
    if "tls" in query:
        options["tls"] = query["tls"] == "true" and (options.get("tls") or True)
    try:
        client = await Client.connect(**options, lazy=lazy)
        if not lazy:
            await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except (RuntimeError, ValueError, RPCError) as error:
        raise ConfigurationError(f"Cannot connect to Temporal at {options['target_host']}: {error}") from error
    return client
