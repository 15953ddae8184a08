"""One serving process: load the model, and only then listen."""

import signal
import socket
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue

import uvicorn

from nextmove.model.arrays import one_blas_thread
from nextmove.model.encoder.runtimes import Device
from nextmove.serve.app import create_app
from nextmove.serve.connection import IDLE_SECONDS, Connection
from nextmove.serve.jev.overseeing import Oversight
from nextmove.serve.service import Service

BACKLOG = 2048
_DRAIN_SECONDS = 60


@dataclass(frozen=True)
class ServerSettings:
    folder: Path | None
    device: Device
    capacity: int
    key: str | None = field(repr=False)
    oversight: Oversight | None = None
    threads: int | None = None


def on_hangup(action: Callable[[], object]) -> None:
    if hasattr(signal, "SIGHUP"):  # Windows has none
        signal.signal(signal.SIGHUP, lambda *_: action())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # a worker is started with it blocked


def run(listener: socket.socket, settings: ServerSettings, ready: Callable[[str], object]) -> None:
    """Serve until SIGTERM. `ready` is given the model's name once connections are accepted."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again when it has drained
    # A handler may interrupt code that holds an executor's lock, so it must take none. This queue is reentrant.
    hangups: SimpleQueue[None] = SimpleQueue()
    on_hangup(lambda: hangups.put(None))
    # The worker needs the interpreter between texts, and would otherwise wait 5 ms for it each time.
    sys.setswitchinterval(0.0005)
    with one_blas_thread():  # for good, so that threads do not undo each other's limit
        service = Service(settings.folder, settings.device, settings.threads, settings.capacity, settings.oversight)
        threading.Thread(target=_reload_on, args=(hangups, service), daemon=True).start()
        config = uvicorn.Config(
            create_app(service, settings.key),
            http=Connection,
            ws="none",
            lifespan="off",
            log_level="warning",
            access_log=False,
            backlog=BACKLOG,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_lame_duck=1,  # lets requests that are already on their way arrive
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        listener.listen(BACKLOG)
        ready(service.engine.name)
        uvicorn.Server(config).run([listener])


def _reload_on(hangups: SimpleQueue[None], service: Service) -> None:
    while True:
        hangups.get()
        service.reload()
