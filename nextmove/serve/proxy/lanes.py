"""The steward's work, kept off the event loop and bounded, so that nothing it does can hold a request up for long."""

import asyncio
import logging
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from nextmove.serve.proxy import metrics
from nextmove.serve.proxy.seam import Asked, Outcome, Steward, Verdict

logger = logging.getLogger("nextmove")

Value = TypeVar("Value")
LATE, FAILED = "the gate was too slow", "the gate failed"
_MOST_WAITING_BYTES = 64 << 20
_LEAST_BYTES = 16 << 10  # that a waiting exchange is counted as
_CLOSE_SECONDS = 30
_LATEST_JOBS = 16


class _Lane:
    """One thread. Unlike an executor's, it cannot keep the process from ending if it hangs."""

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._busy_since: float | None = None
        self._usual_seconds = 0.0  # of the latest jobs
        self._logged: set[type] = set()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    @property
    def busy_for(self) -> float:
        return 0 if (since := self._busy_since) is None else time.monotonic() - since

    @property
    def backlog(self) -> float:
        """About how long the jobs that wait will take."""
        return self._jobs.qsize() * self._usual_seconds

    def submit(self, job: Callable[[], Value]) -> "asyncio.Future[Value | None]":
        """The result is None if the job raises."""
        self._jobs.put((future := Future[Value | None](), job))
        return asyncio.wrap_future(future)

    def _work(self) -> None:
        while True:
            self._run(*self._jobs.get())

    def _run(self, future: Future[Any], job: Callable[[], Any]) -> None:
        if future.set_running_or_notify_cancel():
            self._busy_since, result = time.monotonic(), None
            try:
                result = job()
            except Exception as error:
                self._log(error)
            self._usual_seconds += (self.busy_for - self._usual_seconds) / _LATEST_JOBS
            self._busy_since = None
            future.set_result(result)

    def _log(self, error: Exception) -> None:
        """Its type and place, once. Its message might quote a request."""
        metrics.FAULTS.labels("raised").inc()
        if type(error) not in self._logged:
            self._logged.add(type(error))
            place = "".join(traceback.format_tb(error.__traceback__))
            logger.error("%s in the gate. Requests are still forwarded.\n%s", type(error).__name__, place)


class Lanes:
    def __init__(self, steward: Steward, timeout: float) -> None:
        self._steward, self._timeout = steward, timeout
        self._deciding, self._reporting = _Lane("deciding"), _Lane("reporting")
        self._waiting_bytes = 0

    async def decide(self, asked: Asked) -> Verdict:
        try:
            # If it hangs, waiting only adds to every request. In a longer queue, every decision would come too late.
            if self._deciding.busy_for > self._timeout or self._deciding.backlog > self._timeout / 2:
                raise TimeoutError
            with metrics.DECIDING.time():
                verdict = await asyncio.wait_for(self._deciding.submit(lambda: self._checked(asked)), self._timeout)
        except TimeoutError:
            metrics.FAULTS.labels("late").inc()
            return Verdict(LATE)
        return verdict or Verdict(FAILED)

    def report(self, asked: Asked, verdict: Verdict, outcome: Callable[[], Outcome], size: int) -> None:
        """Dropped if too many wait, as when a disk hangs."""
        if self._waiting_bytes > _MOST_WAITING_BYTES:
            metrics.FAULTS.labels("unreported").inc()
            return
        size = max(size, _LEAST_BYTES)
        self._waiting_bytes += size

        def release(_: object) -> None:
            self._waiting_bytes -= size

        self._reporting.submit(lambda: self._steward.finished(asked, verdict, outcome())).add_done_callback(release)

    async def close(self) -> None:
        await asyncio.wait([self._reporting.submit(self._steward.close)], timeout=_CLOSE_SECONDS)

    def _checked(self, asked: Asked) -> Verdict:
        verdict = self._steward.decide(asked)
        refusal = verdict.call and asked.request.refusal(verdict.call)
        return Verdict(refusal, note=verdict.note) if refusal else verdict
