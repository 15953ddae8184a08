"""Start the server: check its settings, take the port, and run one process or several."""

import ipaddress
import logging
import os
import platform
import threading
from dataclasses import replace

from nextmove.errors import NextmoveError
from nextmove.model.entailment.cross_encoder import prepare_entailment
from nextmove.model.shipped import default_folder
from nextmove.serve import process
from nextmove.serve.listening import bound, check_key, url_of

logger = logging.getLogger("nextmove")


def serve(settings: process.ServerSettings, host: str, port: int, workers: int, allow_unauthenticated: bool) -> None:
    check_key(key := settings.key)
    if workers > 1 and platform.system() == "Windows":
        raise NextmoveError("--workers does not work on Windows, where a worker cannot be drained. Use one, or WSL.")
    with bound(host, port) as listener:
        address = listener.getsockname()[0]
        if not (key or allow_unauthenticated or ipaddress.ip_address(address).is_loopback):
            raise NextmoveError(
                f"Other machines could reach {address}, and there is no API key. Set NEXTMOVE_API_KEY or --api-key, "
                "or pass --allow-unauthenticated."
            )

        def ready(model: str) -> None:
            logger.info("Serving %s at %s", model, url_of(listener))

        # A base model is asked general questions from the first. A trained one may never be, so it does not wait.
        (preparing := threading.Thread(target=prepare_entailment, daemon=True)).start()
        if settings.folder is None:
            default_folder()
            preparing.join()
        if workers == 1:
            process.run(listener, settings, ready)
        else:
            from nextmove.serve.supervisor import supervise

            threads = max(1, (os.cpu_count() or 1) // workers)
            shared = replace(settings, folder=settings.folder or default_folder(), threads=threads)
            supervise(listener, shared, workers, ready)
