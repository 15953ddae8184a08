"""A server in a child process and a plain client for it, for the demo and the benchmarks."""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from http.client import HTTPConnection
from typing import Any, NamedTuple

from nextmove.errors import NextmoveError


class Server(NamedTuple):
    process: subprocess.Popen[str]
    port: int
    log: list[str]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


def running_server(*arguments: object) -> AbstractContextManager[Server]:
    """Run `nextmove serve` with these arguments, on a free port unless they name one, until the block ends."""
    return _running("serve", arguments)


def running_proxy(*arguments: object) -> AbstractContextManager[Server]:
    return _running("proxy", arguments)


@contextmanager
def _running(name: str, arguments: Iterable[object]) -> Iterator[Server]:
    command = [sys.executable, "-m", "nextmove", name, "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        log: list[str] = []
        reader = threading.Thread(target=log.extend, args=[process.stderr])  # a full pipe would stall the server
        try:
            for line in process.stderr:
                log.append(line)
                if listening := re.match(r"Serving .*:(\d+)$", line):
                    break
            else:
                raise NextmoveError(f"The server did not start: {''.join(log).strip()}")
            reader.start()
            yield Server(process, int(listening[1]), log)
        finally:
            process.terminate()
            if reader.ident:
                reader.join()


def request_body(state: Any, questions: dict[str, Any]) -> bytes:
    return json.dumps({"model": "jev-latest", "state": state, "questions": questions}).encode()


def post(connection: HTTPConnection, body: bytes, headers: dict[str, str] | None = None) -> Any:
    connection.request("POST", "/v1/systemone", body, {"Content-Type": "application/json"} | (headers or {}))
    response = connection.getresponse()
    content = json.loads(response.read())
    if response.status != 200:
        raise NextmoveError(f"The server answered {response.status}: {content}")
    return content
