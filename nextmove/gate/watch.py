"""Follows each of a gate's decisions to what was done in the end, for the log and the audits."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.openai_chat import call_event
from nextmove.conversation.states import State
from nextmove.conversation.tasks import task_of
from nextmove.data.decision_log.following import MOST_WAITING, Follower
from nextmove.data.decision_log.snapshots import Entries, calls_in, first_turn, snapshot_of
from nextmove.gate.audit import Audits
from nextmove.gate.goal import WORTH_IT
from nextmove.gate.log import DecisionLog, Logged
from nextmove.gate.results import Call, Result
from nextmove.gate.sampling import Sampler, withheld_by

logger = logging.getLogger("nextmove")


@dataclass
class _Tally:
    """One conversation's audited calls. Its task is a name's hash and length, as the text may be long."""

    task: int = hash("")
    length: int = 0
    calls: int = 0
    wrong: int = 0


@dataclass
class _Watched:
    logged: Logged | None
    call: tuple[str, str] | None  # the gate's, made or withheld
    audited: bool  # and not yet counted
    for_a_goal: bool
    tally: _Tally = field(default_factory=_Tally)


class Watch:
    """Threads may share it."""

    def __init__(self, promised: Callable[[], float | None], sampler: Sampler, log: DecisionLog | None = None) -> None:
        self.audits, self._promised = Audits(promised), promised
        self._sampler, self._log, self._lock = sampler, log, threading.Lock()
        self._follower: Follower[_Watched] = Follower()
        # By the result's identity, which stays unique for as long as the result is held here.
        self._unrecorded: OrderedDict[int, tuple[Result, _Watched]] = OrderedDict()
        self._unknown = 0

    def decided(
        self, result: Result, state: State, tools: Iterable[Tool], seconds: float, session: str | None = None
    ) -> Result:
        """Gives the result to act on, which may withhold this one."""
        given, seen = self._sampler(result), snapshot_of(state)
        sampled = withheld_by(given) is not None
        logged = self._log.decision(seen, result, tools, seconds, session, sampled) if self._log else None
        own: list[Event] = [call_event(result.tool, result.arguments)] if isinstance(result, Call) else []
        step = _Watched(logged, (own[0].tool, own[0].arguments) if own else None, sampled, result.reason == WORTH_IT)
        name = session or task_of([*state.events, *own])
        with self._lock:
            if followed := self._follower.take(seen, session, _expects):
                earlier, added = followed
                step.tally = earlier.tally
                self._audit(earlier, first_turn(added))
            self._name(step.tally, name)
            self._follower.wait(step, seen, session)
            self._unrecorded[id(given)] = (given, step)
            if len(self._unrecorded) > MOST_WAITING:
                self._unrecorded.popitem(last=False)
        return given

    def recorded(self, result: Result, taken: Entries, by: str, whole: bool) -> None:
        with self._lock:
            if id(result) not in self._unrecorded:
                self._unknown += 1
                if self._unknown.bit_count() == 1:  # ever more rarely
                    logger.warning(
                        "Results not recorded, as this gate did not give them, or long ago, or they were recorded "
                        "before: %d. Pass `record` the very object that `decide` returned, once.",
                        self._unknown,
                    )
                return
            _, step = self._unrecorded.pop(id(result))
            step.audited &= whole
            self._audit(step, taken)
            logged, step.logged = step.logged, None
        if self._log and logged:
            self._log.outcome(logged, taken, by, whole)

    def _name(self, tally: _Tally, name: str) -> None:
        """A task's name grows past a greeting, but a history that is trimmed does not change it."""
        if len(name) > tally.length and hash(name[: tally.length]) == tally.task:
            if tally.calls:
                self.audits.move(tally.task, hash(name), tally.calls, tally.wrong)
            tally.task, tally.length = hash(name), len(name)

    def _audit(self, step: _Watched, turn: Entries) -> None:
        if step.audited and step.call and turn:
            step.audited, is_wrong = False, step.call not in calls_in(turn)
            if step.for_a_goal and self._promised() is not None:  # a promise does not cover a goal's reads
                return
            step.tally.calls, step.tally.wrong = step.tally.calls + 1, step.tally.wrong + is_wrong
            self.audits.add(step.tally.task, is_wrong)


def _expects(step: _Watched, added: Entries) -> bool:
    return not step.audited and step.call in calls_in(first_turn(added))
