"""The routes, and what every one of them shares: the key, the request id, the error shapes and the metrics."""

import hmac
import json
import logging
import time
import traceback
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from typing import Any

import orjson
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nextmove.errors import QuestionError
from nextmove.model.questions import FILL_HEADER, LONG_CONTEXT_HEADER
from nextmove.serve import metrics
from nextmove.serve.body import BodyReader
from nextmove.serve.jev import openai_decisions
from nextmove.serve.jev.request import Ask, read_request
from nextmove.serve.refusals import Refusal
from nextmove.serve.service import Service

logger = logging.getLogger("nextmove")

Handler = Callable[[Request], Awaitable[Response]]

# Jev's own, OpenRouter's two and Vercel's.
_ASK_PATHS = ("/v1/systemone", "/api/v1/systemone", "/api/alpha/decisions", "/typesafe/v1/systemone")
_MODELS_PATHS = ("/v1/models", "/typesafe/v1/models")
_OPENAI_PATH = "/v1/decisions"
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    529: {"retry-after": "1", "retry-after-ms": "500"},
}


def create_app(service: Service, key: str | None) -> Starlette:
    bodies = BodyReader()

    async def system_one(request: Request) -> Response:
        service.require_room()  # under overload, not even the parsing is worth doing
        async with bodies.read(request, partial(_ask, request)) as ask:
            return _json(await service.answer(ask, request.receive))

    async def decisions(request: Request) -> Response:
        service.require_room()
        async with bodies.read(request, lambda body: (body, _ask(request, openai_decisions.to_jev(body)))) as (
            body,
            ask,
        ):
            return _json(openai_decisions.from_jev(await service.answer(ask, request.receive), body))

    async def models(_: Request) -> Response:
        engine = service.engine
        about = {"description": f"The local model {engine.name}.", "release_date": engine.created}
        return _json({"models": [{"name": name} | about for name in (engine.name, "jev-latest", "jev-preview")]})

    async def health(_: Request) -> Response:
        return _json({"status": "ok", "model": service.engine.name})

    async def exposition(_: Request) -> Response:
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def openapi(_: Request) -> Response:
        return Response(files(__package__).joinpath("jev/openapi.json").read_bytes(), media_type="application/json")

    routes = [
        *(_route("POST", path, system_one, key) for path in _ASK_PATHS),
        _route("POST", _OPENAI_PATH, decisions, key),
        *(_route("GET", path, models, key) for path in _MODELS_PATHS),
        _route("GET", "/health", health),
        _route("GET", "/metrics", exposition),
        _route("GET", "/openapi.json", openapi),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _no_such_route})
    app.router.redirect_slashes = False
    return app


def _ask(request: Request, body: Any) -> Ask:
    long_context, fill = (
        request.headers.get(name, "").lower() == "true" for name in (LONG_CONTEXT_HEADER, FILL_HEADER)
    )
    return read_request(body, long_context, fill)


def _route(method: str, path: str, handler: Handler, key: str | None = None) -> Route:
    async def endpoint(request: Request) -> Response:
        start = time.perf_counter()
        try:
            if key:
                _authenticate(request, key)
            response = await handler(request)
        except Exception as error:
            response = _error(error, path)
        metrics.LATENCY.labels(path).observe(time.perf_counter() - start)
        return _finished(response, path)

    return Route(path, endpoint, methods=[method])


async def _no_such_route(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = _json({"detail": error.detail}, error.status_code)
    response.headers.update(error.headers or {})
    return _finished(response, "other")


def _finished(response: Response, route: str) -> Response:
    metrics.REQUESTS.labels(route, response.status_code).inc()
    response.headers["x-typesafe-request-id"] = response.headers["x-request-id"] = f"req_{uuid.uuid4().hex}"
    return response


def _authenticate(request: Request, key: str) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if not hmac.compare_digest(given.strip().encode("latin-1"), key.encode()) or scheme.lower() != "bearer":
        message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        raise Refusal(401, message, "authentication_error")


def _error(error: Exception, path: str) -> Response:
    if isinstance(error, QuestionError):
        if path != _OPENAI_PATH:
            return _json(
                {"detail": [{"type": error.kind, "loc": ["body", *error.location], "msg": error.problem}]}, 422
            )
        error = Refusal(400, str(error))
    if not isinstance(error, Refusal):
        # The exception's own message might quote a state, so only its type and its place are logged.
        logger.error("%s in %s\n%s", type(error).__name__, path, "".join(traceback.format_tb(error.__traceback__)))
        error = Refusal(500, "The server failed to answer. Its log says where.", "api_error")
    if path == _OPENAI_PATH:
        return _json(openai_decisions.error_body(error), error.status)
    return _json({"detail": {"error_type": error.kind, "message": error.message}}, error.status)


def _json(content: Any, status: int = 200) -> Response:
    try:
        body = orjson.dumps(content)
    except TypeError:  # an argument copied from a tool's result may be a huge integer, or hold a lone surrogate
        body = json.dumps(content).encode()
    return Response(body, status, _HEADERS.get(status), "application/json")
