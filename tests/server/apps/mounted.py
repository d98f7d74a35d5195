"""The lab server inside another web application, in the SDK's most limited mode: no sessions and no streams."""

from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.routing import Mount

from tests.server.apps.lab import server

mcp_app = server.streamable_http_app(stateless_http=True, json_response=True)


@asynccontextmanager
async def lifespan(app):
    async with server.session_manager.run():
        yield


app = Starlette(routes=[Mount("/", mcp_app)], lifespan=lifespan)
