"""A provider on loopback that speaks the three APIs, and refuses what real ones are known to refuse.

It shares no code with the product, so that a fault in reading or writing an API cannot cancel itself out.
The model's name picks a provider's rules: gemini, deepseek, kimi, mistral, or else one that takes no foreign field.
"""

import asyncio
import json
import threading
from contextlib import contextmanager
from typing import NamedTuple

from aiohttp import web

from tests.support.upstream_apis import Chat, Messages, Refused, Responses


class Received(NamedTuple):
    method: str
    target: str  # the path and query, as they were sent
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


class Upstream:
    """`agent` maps a history in chat form to the assistant's next message. `script` holds handlers that go first."""

    def __init__(self, agent):
        self.agent, self.url = agent, ""
        self.requests, self.refusals, self.script = [], [], []
        self._apis = {"/v1/chat/completions": Chat(), "/v1/responses": Responses(), "/v1/messages": Messages()}

    def reset(self):
        for kept in (self.requests, self.refusals, self.script):
            kept.clear()

    async def handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.requests.append(received := Received(request.method, request.raw_path, headers, await request.read()))
        if self.script:
            return await self.script.pop(0)(request)
        if request.method != "POST" or (api := self._apis.get(request.path)) is None:
            return web.json_response({"error": {"message": "Unknown route."}}, status=404)
        try:
            if "authorization" not in headers and "x-api-key" not in headers:
                raise Refused("No API key.", 401)
            try:
                body = received.body
                history = api.history(body)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise Refused(f"Malformed request: {error!r}") from None
        except Refused as refused:
            self.refusals.append(refused.message)
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": refused.message}}
            return web.json_response(error, status=refused.status)
        reply = api.reply(body, self.agent(history))
        if not body.get("stream"):
            return web.json_response(reply, headers={"x-request-id": "req_mock"})
        response = await start_stream(request)
        for event in api.events(body, reply):
            await response.write(framed(event))
        return response


def answers(**response):
    """A handler for `script`."""

    async def handler(_):
        return web.Response(**response)

    return handler


async def start_stream(request):
    response = web.StreamResponse(headers={"content-type": "text/event-stream", "x-request-id": "req_mock"})
    await response.prepare(request)
    return response


def framed(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


def says(text):
    return {"role": "assistant", "content": text}


def calls(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "content": None, "tool_calls": [{"type": "function", "function": function}]}


@contextmanager
def mock_upstream(agent=lambda history: says("Done.")):
    upstream, loop = Upstream(agent), asyncio.new_event_loop()
    app = web.Application(client_max_size=1 << 30)
    app.router.add_route("*", "/{path:.*}", upstream.handle)
    runner = web.AppRunner(app, handler_cancellation=True, auto_decompress=False, shutdown_timeout=0.1)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def start():
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        upstream.url = f"http://127.0.0.1:{runner.addresses[0][1]}"

    asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield upstream
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
