"""One request through the proxy: read it, ask the gate, and answer it or send it on."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from urllib.parse import unquote

from starlette.types import Receive, Scope, Send

from nextmove.conversation.apis import APIS, RESPONSES
from nextmove.conversation.apis.api import MALFORMED, MISSHAPEN, Api
from nextmove.conversation.apis.stored import StoredResponses
from nextmove.serve.proxy import headers, metrics
from nextmove.serve.proxy.caller import Caller
from nextmove.serve.proxy.lanes import Lanes
from nextmove.serve.proxy.memory import CacheClock
from nextmove.serve.proxy.reading import Read, read_request
from nextmove.serve.proxy.relay import Relay
from nextmove.serve.proxy.seam import TURNED_OFF, Asked, Outcome, Steward, Verdict
from nextmove.serve.proxy.settings import ProxySettings
from nextmove.serve.proxy.upstream import Outgoing, Upstream, route_of

_APIS = {api.path: api for api in APIS}
_WITH_HISTORY = _APIS | {"/responses/compact": RESPONSES, "/responses/input_tokens": RESPONSES}  # so they need repairs
_SMALL_BYTES = 256 << 10
_HELD_BODIES = 8  # of the largest size. While more is held, a large body is forwarded unread.
_OTHER_ROUTE = "the route is always forwarded"


class Wire:
    def __init__(self, settings: ProxySettings, steward: Steward) -> None:
        self._settings, self._upstream = settings, Upstream(settings.upstream)
        self._lanes, self._clock, self._stored = Lanes(steward, settings.timeout), CacheClock(), StoredResponses()
        self._large = ThreadPoolExecutor(1)  # off the event loop, and one at a time for the memory's sake
        self._held = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._upstream.connected():
            yield
        await self._lanes.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = Caller(scope, receive, send)
        answering, leaving = asyncio.create_task(self._answer(caller)), asyncio.create_task(caller.left())
        leaving.add_done_callback(lambda _: answering.cancel())
        try:
            with metrics.OPEN.track_inprogress(), suppress(asyncio.CancelledError):
                await answering
        finally:
            leaving.cancel()

    async def _answer(self, caller: Caller) -> None:
        if "sec-websocket-key" in caller.headers:  # at this status Codex falls back at once, and at others it retries
            return await caller.refuse(426, "WebSockets are not proxied. Use HTTP.")
        if not caller.path.startswith("/") or ".." in unquote(caller.path).split("/"):
            return await caller.refuse(400, "the path leads outside the base URL")
        route = route_of(caller.path) if caller.method == "POST" else ""
        room = min(self._settings.max_body, _HELD_BODIES * self._settings.max_body - self._held)
        limit = max(room if route in _WITH_HISTORY else 0, _SMALL_BYTES)
        with self._holding(min(limit, int(caller.headers.get("content-length", limit)))):
            body = await caller.read(limit)
        with self._holding(len(body) if isinstance(body, bytes) else _SMALL_BYTES):
            outgoing = Outgoing(caller.method, caller.path, caller.query, caller.raw_headers, body)
            return await self._exchange(caller, route, outgoing)

    @contextmanager
    def _holding(self, size: int) -> Iterator[None]:
        self._held += size
        try:
            yield
        finally:
            self._held -= size

    async def _exchange(self, caller: Caller, route: str, outgoing: Outgoing) -> None:
        api, who = _APIS.get(route), headers.caller_of(caller.headers)
        relay, read = Relay(caller, api, self._settings.max_body), None
        if route in _WITH_HISTORY and isinstance(outgoing.body, bytes):
            read = await self._read(_WITH_HISTORY[route], outgoing.body, caller, who)
        if read and read.rewritten:
            plain = [header for header in outgoing.headers if header[0] != b"content-encoding"]
            outgoing = outgoing._replace(body=read.rewritten, headers=plain)
        if api is None or read is None:
            unread = "the body cannot be read" if isinstance(outgoing.body, bytes) else "the body is over the limit"
            return await self._forward(relay, outgoing, api, unread if api else _OTHER_ROUTE, False)

        asked = Asked(read.request, headers.without_credentials(caller.headers), who, time.time())
        reason = self._reason_to_forward(asked)
        verdict = Verdict(reason) if reason else await self._lanes.decide(asked)
        if verdict.call:
            with suppress(*MISSHAPEN):  # raised by a setting of the wrong type, before anything is sent
                return await self._insert(caller, asked, verdict, read.size)
            verdict = Verdict(MALFORMED, note=verdict.note)
        with suppress(*MISSHAPEN):
            self._clock.renew(asked)
        began = time.monotonic()
        try:
            await self._forward(relay, outgoing, api, verdict.reason, bool(read.request.body.get("stream")))
        finally:
            seconds = time.monotonic() - began
            self._lanes.report(asked, verdict, lambda: Outcome(False, *relay.said(), seconds), read.size + relay.size)

    async def _read(self, api: Api, raw: bytes, caller: Caller, who: str) -> Read | None:
        encoding = caller.headers.get("content-encoding", "").strip().lower()
        read = partial(read_request, api, raw, encoding, who, self._settings, self._stored)
        return await asyncio.wrap_future(self._large.submit(read)) if encoding or len(raw) > _SMALL_BYTES else read()

    def _reason_to_forward(self, asked: Asked) -> str:
        """Whatever the gate would say."""
        if asked.headers.get(headers.SWITCH, "").strip().lower() == "off":
            return TURNED_OFF
        if self._settings.mode != "on":
            return f"the mode is {self._settings.mode}"
        with suppress(*MISSHAPEN):
            if not asked.request.obstacle and self._clock.is_about_to_expire(asked):
                return "the provider's cache is about to expire"
        return asked.request.obstacle

    async def _insert(self, caller: Caller, asked: Asked, verdict: Verdict, size: int) -> None:
        assert verdict.call
        api, body, reply = asked.request.api, asked.request.body, asked.request.reply(verdict.call)
        kind, content = api.content(body, reply)
        if api is RESPONSES:
            self._stored.keep(asked.caller, body, reply)
        metrics.REQUESTS.labels(api.name, "nextmove", 200).inc()
        self._lanes.report(asked, verdict, lambda: Outcome(True, 200, api.turn(reply)._replace(usage=None), 0.0), size)
        await caller.answer(200, kind, content, verdict.reason)

    async def _forward(self, relay: Relay, outgoing: Outgoing, api: Api | None, reason: str, streams: bool) -> None:
        try:
            await relay.forward(self._upstream, outgoing, reason, streams)
        finally:
            metrics.REQUESTS.labels(api.name if api else "other", "upstream", relay.status).inc()
