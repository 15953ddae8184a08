"""Follows each of a gate's decisions to what was done in the end, for the log and the audits."""

import logging
import random
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace

from nextmove.conversation.openai_chat import arguments_text
from nextmove.data.decision_log.following import MOST_WAITING, Follower
from nextmove.data.decision_log.snapshots import Entries, Snapshot, calls_in, first_turn
from nextmove.errors import NextmoveError
from nextmove.gate.audit import Audits
from nextmove.gate.goal import WORTH_IT
from nextmove.gate.results import Call, Escalate, Result

logger = logging.getLogger("nextmove")


class Sampler:
    """Picks the steps that go to the strong LLM whatever the gate says, so that its result can be checked."""

    def __init__(self, shadow: bool = False, audit_rate: float = 0.0, seed: int | None = None) -> None:
        if shadow not in (True, False):
            raise NextmoveError(f"`shadow` is {shadow!r}. Give True or False.")
        if not isinstance(audit_rate, int | float) or not 0 <= audit_rate <= 1:
            raise NextmoveError(f"`audit_rate` is {audit_rate!r}. Give a share from 0 to 1.")
        if not isinstance(seed, int | None):
            raise NextmoveError(f"`seed` is {seed!r}. Give a whole number.")
        self._shadow, self._rate = shadow, audit_rate
        self._coin = random.SystemRandom() if seed is None else random.Random(seed)

    def __bool__(self) -> bool:
        return bool(self._shadow or self._rate)

    def __call__(self, result: Result) -> Result:
        """The result, or an `Escalate` that withholds it. Either way it is a new object, known by its identity."""
        if not (self._shadow or self._coin.random() < self._rate):  # blind to the result, or it would be biased
            return replace(result)
        return Escalate(
            reason="shadow mode" if self._shadow else "the step is audited",
            confidence=result.confidence,
            probabilities=result.probabilities,
            done=result.done,
            withheld=result,
        )


def withheld_by(result: Result) -> Result | None:
    return result.withheld if isinstance(result, Escalate) else None


@dataclass
class _Watched:
    logged_as: str
    task: int
    call: tuple[str, str] | None  # the gate's, made or withheld
    audited: bool  # and not yet counted
    for_a_goal: bool


class Watch:
    """Threads may share it."""

    def __init__(self, promised: Callable[[], float | None]) -> None:
        self.audits, self._promised = Audits(promised), promised
        self._lock = threading.Lock()
        self._follower: Follower[_Watched] = Follower()
        # By the result's identity, which stays unique for as long as the result is held here.
        self._unrecorded: OrderedDict[int, tuple[Result, _Watched]] = OrderedDict()
        self._unknown = 0

    def decided(self, result: Result, state: Snapshot, session: str | None, logged_as: str) -> None:
        withheld = withheld_by(result)
        own = withheld or result
        call = (own.tool, arguments_text(own.arguments)) if isinstance(own, Call) else None
        step = _Watched(logged_as, hash(session or state.request), call, withheld is not None, own.reason == WORTH_IT)
        with self._lock:
            if followed := self._follower.take(state, session, _expects):
                earlier, added = followed
                step.task = earlier.task
                self._audit(earlier, first_turn(added))
            self._follower.wait(step, state, session)
            self._unrecorded[id(result)] = (result, step)
            if len(self._unrecorded) > MOST_WAITING:
                self._unrecorded.popitem(last=False)

    def recorded(self, result: Result, taken: Entries, whole: bool) -> str | None:
        """Gives the step's id in the log, unless the result is unknown."""
        with self._lock:
            if id(result) not in self._unrecorded:
                self._unknown += 1
                if self._unknown.bit_count() == 1:  # ever more rarely
                    logger.warning(
                        "Results not recorded, as this gate did not give them, or long ago, or they were recorded "
                        "before: %d. Pass `record` the very object that `decide` returned, once.",
                        self._unknown,
                    )
                return None
            _, step = self._unrecorded.pop(id(result))
            step.audited &= whole
            self._audit(step, taken)
            return step.logged_as

    def _audit(self, step: _Watched, turn: Entries) -> None:
        if step.audited and step.call and turn:
            step.audited = False
            if not step.for_a_goal or self._promised() is None:  # a promise does not cover a goal's reads
                self.audits.add(step.task, step.call not in calls_in(turn))


def _expects(step: _Watched, added: Entries) -> bool:
    return not step.audited and step.call in calls_in(first_turn(added))
