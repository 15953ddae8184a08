"""The gate, replayed over whole logged turns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import State
from nextmove.data.episodes import Episode
from nextmove.gate.decider import Backend, Decider
from nextmove.gate.policy import DONE_THRESHOLD, Policy, Thresholds, mass_before, ranked
from nextmove.gate.results import Call, Escalate, Narrow, Reply, Result, result_json
from nextmove.gate.saving import Decide, is_same


class Move(NamedTuple):
    """One result of the gate, against what was left of the logged turn."""

    kind: str
    confidence: float
    right: bool
    write: bool  # a call of a tool that is not read-only
    shown: tuple[str, ...]  # the tools of a narrow result
    mass: float | None  # what a shortlist must hold to include a logged call, if there is one
    runner_up_right: bool | None  # where the done gate applies at its usual threshold
    result: dict[str, Any]  # as a decision log has it


class Played(NamedTuple):
    task: str
    position: int
    logged: int  # calls
    steps: list[Move]  # calls that were right, and then at most one other result

    @property
    def calls(self) -> list[Move]:
        return [step for step in self.steps if step.kind == Call.kind]

    @property
    def saved(self) -> bool:
        return 0 < self.logged == sum(step.right for step in self.calls)


class Rehearsal:
    """An episode, to be replayed under any number of policies. The backend is asked once about each state."""

    def __init__(self, backend: Backend, episode: Episode) -> None:
        self.episode, self._backend = episode, backend
        self.forecast = cache(lambda events: backend(State(events), episode.tools))

    def under(self, policy: Policy) -> Decide:
        if policy.idle:
            return lambda _: Escalate(reason="the model has no thresholds")
        decider = Decider(self._backend, policy=policy)
        return lambda events: decider.result(State(events), self.episode.tools, self.forecast(events))


def replay(decide: Decide, episode: Episode) -> Iterator[Played]:
    """After a right call the gate gets its logged result and decides again, until the turn's calls are all made.

    Each turn starts as it was logged, and only its own calls are right, as a risk is counted. A wrong one ends it.
    """
    policy = Policy({tool.name: tool for tool in episode.tools}, Thresholds())
    for position, logged in episode.turns():
        events, left, moves = episode.events[:position], list(logged), []
        while True:
            result = decide(events)
            same = (call for call in left if isinstance(result, Call) and is_same(result.tool, result.arguments, call))
            made = next(same, None)
            moves.append(_move(result, policy, [call.tool for call in left], made is not None))
            if made is None or len(left) == 1:
                break
            left.remove(made)
            events += (made,)
        yield Played(episode.task, position, len(logged), moves)


def with_hints(episode: Episode, known: Sequence[Tool]) -> Episode:
    """Chat logs cannot say which tools only read, so the model's tools do."""
    reads = {tool.name for tool in known if tool.read_only}
    return replace(episode, tools=tuple(replace(t, read_only=True) if t.name in reads else t for t in episode.tools))


def _move(result: Result, policy: Policy, left: list[str], made: bool) -> Move:
    shown = result.tools if isinstance(result, Narrow) else ()
    if isinstance(result, Call | Reply):
        right = made if isinstance(result, Call) else not left
    else:
        right = isinstance(result, Escalate) or not left or not set(left).isdisjoint(shown)
    before, runner_up_right = mass_before(result.probabilities), None
    if result.done is not None and result.done < DONE_THRESHOLD and ranked(result.probabilities)[0] == REPLY:
        runner_up = policy.runner_up(result.probabilities)
        runner_up_right = runner_up in left if runner_up else None
    write = isinstance(result, Call) and not policy.tools[result.tool].read_only
    mass = min((before.get(name, 1.0) for name in left), default=None)
    return Move(result.kind, result.confidence, right, write, shown, mass, runner_up_right, result_json(result))
