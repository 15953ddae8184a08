"""Agents at an LLM's pace, and the mock LLM that they talk to. Both are on one loop, and so read one clock."""

import asyncio
import json
import random
import secrets
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

import aiohttp
from aiohttp import web

from nextmove.conversation.apis import CHAT, sse
from nextmove.conversation.apis.api import Json
from nextmove.conversation.states import chat_state
from nextmove.conversation.tools import openai_tool
from nextmove.data.episodes import Episode
from nextmove.errors import NextmoveError
from nextmove.serve.proxy.headers import ANSWERED_BY

CHUNKS, CHUNK_SECONDS, PAUSE_SECONDS = 20, 0.025, 1.5  # so a turn takes two seconds in all
KEY = f"sk-{secrets.token_hex(32)}"  # that the agents send. LiteLLM does not start without a strong one
_HASTY = "hasty"  # the `user` whose replies do not wait


@dataclass
class Timings:
    """In seconds."""

    first: list[float] = field(default_factory=list)  # from sending a forwarded request to its first chunk
    later: list[float] = field(default_factory=list)  # from the LLM's writing a later chunk to its arrival
    inserted: list[float] = field(default_factory=list)


@asynccontextmanager
async def mock_llm() -> AsyncIterator[str]:
    """Gives its base URL. Each chunk's text is the time at which it was written."""

    def chunk(delta: Json, reason: str | None = None) -> Json:
        about = {"id": "chatcmpl-mock", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
        return about | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    async def answer(request: web.Request) -> web.StreamResponse:
        is_paced = (await request.json()).get("user") != _HASTY
        await (response := web.StreamResponse(headers={"content-type": "text/event-stream"})).prepare(request)
        for _ in range(CHUNKS):
            await response.write(sse.frame(chunk({"content": f"{time.perf_counter()} "}), named=False))
            if is_paced:
                await asyncio.sleep(CHUNK_SECONDS)
        await response.write(CHAT.framed([chunk({}, "stop")]))
        return response

    app = web.Application(client_max_size=32 << 20)
    app.router.add_post("/v1/chat/completions", answer)
    await (runner := web.AppRunner(app)).setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


class Agents:
    """Each replays one episode after another, a request for each decision."""

    def __init__(self, episodes: Sequence[Episode], base_url: str, headers: dict[str, str] | None = None) -> None:
        self._url = f"{base_url}/chat/completions"
        self._headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"} | (headers or {})
        self._episodes = ((lap, episode) for lap in count() for episode in episodes)

    async def paced(self, agents: int, seconds: float) -> Timings:
        timings, end, pauses = Timings(), time.monotonic() + seconds, random.Random(0)

        async def agent(session: aiohttp.ClientSession) -> None:
            for body in self._bodies("paced"):
                await asyncio.sleep(pauses.uniform(0, 2 * min(PAUSE_SECONDS, seconds / 4)))
                if time.monotonic() > end:
                    return
                await self._ask(session, body, timings)

        async with self._session() as session:
            await asyncio.gather(*(agent(session) for _ in range(agents)))
        return timings

    async def hasty(self, agents: int, requests: int) -> None:
        left = iter(range(requests))

        async def agent(session: aiohttp.ClientSession) -> None:
            for _, body in zip(left, self._bodies(_HASTY), strict=False):
                await self._ask(session, body, Timings())

        async with self._session() as session:
            await asyncio.gather(*(agent(session) for _ in range(agents)))

    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(headers=self._headers, connector=aiohttp.TCPConnector(limit=0))

    def _bodies(self, user: str) -> Iterator[bytes]:
        while True:
            lap, episode = next(self._episodes)
            # Trailing spaces make an episode new to a cache each time round, and leave its JSON readable.
            events = [each._replace(text=each.text + " " * lap * (each.kind != "system")) for each in episode.events]
            request = {"model": "gpt-4o", "stream": True, "user": user, "tools": [*map(openai_tool, episode.tools)]}
            for decision in episode.decisions():
                yield json.dumps(request | chat_state(events[: decision.position])).encode()

    async def _ask(self, session: aiohttp.ClientSession, body: bytes, timings: Timings) -> None:
        sent, stamps = time.perf_counter(), list[tuple[float, float]]()
        async with session.post(self._url, data=body) as response:
            if response.status != 200:
                raise NextmoveError(f"{self._url} answered {response.status}: {(await response.text())[:200]}")
            async for line in response.content:
                now = time.perf_counter()
                choices = (choice for event in sse.read_events(line) for choice in event.get("choices", ()))
                stamps += [(float(text), now) for choice in choices if (text := choice["delta"].get("content"))]
        if response.headers.get(ANSWERED_BY) == "nextmove":
            timings.inserted.append(time.perf_counter() - sent)
        else:
            timings.first.append(stamps[0][1] - sent)
            timings.later += [arrived - written for written, arrived in stamps[1:]]
