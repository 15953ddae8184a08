"""One serving process: load the model, and only then listen."""

import gc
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
from nextmove.serve.jev.overseeing import Oversight
from nextmove.serve.listening import BACKLOG, server_config
from nextmove.serve.service import Service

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
    gc.set_threshold(20_000)  # or it would go through the new sets of every step, which hold no cycles
    with one_blas_thread():  # for good, so that threads do not undo each other's limit
        service = Service(settings.folder, settings.device, settings.threads, settings.capacity, settings.oversight)
        threading.Thread(target=_reload_on, args=(hangups, service), daemon=True).start()
        config = server_config(create_app(service, settings.key), _DRAIN_SECONDS, lifespan="off")
        listener.listen(BACKLOG)
        ready(service.engine.name)
        uvicorn.Server(config).run([listener])


def _reload_on(hangups: SimpleQueue[None], service: Service) -> None:
    while True:
        hangups.get()
        service.reload()
