"""The console's routes."""

from collections.abc import Awaitable, Callable, Collection

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from longcall.console import callbacks, inbox, private_pages, signing_in, task_pages
from longcall.console.catalog import Catalog
from longcall.console.guard import Guard
from longcall.console.options import SignIn
from longcall.console.rendering import ASSET_TYPES, asset
from longcall.console.visit import Console, NotSignedIn, Refusal, Visit
from longcall.core.errors import ConfigurationError, StoreError, UnknownTask
from longcall.runtime.background import log

Handler = Callable[[Visit], Awaitable[Response]]


def console_app(
    catalog: Catalog, *, public_url: str = "", hosts: Collection[str] = (), sign_in: SignIn | None = None
) -> ASGIApp:
    console, door = Console(catalog, public_url, sign_in), signing_in.SigningIn(sign_in)
    table: list[tuple[str, str, Handler]] = [
        ("GET", "/", task_pages.show_list),
        ("GET", "/inbox", inbox.show),
        ("GET", "/tasks/{task}", task_pages.show_task),
        ("POST", "/tasks/{task}/cancel", task_pages.cancel),
        ("POST", "/tasks/{task}/retry", task_pages.retry),
        ("POST", "/tasks/{task}/answer/{key}", inbox.answer),
        ("GET", "/secret/{task}/{token}", private_pages.show_secret),
        ("POST", "/secret/{task}/{token}", private_pages.submit_secret),
        ("GET", "/authorize/{task}/{token}", private_pages.show_authorization),
        ("POST", "/authorize/{task}/{token}", private_pages.decline_authorization),
        ("GET", "/authorized", private_pages.finish_authorization),
        ("GET", "/done/{how}", private_pages.show_ending),
        ("POST", "/callback/{task}/{token}", callbacks.deliver),
        ("GET", "/callback/{task}/{token}", _callback_needs_post),
        ("GET", "/sign-in", door.begin),
        ("GET", "/signed-in", door.finish),
        ("POST", "/sign-out", signing_in.sign_out),
        ("GET", "/signed-out", signing_in.signed_out),
        ("GET", "/static/{name}", _static),
        ("GET", "/{rest:path}", _no_such_page),
    ]
    routes = [Route(path, _endpoint(console, handler), methods=[method]) for method, path, handler in table]
    return Guard(Router(routes, redirect_slashes=False), hosts)


def _endpoint(console: Console, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        visit = Visit(request, console)
        try:
            return await handler(visit)
        except NotSignedIn:
            return signing_in.ask_to_sign_in(visit)
        except Refusal as refusal:
            return visit.message(refusal.title, refusal.text, refusal.status)
        except UnknownTask:
            return visit.message("Task not found", "The id is wrong, the task is not yours, or it was removed.", 404)
        except StoreError as error:
            log.warning("A page could not be served: %s", error)
            return visit.message("The store is unavailable", "Try again in a moment. That is safe.", 503)
        except ConfigurationError as error:
            return visit.message("Nothing was done", f"{str(error).rstrip('.')}.", 409)
        except ClientDisconnect:
            return Response(status_code=400)

    return endpoint


async def _static(visit: Visit) -> Response:
    if (name := visit.params["name"]) not in ASSET_TYPES:
        return await _no_such_page(visit)
    return Response(asset(name), media_type=ASSET_TYPES[name], headers={"Cache-Control": "max-age=86400"})


async def _callback_needs_post(visit: Visit) -> Response:
    response = visit.message("This address takes a POST", "Opening it delivers nothing and does not use it up.", 405)
    response.headers["Allow"] = "POST"
    return response


async def _no_such_page(visit: Visit) -> Response:
    return visit.message("No such page", "Check the address.", 404)
