"""What the server and the proxy share: the socket, the key, and uvicorn's settings."""

import os
import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from nextmove.errors import NextmoveError
from nextmove.serve.connection import IDLE_SECONDS, Connection

BACKLOG = 2048


def check_key(key: str | None) -> None:
    if key is not None and not (key and key.isascii() and key.isprintable() and key == key.strip()):
        raise NextmoveError("The API key is empty, or cannot be sent in a header. Use printable ASCII, unpadded.")


def bound(host: str, port: int) -> socket.socket:
    """Bound but not listening: a busy port fails at once, and callers are refused until the model is warm."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise NextmoveError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Stop what uses it, or change --port or --host."
        ) from None
    return listener


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def server_config(app: ASGIApp, drain_seconds: int, **options: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        log_level="warning",
        access_log=False,
        backlog=BACKLOG,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_lame_duck=1,  # lets requests that are already on their way arrive
        timeout_graceful_shutdown=drain_seconds,
        **options,
    )
