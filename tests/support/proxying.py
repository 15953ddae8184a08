"""The proxy in this process, with a steward that does as a test says."""

import threading
from contextlib import contextmanager
from queue import SimpleQueue

import httpx
import uvicorn

from nextmove.gate.results import Call
from nextmove.serve.listening import bound, url_of
from nextmove.serve.proxy.run import proxy_config
from nextmove.serve.proxy.seam import Verdict
from nextmove.serve.proxy.settings import ProxySettings
from tests.support.api_requests import ARGUMENTS

KEY = "sk-not-a-real-key"
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


def forwards(asked):
    return Verdict("unsure")


def inserts(asked):
    return Verdict("sure", Call(tool="get_order", arguments=ARGUMENTS, reason=""))


class Proxied(httpx.Client):
    """The steward, and a client of its proxy."""

    routes = ()

    def __init__(self, url):
        super().__init__(base_url=url, headers={"authorization": f"Bearer {KEY}"}, timeout=60)
        self.decide, self.reports = forwards, SimpleQueue()

    def ask(self, api, body, **options):
        return self.post(PATHS[api], json=body, **options)

    def finished(self, asked, verdict, outcome):
        self.reports.put((asked, verdict, outcome))

    def outcome(self):
        return self.reports.get(timeout=60)[2]


@contextmanager
def proxied(upstream_url, **settings):
    with bound("127.0.0.1", 0) as listener:
        listener.listen()
        client = Proxied(url_of(listener))
        config = proxy_config(ProxySettings(upstream_url, **{"timeout": 60} | settings), client)
        config.timeout_lame_duck = 0
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()
