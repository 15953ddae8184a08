"""The gates that a model is held against. Each gives the way to decide in an episode."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from nextmove.calibration.goals import DECISIONS, Aim, choose_goal
from nextmove.calibration.sampling import spread_over_tasks
from nextmove.conversation.events import REPLY, Event, Tool, arguments_of
from nextmove.conversation.schemas import required_by
from nextmove.conversation.states import State
from nextmove.data.episodes import Episode
from nextmove.data.logs import Logs
from nextmove.evaluate.baselines import Baselines, fit_baselines
from nextmove.evaluate.replay import Rehearsal
from nextmove.gate.policy import Forecast, Policy, Thresholds
from nextmove.gate.results import Call, Escalate, Result
from nextmove.gate.rules import strays
from nextmove.gate.saving import Decide
from nextmove.model.arguments.filler import Filler, Filling
from nextmove.model.arguments.mentions import read_values
from nextmove.training.arguments import fit_arguments
from nextmove.training.examples import FOLDS, assign_folds

Rival = Callable[[Episode], Decide]

_DECISIONS_FOR_A_FOLD = 3000


@dataclass
class _Backend:
    forecast: Callable[[Sequence[Event], Sequence[Tool]], Forecast]
    gate: Mapping[str, Any] = field(default_factory=dict)
    known: Mapping[str, Tool] = field(default_factory=dict)

    def __call__(self, state: State, tools: Sequence[Tool], /) -> Forecast:
        return self.forecast(state.events, tools)


def tfidf_gate(train: Logs, aim: Aim) -> Rival:
    """TF-IDF forecasts the next step. The arguments and the goal are fitted as nextmove's are."""
    folds = assign_folds(train.tasks, 0)
    arguments, sample = fit_arguments(train, folds, 0), [*spread_over_tasks(train, _DECISIONS_FOR_A_FOLD)]

    def backend(member: int | None) -> _Backend:
        seen = train if member is None else [episode for episode in sample if folds[episode.task] != member]
        return _Backend(partial(_by_tfidf, Baselines(fit_baselines(seen)), Filler(arguments, member)))

    members = [*map(backend, range(FOLDS))]
    held_out = [Rehearsal(members[folds[each.task]], each) for each in spread_over_tasks(train, DECISIONS)]
    policy, whole = Policy.stored({"goal": choose_goal(aim, held_out, Policy({}, Thresholds()))}, {}), backend(None)
    return lambda episode: Rehearsal(whole, episode).under(policy)


def control(episode: Episode) -> Decide:
    """No model, and no training: it makes each read whose required arguments stand in a result under their names."""
    values = cache(lambda event: [each for found in read_values(event).by_shape.values() for each in found])

    def forecast(events: Sequence[Event], tools: Sequence[Tool]) -> Forecast:
        made = [(event.tool, arguments_of(event)) for event in events if event.kind == "call"]
        latest = {each.key: each.value for event in events if event.kind == "call" for each in values(event)}
        for tool in (tool for tool in tools if tool.read_only):
            arguments = {name: latest.get(name.lower()) for name in required_by(tool)}
            if None not in arguments.values() and (tool.name, arguments) not in made:
                return Forecast({tool.name: 1.0}, 0.0, partial(_filled_with, arguments))
        return Forecast({REPLY: 1.0}, 1.0, lambda _: None)

    return Rehearsal(_Backend(forecast), episode).under(Policy({}, Thresholds(), tau=0.5))


def oracle(episode: Episode) -> Decide:
    """It knows the agent's next call, and makes it if that is a read whose arguments can all be copied."""
    steps, tools = [event for event in episode.events if event.kind != "aside"], {it.name: it for it in episode.tools}

    def decide(events: tuple[Event, ...]) -> Result:
        step = steps[sum(event.kind != "aside" for event in events)]
        arguments = arguments_of(step) if step.kind == "call" and tools[step.tool].read_only else None
        if arguments is not None and not strays(arguments, events, tools[step.tool]):
            return Call(tool=step.tool, arguments=arguments, reason="the log has it")
        return Escalate(reason="the log has no read to copy")

    return decide


def _by_tfidf(baselines: Baselines, filler: Filler, events: Sequence[Event], tools: Sequence[Tool]) -> Forecast:
    by_name = {tool.name: tool for tool in tools}
    fill = cache(lambda name: filler(events, by_name[name]))
    shares = baselines.tfidf_shares(Episode("", "", tuple(events), tuple(tools)))
    return Forecast(shares, 0.0, lambda tool: fill(tool.name))


def _filled_with(arguments: dict[str, Any], _: Tool) -> Filling:
    return Filling(arguments, {})
