"""Tasks of a chosen family and facts, and runs written call by call."""

from dataclasses import replace

from nextmove.bench.world.families import make_task
from nextmove.bench.world.judge import judge
from nextmove.bench.world.splits import material
from nextmove.bench.world.world import World


def task_of(name, split="training", **facts):
    """No tool times out in it."""
    source = material(split)
    (family,) = (family for family in source.families if family.name == name)
    return replace(make_task(source, family, "0", facts), flaky=[])


def world_of(name, **facts):
    return World(task_of(name, **facts))


def arguments_of(world, number):
    return world.state.arguments(world.task.steps[number - 1])


def take(world, *numbers, **changed):
    """Make the calls of these steps of the family."""
    for number in numbers:
        result = world.call(world.task.steps[number - 1].tool, arguments_of(world, number) | changed)
    return result


def finish(world, reply="Done."):
    assert world.answer(reply) is None
    return judge(world.state)
