"""Several serving processes on one socket. Signals are passed on to them, and one that dies is replaced."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from tempfile import TemporaryDirectory

from prometheus_client import multiprocess

from nextmove.console import log_to_stderr
from nextmove.errors import NextmoveError
from nextmove.serve import process
from nextmove.serve.metrics import SHARED_FOLDER

logger = logging.getLogger("nextmove")

_LONGEST_PAUSE_SECONDS = 60


def supervise(
    listener: socket.socket, settings: process.ServerSettings, count: int, ready: Callable[[str], object]
) -> None:
    workers: list[BaseProcess] = []

    def start() -> Connection:
        """Gives the pipe on which the worker reports once it is warm."""
        receiver, sender = multiprocessing.Pipe(duplex=False)
        worker = multiprocessing.get_context("spawn").Process(target=_work, args=(listener, settings, sender))
        with _hangups_blocked():
            worker.start()
            workers.append(worker)
        sender.close()
        return receiver

    def remove(worker: BaseProcess) -> None:
        workers.remove(worker)
        worker.kill()
        worker.join()
        multiprocess.mark_process_dead(worker.pid, os.environ[SHARED_FOLDER])

    def keep_running() -> None:
        pause: float | None = None
        while workers:
            wait([worker.sentinel for worker in workers], pause)
            for dead in [worker for worker in workers if not worker.is_alive()]:
                remove(dead)
                logger.warning("A worker ended with status %s. Starting another.", dead.exitcode)
            try:
                while len(workers) < count:
                    _reported_name(start())
                pause = None
            except NextmoveError as error:  # the others still hold a good model
                remove(workers[-1])
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS) if pause else 1
                logger.error("A worker did not start, and the next try is in %d s: %s", pause, error)

    def pass_on_hangup() -> None:
        for worker in workers:
            with suppress(ProcessLookupError):
                os.kill(worker.pid or 0, signal.SIGHUP)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    process.on_hangup(pass_on_hangup)
    with TemporaryDirectory(prefix="nextmove-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        try:
            names = [*map(_reported_name, [start() for _ in range(count)])]
            ready(names[0])
            keep_running()
            raise NextmoveError("No worker is left. See the errors above.")
        finally:
            for number in (signal.SIGTERM, signal.SIGINT):  # the workers need the folder until they have drained
                signal.signal(number, signal.SIG_IGN)
            listener.close()
            for worker in workers:
                worker.terminate()
            while workers:
                workers.pop().join()


@contextmanager
def _hangups_blocked() -> Iterator[None]:
    """A new process inherits the block, and so cannot die of a SIGHUP before it has its handler."""
    if not hasattr(signal, "SIGHUP"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _reported_name(report: Connection) -> str:
    try:
        outcome = report.recv()
    except EOFError:
        raise NextmoveError("A worker ended while it was loading the model. Try fewer --workers.") from None
    if isinstance(outcome, NextmoveError):
        raise outcome
    return str(outcome)


def _work(listener: socket.socket, settings: process.ServerSettings, report: Connection) -> None:
    log_to_stderr()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        with suppress(KeyboardInterrupt):
            process.run(listener, settings, report.send)
    except NextmoveError as error:
        report.send(error)


def _end_with_parent() -> None:
    """A supervisor that is killed outright must not leave its workers holding the port."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
