"""The decisions of a run, each as what the model may see beside what grades its choice."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nextmove.agent.calls import calls_of, text_of
from nextmove.agent.llm import Message
from nextmove.bench.world.playing import play
from nextmove.bench.world.situation import Situation
from nextmove.bench.world.stand_ins import IDEAL, StandIn
from nextmove.bench.world.tasks import Task
from nextmove.bench.world.world import World


class Probe(NamedTuple):
    messages: list[Message]  # all that the model may see
    situation: Situation

    @property
    def task(self) -> Task:
        return self.situation.state.task


def probes(task: Task, messages: Sequence[Message]) -> Iterator[Probe]:
    """One for each of the run's steps, however many calls the step made and whether or not the loop ran them."""
    world = World(task)
    for place, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        yield Probe([*messages[:place]], world.situation)
        if not (calls := calls_of(message)):
            world.answer(text_of(message))
        for call, result in zip(calls, messages[place + 1 :], strict=False):
            if not result["content"].startswith("Error"):  # the loop's own words; the world answers in JSON
                world.call(call.tool, call.arguments or {})


def ideal_probes(task: Task) -> Iterator[Probe]:
    """The decisions of a run that makes no error."""
    world = World(task)
    return probes(task, play(world, StandIn(IDEAL, world)).messages)
