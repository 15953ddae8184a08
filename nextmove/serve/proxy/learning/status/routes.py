"""The page, the report as JSON, and the route that takes outcomes."""

import asyncio
import json
import sqlite3
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from nextmove.console import printable
from nextmove.serve.proxy.learning.arms import EPISODE_HEADER, LONGEST_NAME
from nextmove.serve.proxy.learning.ledger.database import Ledger
from nextmove.serve.proxy.learning.ledger.recording import record_outcome
from nextmove.serve.proxy.learning.status import words
from nextmove.serve.proxy.learning.status.report import report

# An outcome may overtake its episode, which is recorded after the reply has gone out.
PATIENCE_SECONDS = (0.1, 0.4, 1.5)
_LARGEST_OUTCOME = 4096
_PRIVATE = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
}


def routes(ledger: Ledger) -> list[Route]:
    loader = PackageLoader(__name__.rpartition(".")[0], "")
    template = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("page.html")

    def page(_: Request) -> Response:
        return HTMLResponse(printable(template.render(report=report(ledger), words=words)), headers=_PRIVATE)

    def status(_: Request) -> Response:
        return Response(json.dumps(report(ledger)), headers=_PRIVATE, media_type="application/json")

    async def outcome(request: Request) -> Response:
        if (posted := await _outcome_in(request)) is None:
            return _refusal(400, 'Send application/json such as {"episode": "NAME", "success": true}.')
        for pause in (0, *PATIENCE_SECONDS):
            await asyncio.sleep(pause)
            try:
                if await run_in_threadpool(record_outcome, ledger, *posted):
                    return JSONResponse({"episode": posted[0], "success": posted[1]})
            except sqlite3.OperationalError as error:
                return _refusal(503, f"The outcome cannot be stored: {error}.")
        return _refusal(404, f"No recorded episode has that name. Name each with the header {EPISODE_HEADER}.")

    return [
        Route("/nextmove", lambda _: RedirectResponse("nextmove/")),
        Route("/nextmove/", page),
        Route("/nextmove/status", status),
        Route("/nextmove/outcomes", outcome, methods=["POST"]),
    ]


async def _outcome_in(request: Request) -> tuple[str, bool] | None:
    """A page on another site cannot send this content type unasked."""
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        return None
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LARGEST_OUTCOME:
            return None
    try:
        posted: Any = json.loads(body)
        name, success = posted["episode"], posted["success"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    is_name = isinstance(name, str | int) and not isinstance(name, bool) and str(name).isprintable()
    return (str(name).strip()[:LONGEST_NAME], bool(success)) if is_name and success in (True, False) else None


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": {"message": message}}, status)
