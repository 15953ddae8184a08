"""A stand-in for an LLM provider: it says what it is told to, and bills as one with a prompt cache does."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile

from nextmove.conversation import openai_chat
from nextmove.conversation.apis import CHAT
from nextmove.conversation.apis.api import Json
from nextmove.cost import Usage
from nextmove.gate.bill import tokens_of, tokens_of_tools, tokens_written


class LoggedLLM:
    """For one conversation at a time. The tools and the system prompt stay cached from one to the next."""

    def __init__(self) -> None:
        self.next_message: Json = {}
        self._cached: tuple[list[Json], int] = [], 0  # the latest prompt, and its tokens

    def answer(self, body: Json) -> Json:
        messages, (cached, read) = body["messages"], self._cached
        if not cached or messages[: len(cached)] != cached:
            cached = [*takewhile(lambda message: message["role"] == "system", messages)]
            read = tokens_of_tools(CHAT.tools(body)) + tokens_of(*openai_chat.events(cached))
        fresh = tokens_of(*openai_chat.events(messages[len(cached) :]))
        output = sum(map(tokens_written, openai_chat.events([self.next_message])))
        self._cached = [*messages], read + fresh
        return CHAT.written(body, self.next_message, Usage(plain=fresh, read=read, output=output))

    def forget(self) -> None:
        self._cached = [], 0


@contextmanager
def served(llm: LoggedLLM) -> Iterator[str]:
    """Gives its base URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            reply = json.dumps(llm.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_: object) -> None: ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
