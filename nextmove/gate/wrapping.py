"""`wrap`: an `openai` or `anthropic` client in which the gate answers some requests, as the proxy does."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from nextmove.conversation.apis.stored import StoredResponses
from nextmove.errors import NextmoveError
from nextmove.gate.gate import Gate
from nextmove.gate.interception import Interception, intercepted

Client = TypeVar("Client")


def wrap(client: Client, gate: Gate, *, allow_writes: bool = False) -> Client:
    """A copy of the client, sync or async, that gives the gate's `Call` as the LLM's own tool call.

    Any other request goes on as it is. With `allow_writes`, a gate that has a threshold for writes may make them.
    """
    if not isinstance(gate, Gate):
        raise NextmoveError(f"The gate is a {type(gate).__name__}. Give a `nextmove.Gate`.")
    sdk: Any = client
    # The SDKs take an HTTP client but do not give theirs back, and it holds the user's proxy and TLS settings.
    inner = getattr(sdk, "_client", None)
    bases = (kind for kind in type(inner).__mro__ if kind.__module__.partition(".")[0] in ("httpx", "httpx2"))
    if (base := next(bases, None)) is None or not hasattr(sdk, "with_options"):
        raise NextmoveError(
            f"The client is a {type(client).__name__}. Give one of the `openai` or `anthropic` package."
        )
    http = sys.modules[base.__module__.partition(".")[0]]
    mixin = _AsyncSender if issubclass(base, http.AsyncClient) else _SyncSender
    sender = type("GatedClient", (mixin, base), {})(http, inner, gate, allow_writes)
    wrapped: Client = sdk.with_options(http_client=sender)
    return wrapped


class _Sender:
    """Stands in for an HTTP client of either `httpx` or `httpx2`, and sends through the real one."""

    def __init__(self, http: Any, inner: Any, gate: Gate, allow_writes: bool) -> None:
        super().__init__(transport=http.BaseTransport(), timeout=inner.timeout)  # type: ignore[call-arg]
        self._http, self._inner, self._gate, self._allow_writes = http, inner, gate, allow_writes
        self.build_request, self._stored = inner.build_request, StoredResponses()

    @property
    def is_closed(self) -> bool:
        return bool(self._inner.is_closed)

    def _intercept(self, request: Any) -> Interception | None:
        if request.method != "POST" or not request.headers.get("content-type", "").startswith("application/json"):
            return None
        url = str(request.url.copy_with(query=None))
        return intercepted(self._gate, url, request.content, self._allow_writes, self._stored)

    def _answer(self, request: Any, kind: str, content: bytes) -> Any:
        headers = {"content-type": kind, "x-nextmove-answered-by": "nextmove"}
        return self._http.Response(200, headers=headers, content=content, request=request)

    def _repaired(self, request: Any, step: Interception) -> Any:
        if step.rewritten is None:
            return request
        headers = [(name, value) for name, value in request.headers.multi_items() if name != "content-length"]
        return self._http.Request(
            "POST", request.url, headers=headers, content=step.rewritten, extensions=request.extensions
        )


class _SyncSender(_Sender):
    def send(self, request: Any, **options: Any) -> Any:
        if (step := self._intercept(request)) is None:
            return self._inner.send(request, **options)
        if step.answer:
            return self._answer(request, *step.answer)
        response = self._inner.send(self._repaired(request, step), **options)
        if step.is_watched and response.is_success:
            if response.is_stream_consumed:
                step.received(response.content)
            else:
                response.iter_bytes = _shown_to(step, response.iter_bytes)
        return response

    def close(self) -> None:
        self._inner.close()


class _AsyncSender(_Sender):
    async def send(self, request: Any, **options: Any) -> Any:
        if (step := await asyncio.to_thread(self._intercept, request)) is None:
            return await self._inner.send(request, **options)
        if step.answer:
            return self._answer(request, *step.answer)
        response = await self._inner.send(self._repaired(request, step), **options)
        if step.is_watched and response.is_success:
            if response.is_stream_consumed:
                step.received(response.content)
            else:
                response.aiter_bytes = _shown_to_async(step, response.aiter_bytes)
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()


def _shown_to(step: Interception, chunks: Callable[..., Iterator[bytes]]) -> Callable[..., Iterator[bytes]]:
    def relay(*arguments: Any, **options: Any) -> Iterator[bytes]:
        for chunk in chunks(*arguments, **options):
            step.received(chunk)
            yield chunk

    return relay


def _shown_to_async(step: Interception, chunks: Callable[..., AsyncIterator[bytes]]) -> Callable[..., Any]:
    async def relay(*arguments: Any, **options: Any) -> AsyncIterator[bytes]:
        async for chunk in chunks(*arguments, **options):
            step.received(chunk)
            yield chunk

    return relay
