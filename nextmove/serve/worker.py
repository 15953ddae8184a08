"""The one thread that runs the encoder. It batches what all requests are waiting for, and takes turns between them."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field

from nextmove.model.arrays import Floats
from nextmove.model.encoder.runtimes import Runtime
from nextmove.serve.refusals import CallerLeft

caller_left: ContextVar[threading.Event | None] = ContextVar("caller_left", default=None)


@dataclass(eq=False)
class _Job:
    runtime: Runtime
    waiting: deque[Sequence[int]]
    left: threading.Event | None
    vectors: list[Floats] = field(default_factory=list)
    result: Future[list[Floats]] = field(default_factory=Future)


class Worker:
    def __init__(self, token_budget: int) -> None:
        self._budget = token_budget
        self._jobs: deque[_Job] = deque()
        self._arrived = threading.Condition()
        threading.Thread(target=self._work, name="encoder", daemon=True).start()

    def shared(self, runtime: Runtime) -> Runtime:
        """The runtime as any number of threads may call it."""

        def encode(texts: Sequence[Sequence[int]]) -> list[Floats]:
            job = _Job(runtime, deque(texts), caller_left.get())
            with self._arrived:
                self._jobs.append(job)
                self._arrived.notify()
            return job.result.result()

        return encode

    def _work(self) -> None:
        while True:
            self._run(self._next_batch())

    def _next_batch(self) -> list[tuple[_Job, Sequence[int]]]:
        """One text from each job in turn, so that a job of thousands delays a job of one by a single batch."""
        batch: list[tuple[_Job, Sequence[int]]] = []
        tokens = 0
        with self._arrived:
            self._arrived.wait_for(lambda: self._jobs)
            runtime = self._jobs[0].runtime  # during a reload there are two
            while self._jobs and self._jobs[0].runtime is runtime:
                job = self._jobs[0]
                if job.left and job.left.is_set():
                    self._fail({job}, CallerLeft())
                    continue
                if (tokens := tokens + len(job.waiting[0])) > self._budget and batch:
                    break
                batch.append((self._jobs.popleft(), job.waiting.popleft()))
                if job.waiting:
                    self._jobs.append(job)
        return [(job, text) for job, text in batch if not job.result.done()]

    def _run(self, batch: list[tuple[_Job, Sequence[int]]]) -> None:
        jobs = {job for job, _ in batch}
        try:
            results = batch[0][0].runtime([text for _, text in batch]) if batch else []
        except Exception as error:  # such as a GPU out of memory: these requests fail, and the worker goes on
            self._fail(jobs, error)
            return
        for (job, _), vectors in zip(batch, results, strict=True):
            job.vectors.append(vectors)
        for job in jobs:
            if not job.waiting:
                job.result.set_result(job.vectors)

    def _fail(self, jobs: set[_Job], error: Exception) -> None:
        with self._arrived:
            self._jobs = deque(job for job in self._jobs if job not in jobs)
        for job in jobs:
            job.result.set_exception(error)
