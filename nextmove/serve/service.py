"""The model behind a bounded queue."""

import asyncio
import ctypes
import gc
import logging
import platform
import threading
import time
import weakref
from bisect import bisect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nextmove.conversation.states import State, read_state
from nextmove.errors import first_line
from nextmove.gate.results import result_json
from nextmove.model.encoder.compiled import LENGTH_STEP
from nextmove.model.encoder.runtimes import Device, Runtime, open_runtime
from nextmove.model.engine import Engine, open_engine
from nextmove.model.entailment.cross_encoder import Entailment, open_verdicts
from nextmove.serve import metrics
from nextmove.serve.jev.gating import answer_and_gate
from nextmove.serve.jev.overseeing import Overseer, Oversight
from nextmove.serve.jev.recording import Recording
from nextmove.serve.jev.request import Ask
from nextmove.serve.refusals import CallerLeft, Overloaded
from nextmove.serve.worker import Worker, caller_left

logger = logging.getLogger("nextmove")

# A CPU gains nothing from a batch, so its budget only sets how soon the worker turns to another request.
_BATCH_TOKENS = {"cpu": 64, "cuda": 16_384}
# Requests in progress at once, in each lane. Each builds its features in a thread, and waits there for the worker.
_IN_PROGRESS = {"cpu": 8, "cuda": 64}
# The sizes, in tokens, that divide the lanes. A request waits for a thread only behind those of about its own size.
_LANES = (2048, 8192, 32_768)
_RELEASE_TRIES = 25
_M_ARENA_MAX = -8

_Answered = TypeVar("_Answered")


class Service:
    def __init__(
        self, folder: Path | None, device: Device, threads: int | None, capacity: int, oversight: Oversight | None
    ) -> None:
        _call_glibc("mallopt", _M_ARENA_MAX, 2)  # or each thread keeps a heap of its own, with its own waste
        oversight = oversight or Oversight()
        self._recording = Recording(oversight.record, oversight.redact) if oversight.record else None
        self._overseer = Overseer(oversight, lambda: self.engine.manifest)
        worker = Worker(_BATCH_TOKENS[device])

        def shared_runtime(encoder: Path) -> Runtime:
            return worker.shared(open_runtime(encoder, device, threads))

        entailment = Entailment(lambda folder: Worker(1).shared(open_verdicts(folder, threads)))
        self._load = partial(
            open_engine, folder, runtime=shared_runtime, judges=entailment, observe=metrics.count_cache
        )
        self.engine = self._load()
        _release_memory()
        self._lanes = {
            judging: [ThreadPoolExecutor(_IN_PROGRESS[device]) for _ in range(len(_LANES) + 1)]
            for judging in (False, True)
        }
        self._reloads = ThreadPoolExecutor(1)
        self._capacity, self._accepted = capacity, 0

    def require_room(self) -> None:
        if self._accepted >= self._capacity:
            raise Overloaded

    async def answer(self, ask: Ask, departure: Callable[[], Awaitable[object]]) -> dict[str, Any]:
        """Jev's response. `departure` returns if the caller leaves, and then the work is dropped."""
        self.require_room()
        answered = await self._in_lane(ask, departure, self._answer_if_quick, judging=False)
        if isinstance(answered, State):  # the entailment model is slow to load and to run, so it has lanes of its own
            return await self._in_lane(ask, departure, partial(self._answer, self.engine, answered), judging=True)
        return answered

    async def _in_lane(
        self,
        ask: Ask,
        departure: Callable[[], Awaitable[object]],
        answer: Callable[[Ask, threading.Event], _Answered],
        judging: bool,
    ) -> _Answered:
        left = threading.Event()
        work = self._lanes[judging][bisect(_LANES, _size(ask))].submit(answer, ask, left)
        answered, departed = asyncio.wrap_future(work), asyncio.ensure_future(departure())
        either: list[asyncio.Future[Any]] = [answered, departed]
        self._accepted += 1
        try:
            with metrics.QUEUE.track_inprogress():
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not answered.done():
                raise CallerLeft
            return answered.result()
        finally:
            self._accepted -= 1
            left.set()
            answered.cancel()
            departed.cancel()

    def reload(self) -> None:
        """Load the folder again in the background. Requests go to the old model until the new one is warm."""
        self._reloads.submit(self._reload)

    def _answer_if_quick(self, ask: Ask, left: threading.Event) -> dict[str, Any] | State:
        """Or else the state as it was read."""
        caller_left.set(left)
        engine, state = self.engine, read_state(ask.state)  # one engine, so that a reload cannot mix two in a response
        return state if engine.needs_entailment(state, ask.questions) else self._answer(engine, state, ask, left)

    def _answer(self, engine: Engine, state: State, ask: Ask, left: threading.Event) -> dict[str, Any]:
        caller_left.set(left)
        start = time.perf_counter()
        answers, gate = answer_and_gate(engine, state, ask.questions, ask.fill)
        if left.is_set():  # it will ask again, and the step must not count twice
            raise CallerLeft
        gate = gate and self._overseer(gate, state, answers)
        if self._recording:
            self._recording.add(ask, state, answers, gate, engine.manifest, time.perf_counter() - start)
        metrics.count_answers(answers.values())
        response = {"model": engine.name, "answers": answers, "usage": {"input_tokens": ask.tokens, "output_tokens": 0}}
        return response | {"x_gate": result_json(gate)} if gate else response

    def _reload(self) -> None:
        old = weakref.ref(self.engine)
        try:
            self.engine = self._load()
        except Exception as error:  # whatever is wrong with the new model, the old one still works
            metrics.RELOADS.labels("failed").inc()
            logger.error("Not reloaded, and still serving %s: %s.", self.engine.name, first_line(error))
        else:
            metrics.RELOADS.labels("loaded").inc()
            logger.info("Reloaded: now serving %s.", self.engine.name)
            for _ in range(_RELEASE_TRIES):  # requests in progress still hold the old model
                time.sleep(0.2)
                if old() is None:
                    break
        _release_memory()


def _size(ask: Ask) -> int:
    """However short an option is, the encoder reads it as a padded text of its own."""
    return ask.tokens + LENGTH_STEP * sum(len(question.options) for question in ask.questions.values())


def _release_memory() -> None:
    """Loading frees tens of megabytes, and a reload a whole model, which glibc would otherwise keep."""
    gc.collect()
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None)[function](*arguments)
