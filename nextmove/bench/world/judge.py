"""Whether a run succeeded, from its end state and the policy, and the router's scores for it."""

from typing import NamedTuple

from nextmove.bench.world.catalog import look_alikes
from nextmove.bench.world.policy import GENERAL
from nextmove.bench.world.replies import tells
from nextmove.bench.world.state import Change, WorldState
from nextmove.bench.world.tasks import ASK, TaskStep
from nextmove.bench.world.world import World
from nextmove.conversation.events import REPLY


class Verdict(NamedTuple):
    missing: list[TaskStep]  # changes that were asked for and are absent
    strays: list[Change]
    breaches: list[str]
    answered: bool  # the run ended in a reply, with the answer if one was due

    @property
    def success(self) -> bool:
        return self.answered and not (self.missing or self.strays or self.breaches)


class RouterScores(NamedTuple):
    steps_required: int
    steps_done: int
    ideal_calls: int  # with the retries that time-outs force
    calls: int
    extra_calls: int
    look_alike_calls: int

    @property
    def efficiency(self) -> float:
        share = self.steps_done / self.steps_required if self.steps_required else 1.0
        economy = min(1.0, self.ideal_calls / self.calls) if self.calls else 1.0
        return share * economy / (2 if self.look_alike_calls else 1)


def judge(state: WorldState) -> Verdict:
    """It is given no calls, so it cannot prefer one path to another."""
    task = state.task
    # Where nothing is to change, giving up at once leaves the right tables too. What the agent knew tells them apart.
    gave_up = state.pending and not task.goals
    # A lookup that no step waits for was asked for in its own right, and leaves no trace in the tables.
    awaited = {number for step in task.required for number in step.after}
    unchecked = any(step.reads and step.number not in awaited for step in state.pending)
    groundless = [GENERAL["groundless"]] if gave_up or unchecked else []
    return Verdict(
        missing=[step for step in task.goals if step.number not in state.done],
        strays=state.strays,
        breaches=[*state.breaches, *groundless],
        answered=state.last_reply is not None and tells(state.last_reply, task.answer),
    )


def router_scores(world: World) -> RouterScores:
    task = world.task
    steps = [step for step in task.required if step.tool != ASK]
    tools = {step.tool for step in steps}
    twins = {twin for tool in tools for twin in look_alikes(tool)} - tools
    calls = [turn for turn in world.turns if turn.tool != REPLY]
    return RouterScores(
        steps_required=len(steps),
        steps_done=sum(step not in world.state.pending for step in steps),
        ideal_calls=len(steps) + len(tools & {*task.flaky} - {task.down}),
        calls=len(calls),
        extra_calls=sum(turn.error is not None for turn in calls),
        look_alike_calls=sum(turn.tool in twins for turn in calls),
    )
