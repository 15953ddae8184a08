"""Start the server: check its settings, take the port, and run one process or several."""

import ipaddress
import logging
import os
import socket
from dataclasses import replace

from nextmove.errors import NextmoveError
from nextmove.model.shipped import default_folder
from nextmove.serve import process

logger = logging.getLogger("nextmove")


def serve(settings: process.ServerSettings, host: str, port: int, workers: int, allow_unauthenticated: bool) -> None:
    key = settings.key
    if key is not None and not (key and key.isascii() and key.isprintable() and key == key.strip()):
        raise NextmoveError("The API key is empty, or cannot be sent in a header. Use printable ASCII, unpadded.")
    with _bound(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not (key or allow_unauthenticated or ipaddress.ip_address(address).is_loopback):
            raise NextmoveError(
                f"Other machines could reach {address}, and there is no API key. Set NEXTMOVE_API_KEY or --api-key, "
                "or pass --allow-unauthenticated."
            )

        def ready(model: str) -> None:
            logger.info("Serving %s at http://%s:%d", model, f"[{address}]" if ":" in address else address, port)

        if workers == 1:
            process.run(listener, settings, ready)
        else:
            from nextmove.serve.supervisor import supervise

            threads = max(1, (os.cpu_count() or 1) // workers)
            shared = replace(settings, folder=settings.folder or default_folder(), threads=threads)
            supervise(listener, shared, workers, ready)


def _bound(host: str, port: int) -> socket.socket:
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
