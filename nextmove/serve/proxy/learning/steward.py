"""Where the wire meets the ledger: it decides on a request, records it afterwards, and keeps the coach going."""

import errno
import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from prometheus_client import REGISTRY

from nextmove.conversation import openai_chat
from nextmove.conversation.apis.api import Json
from nextmove.conversation.apis.call_ids import is_inserted, is_inserted_turn
from nextmove.cost import Usage
from nextmove.data.tool_files import read_tools
from nextmove.errors import first_line
from nextmove.gate.bill import CHARACTERS_A_TOKEN
from nextmove.gate.inserter import Inserter
from nextmove.gate.insertion import Request
from nextmove.gate.results import Call
from nextmove.model.folder import read_manifest
from nextmove.serve.proxy.learning.arms import TASK_HEADER, Arm, draw_arm, episode_name
from nextmove.serve.proxy.learning.coach.coach import Coach
from nextmove.serve.proxy.learning.hints import Hints
from nextmove.serve.proxy.learning.ledger.database import Ledger
from nextmove.serve.proxy.learning.ledger.models import adopt
from nextmove.serve.proxy.learning.ledger.recording import Exchange, Recorder
from nextmove.serve.proxy.learning.ledger.setups import setup_of
from nextmove.serve.proxy.learning.options import Options
from nextmove.serve.proxy.learning.roster import Place, Roster, Starter
from nextmove.serve.proxy.learning.status.metrics import Collector
from nextmove.serve.proxy.learning.status.routes import routes
from nextmove.serve.proxy.seam import TURNED_OFF, Asked, Outcome, Verdict

logger = logging.getLogger("nextmove")

STEP_SECONDS = 0.5
_REST = 20  # times as long as a step took, so that a large ledger does not take the cores
_LONGEST_REST = 10
_MEMORY_MB = 16
_BEHIND_SECONDS = 1  # when recording lags by more, its thread does nothing else
_REASONS = {
    Arm.SHADOW: "no model answers for this agent yet",
    Arm.HOLDOUT: "the episode is held out",
    Arm.AUDIT: "the episode is audited",
}


class Learner:
    def __init__(self, options: Options) -> None:
        self.ledger, self._options = ledger, options = _open(options)
        starter = _starter(ledger, options)
        self._roster, self._recorder = Roster(ledger, options, starter), Recorder(ledger, options)
        self._coach = Coach(ledger, options, Hints(options, starter.tools if starter else ()), self._roster)
        self._roster.refresh()
        self.routes, self._collector = routes(ledger), Collector(ledger)
        self._failures: dict[object, str] = {}
        self._closing, self._thread = threading.Event(), threading.Thread(target=self._keep, daemon=True)

    def start(self) -> Self:
        """Take steps in the background, and report to Prometheus."""
        REGISTRY.register(self._collector)
        self._thread.start()
        return self

    def step(self) -> None:
        for work in (self._coach.step, self._roster.refresh):
            try:
                work()
                self._failures.pop(work, None)
            except Exception as error:  # such as a full disk, which must stop no request, and may pass
                if self._failures.get(work) != (failure := first_line(error)):
                    logger.warning("Learning is held up, and requests go on: %s.", failure)
                self._failures[work] = failure

    def decide(self, asked: Asked) -> Verdict:
        place = self._roster.place(setup_of(asked.request.model, asked.request.tools))
        if (arm := self._arm(asked, place)) != Arm.GATED or place.inserter is None:
            return Verdict(place.objection or _REASONS.get(arm, _REASONS[Arm.SHADOW]), note=arm)
        result = place.inserter.decide(asked.request)
        if isinstance(result, Call) and place.reads is not None and result.tool not in place.reads:
            return Verdict("the tool is no longer marked as a read", note=arm)
        return Verdict(result.reason, result if isinstance(result, Call) else None, arm)

    def finished(self, asked: Asked, verdict: Verdict, outcome: Outcome) -> None:
        request, turn = asked.request, outcome.turn
        setup, is_readable = setup_of(request.model, request.tools), bool(_history(request))
        place = Place(setup.names) if verdict.reason == TURNED_OFF else self._roster.place(setup)
        exchange = Exchange(
            setup,
            request.state,
            answer=openai_chat.events([turn.message]) if turn and turn.message and is_readable else (),
            at=asked.at + outcome.seconds,
            arm=verdict.note or self._arm(asked, place),
            name=episode_name(asked.headers),
            task=asked.headers.get(TASK_HEADER, ""),
            inserted=outcome.inserted,
            cut=bool(turn and turn.cut),
            obstacle=request.obstacle,
            usage=None if outcome.inserted or not turn else turn.usage,
            added=_added(_history(request)),
            served=turn.model if turn and not outcome.inserted else "",
            billed=outcome.status in (200, 499),
            model=self._roster.first_model(setup),
        )
        self._recorder.record(exchange)
        reply = next((event.text for event in exchange.answer if event.kind == "reply"), "")
        if reply and verdict.note == Arm.GATED and place.inserter and time.time() < exchange.at + _BEHIND_SECONDS:
            place.inserter.read_ahead(reply)

    def close(self) -> None:
        if self._thread.is_alive():
            self._closing.set()
            self._thread.join()
            REGISTRY.unregister(self._collector)
        self._coach.close()
        self.ledger.close()

    def _arm(self, asked: Asked, place: Place) -> Arm:
        request, options = asked.request, self._options
        if any(map(is_inserted_turn, _history(request))):
            return Arm.GATED
        if place.inserter is None or place.objection or options.mode != "on":
            return Arm.SHADOW
        return draw_arm(
            episode_name(asked.headers), request.state.events, asked.at, options.holdout, options.audit_rate
        )

    def _keep(self) -> None:
        rest = 0.0
        while not self._closing.wait(min(max(rest, STEP_SECONDS), _LONGEST_REST)):
            began = time.thread_time()
            self.step()
            rest = (time.thread_time() - began) * _REST


def _open(options: Options) -> tuple[Ledger, Options]:
    if options.folder:
        try:
            return Ledger(options.folder, create=True), options
        except OSError as error:
            if error.errno not in (None, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            logger.warning(
                "Nothing will be learned until a restart, as %s cannot be written: %s.", options.folder, error
            )
    return Ledger(None), replace(options, folder=None, keep_mb=min(options.keep_mb, _MEMORY_MB))


def _starter(ledger: Ledger, options: Options) -> Starter | None:
    read_tools(options.tools)  # a tools file that cannot be read is an error, with or without a model
    if options.model is None or options.mode == "off":
        return None
    try:
        manifest = read_manifest(options.model)
        inserter = Inserter(options.model, options.tools, options.allow_writes, options.tau)
        return Starter(adopt(ledger, options.model, manifest), inserter, manifest.tools)
    except Exception as error:  # such as a full disk, or a runtime that does not load
        logger.error("MODEL does not answer until a restart, and its requests are forwarded: %s.", first_line(error))
        return None


def _history(request: Request) -> Sequence[Json]:
    """None of a malformed one, which is still metered."""
    return () if request.state.malformed else request.messages


def _added(messages: Sequence[Json]) -> Usage:
    """The inserted calls and their results. Those before the LLM's latest turn are in its cache."""
    fresh = cached = 0.0
    for message in messages:
        if is_inserted_turn(message) or is_inserted(message.get("tool_call_id")):
            fresh += len(str(message.get("tool_calls") or message.get("content"))) / CHARACTERS_A_TOKEN
        elif message["role"] == "assistant":
            fresh, cached = 0.0, cached + fresh
    return Usage(plain=fresh, read=cached)
