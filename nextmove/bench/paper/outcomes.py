"""One task's run, judged as a whole and decision by decision."""

from typing import Any, NamedTuple

from nextmove.agent.calls import calls_of, text_of
from nextmove.agent.runs import Run, Taken
from nextmove.bench.paper.backends import Guess
from nextmove.bench.world.judge import RouterScores, judge, router_scores
from nextmove.bench.world.probes import Probe, probes
from nextmove.bench.world.situation import Error
from nextmove.bench.world.tasks import Task
from nextmove.bench.world.world import World
from nextmove.conversation.events import REPLY


class JudgedStep(NamedTuple):
    probe: Probe
    step: Taken
    guess: Guess | None  # the model's top action, whoever took the step
    error: Error | None  # in the step as it was taken, arguments included

    @property
    def valid(self) -> bool:
        return self.guess is not None and self.guess.choice in self.probe.situation.valid_tools

    @property
    def autonomous(self) -> bool:
        return self.step.by != "strong"

    def record(self) -> dict[str, Any]:
        step, guess = self.step, self.guess
        model = {"valid": self.valid, "result": step.result.kind, "reason": step.result.reason}
        return {
            **probe_record(self.probe),
            **(guess._asdict() | model | {"done": step.result.done} if guess else {}),
            "by": step.by,
            "overruled": step.overruled,
            "taken": [*calls_of(step.message)] or text_of(step.message),
            "error": self.error and self.error._asdict(),
        }


class Outcome(NamedTuple):
    task: Task
    run: Run
    success: bool
    scores: RouterScores
    decisions: list[JudgedStep]


def outcome_of(world: World, run: Run) -> Outcome:
    decisions = [_decision(*pair) for pair in zip(probes(world.task, run.messages), run.steps, strict=True)]
    return Outcome(world.task, run, judge(world.state).success, router_scores(world), decisions)


def probe_record(probe: Probe) -> dict[str, Any]:
    task, situation = probe.task, probe.situation
    place = {"task": task.id, "family": task.family, "unseen": task.unseen, "position": len(probe.messages)}
    return place | {"kind": situation.kind, "valid_actions": sorted(situation.valid_tools)}


def _decision(probe: Probe, step: Taken) -> JudgedStep:
    taken = [(call.tool, call.arguments or {}) for call in calls_of(step.message)]
    # Later calls of one step are made in later states, so the first stands for it.
    error = probe.situation.error(*(taken or [(REPLY, {"text": text_of(step.message)})])[0])
    shares = step.result.probabilities
    return JudgedStep(probe, step, Guess.top(shares) if shares else None, error)
