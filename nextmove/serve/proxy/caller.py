"""The client's side of one request."""

import asyncio
from collections.abc import AsyncIterator

from starlette.types import Receive, Scope, Send

from nextmove.conversation.apis.api import encoded
from nextmove.serve.proxy.headers import Headers, marks

_SILENCE_SECONDS = 60


class Caller:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["raw_path"].decode("latin-1")
        self.query: str = scope["query_string"].decode("latin-1")
        self.raw_headers: Headers = scope["headers"]
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.raw_headers}
        self._receive, self._send = receive, send
        self._has_more, self._has_left, self._received = True, False, asyncio.Event()

    async def read(self, limit: int) -> bytes | AsyncIterator[bytes]:
        """The body. One over the limit is given as it arrives, so that no more of it is held."""
        chunks, size = [], 0
        is_over = int(self.headers.get("content-length", 0)) > limit
        while self._has_more and not is_over:
            chunks.append(await self._chunk())
            is_over = (size := size + len(chunks[-1])) > limit
        return self._stream(chunks) if is_over else b"".join(chunks)

    async def left(self) -> None:
        """Returns once the client has hung up, or has stopped sending halfway."""
        await self._received.wait()
        if not self._has_left:
            await self._receive()

    async def start(self, status: int, headers: Headers) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, chunk: bytes, is_last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": chunk, "more_body": not is_last})

    async def answer(self, status: int, kind: str, body: bytes, reason: str) -> None:
        """In upstream's place."""
        about = [(b"content-type", kind.encode()), (b"content-length", b"%d" % len(body))]
        await self.start(status, about + marks(False, reason))
        await self.write(body, is_last=True)

    async def refuse(self, status: int, message: str) -> None:
        """In a form that both OpenAI's and Anthropic's clients read."""
        error = {"type": "api_error" if status >= 500 else "invalid_request_error", "message": f"nextmove: {message}"}
        await self.answer(status, "application/json", encoded({"type": "error", "error": error}), message)

    async def _stream(self, held: list[bytes]) -> AsyncIterator[bytes]:
        while held or self._has_more:
            yield held.pop(0) if held else await self._chunk()

    async def _chunk(self) -> bytes:
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                message = await self._receive()
        except TimeoutError:
            message = {"type": "http.disconnect"}
        self._has_more, self._has_left = message.get("more_body", False), message["type"] == "http.disconnect"
        if not self._has_more:
            self._received.set()
        if self._has_left:
            await asyncio.Future()  # half a body must not go on as a whole one. Whoever awaits `left` cancels this.
        return bytes(message["body"])
