"""Upstream's response on its way to the client, and what it said."""

from contextlib import suppress

import aiohttp

from nextmove.conversation.apis import sse
from nextmove.conversation.apis.api import MISSHAPEN, Api, Turn
from nextmove.conversation.json_values import parse_json
from nextmove.serve.proxy.caller import Caller
from nextmove.serve.proxy.headers import marks, passed_on
from nextmove.serve.proxy.upstream import Outgoing, Upstream

LEFT, BAD_GATEWAY = 499, 502  # the first is nginx's status for a client that hung up
_DECODED = ("gzip", "deflate", "br", "zstd")  # by the client, if upstream compresses though it was asked not to
_LAST_CHUNKS = 8  # of a reply over the limit, which are enough to see how it ended


class Relay:
    """For one request. It keeps a reply to one of the three APIs, up to a limit, to be read once it has been sent."""

    def __init__(self, caller: Caller, api: Api | None, limit: int) -> None:
        self._caller, self._api, self._limit = caller, api, limit
        self._kept: list[bytes] = []
        self._is_stream = False
        self._upstream_status = self.size = 0
        self.status = LEFT

    async def forward(self, upstream: Upstream, request: Outgoing, reason: str, wants_stream: bool) -> None:
        try:
            response = await upstream.send(request)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:  # whose text may quote the URL, with a key
            self.status = BAD_GATEWAY
            await self._caller.refuse(BAD_GATEWAY, f"upstream gave no answer ({type(error).__name__})")
            return
        async with response:  # leaving it early, as a hang-up does, closes the connection to upstream
            kind, self._upstream_status = response.headers.get("content-type", ""), response.status
            is_events = "event-stream" in kind or (wants_stream and "json" not in kind)  # ChatGPT's backend sends none
            self._is_stream = is_events and response.status == 200 and self._api is not None
            is_decoded = response.headers.get("content-encoding", "").lower() in _DECODED
            dropped = [b"content-encoding"] * is_decoded + [b"content-length"] * (is_decoded or self._is_stream)
            reason = (upstream.hint(request, response.status) if self._api else "") or reason
            await self._caller.start(response.status, passed_on(response.raw_headers, *dropped) + marks(True, reason))
            last = await (self._events(response) if self._is_stream else self._body(response))
        if last is not None:  # otherwise the server closes the connection, which tells the client of the break
            await self._caller.write(last, is_last=True)

    def said(self) -> tuple[int, Turn | None]:
        """The status and the turn. Codex hangs up as soon as it has the last event, which is no failure."""
        if self._api and self._upstream_status == 200 and self.size <= self._limit:
            with suppress(*MISSHAPEN):
                sent = b"".join(self._kept)
                if reply := self._api.assembled(sse.read_events(sent)) if self._is_stream else parse_json(sent):
                    return 200, self._api.turn(reply)
        return self.status, None

    async def _body(self, response: aiohttp.ClientResponse) -> bytes | None:
        try:
            async for chunk in response.content.iter_any():
                self._keep(chunk)
                await self._caller.write(chunk)
        except aiohttp.ClientError:
            self.status = BAD_GATEWAY
            return None
        self.status = response.status
        return b""

    async def _events(self, response: aiohttp.ClientResponse) -> bytes:
        """Half an event waits for its rest. No client could use it, and it would spoil an error event after it."""
        assert self._api
        half = b""
        with suppress(aiohttp.ClientError):
            async for chunk in response.content.iter_any():
                half += chunk
                if end := sse.whole_events(half) or len(half) * (len(half) > self._limit):
                    whole, half = half[:end], half[end:]
                    self._keep(whole)
                    await self._caller.write(whole)
        self._keep(half)
        if self._ended(self._api):
            self.status = 200
            return half
        self.status = BAD_GATEWAY
        return self._api.broken("nextmove: upstream's stream broke off before its end")

    def _ended(self, api: Api) -> bool:
        with suppress(*MISSHAPEN):
            return any(api.ends(event) for chunk in reversed(self._kept) for event in sse.read_events(chunk))
        return True  # a stream of another form is not ours to judge

    def _keep(self, chunk: bytes) -> None:
        if self._api:
            self._kept.append(chunk)
            self.size += len(chunk)
            if self.size > self._limit:
                del self._kept[:-_LAST_CHUNKS]
