"""The proxy's own routes, under /nextmove/, and the way to upstream for all others."""

import base64
import hmac
import ipaddress
from contextlib import suppress

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from nextmove.serve.proxy.seam import Steward
from nextmove.serve.proxy.settings import ProxySettings
from nextmove.serve.proxy.wire import Wire

_HEALTH = "/nextmove/health"


def create_app(settings: ProxySettings, steward: Steward) -> ASGIApp:
    wire = Wire(settings, steward)
    routes = [Route(_HEALTH, _health), Route("/nextmove/metrics", _exposition), *steward.routes]
    own = Starlette(routes=routes, lifespan=lambda _: wire.running())

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == _HEALTH:
            await own(scope, receive, send)
        elif f"{scope['path']}/".startswith("/nextmove/"):
            await (_refusal(HTTPConnection(scope), settings) or own)(scope, receive, send)
        else:
            await wire(scope, receive, send)

    return app


async def _health(_: Request) -> Response:
    return JSONResponse({"status": "ok"})


def _exposition(_: Request) -> Response:
    return Response(generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _refusal(request: HTTPConnection, settings: ProxySettings) -> Response | None:
    """These routes show users' text. The Host header tells of a gateway in front, or of a web page's own domain."""
    if not settings.key:
        is_local = _is_loopback(settings.host) and _is_loopback(request.url.hostname or "")
        return None if is_local else PlainTextResponse("Off loopback this needs a key. Set NEXTMOVE_API_KEY.", 403)
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    key = given.strip().encode("latin-1")
    if scheme.lower() == "basic":  # as a browser sends it
        with suppress(ValueError):
            key = base64.b64decode(key).partition(b":")[2]
    if hmac.compare_digest(key, settings.key.encode()):
        return None
    message = "Send the proxy's key as `Authorization: Bearer KEY`, or give it as the password."
    return PlainTextResponse(message, 401, {"www-authenticate": 'Basic realm="nextmove"'})


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
