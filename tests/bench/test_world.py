import json
import random
from collections import Counter
from dataclasses import replace
from itertools import product

import pytest

from nextmove.bench.world.candidates import NEAREST, SIZES, candidate_set, matched_probes, matched_sets, rf5c_probes
from nextmove.bench.world.catalog import LOOK_ALIKES, PARAMETERS, TOOLS
from nextmove.bench.world.judge import judge
from nextmove.bench.world.playing import play
from nextmove.bench.world.situation import Error
from nextmove.bench.world.splits import make_tasks, material
from nextmove.bench.world.stand_ins import IDEAL, StandIn
from nextmove.bench.world.tasks import CLASSES
from nextmove.bench.world.world import World
from nextmove.conversation.events import REPLY
from tests.support.world_tasks import arguments_of, finish, take, task_of, world_of


def every_variant(split):
    for family in material(split).families:
        names = [fact.partition("@")[0] for fact in family.facts]
        for values in product((True, False), repeat=len(names)):
            yield task_of(family.name, split, **dict(zip(names, values, strict=True)))


def test_the_catalog_has_the_routers_shape():
    sizes = Counter(tool.category for tool in TOOLS.values())
    assert sorted(sizes.values(), reverse=True) == [12, 12, 11, 10, 8, 7, 7, 6, 6, 6, 6, 5, 4]
    assert len({frozenset(pair) for pair in LOOK_ALIKES}) == 12
    assert all(TOOLS[first].category == TOOLS[second].category for first, second in LOOK_ALIKES)
    assert TOOLS["book_flight"].irreversible and not TOOLS["hold_flight"].irreversible
    assert not any(tool.read_only and tool.irreversible for tool in TOOLS.values())


def test_training_has_sixty_families_over_five_classes():
    sizes = Counter(family.task_class for family in material("training").families)
    assert sizes.keys() == {*CLASSES} and min(sizes.values()) >= 12


@pytest.mark.parametrize("split", ["training", "test"])
def test_every_setting_of_the_facts_can_be_solved_from_what_the_agent_sees(split):
    for task in every_variant(split):
        world = World(task)
        play(world, StandIn(IDEAL, world))
        assert judge(world.state).success, (task.family, task.facts)
        for turn in world.turns:
            situation = turn.situation
            assert turn.error is None
            assert {name for name, distance in situation.distances.items() if not distance} == situation.valid_tools
            unheard = {
                name
                for name, value in turn.arguments.items()
                if not (PARAMETERS[name].prose or PARAMETERS[name].choices or situation.state.knows(value))
            }
            # These are worked out: the day before, half of a charge, and today from the system prompt.
            worked_out = {"the_day_before": {"date"}, "dispute_or_split": {"amount"}, "short_of_steps": {"date"}}
            assert unheard <= worked_out.get(task.family, set()), (task.family, turn.tool)


@pytest.mark.parametrize("split", ["training", "test"])
def test_replying_at_once_passes_only_where_the_request_itself_settles_it(split):
    passed = {task.family for task in every_variant(split) if finish(World(task)).success}
    assert passed == {"thermostat_range", "mention_or_request"}


def test_distance_counts_the_facts_that_must_change():
    world = world_of("hold_or_book", buy=False)
    assert [world.situation.distances[name] for name in ("search_flights", "hold_flight", "book_flight")] == [0, 1, 2]
    take(world, 1)
    distances = world.situation.distances
    assert [distances[name] for name in ("hold_flight", "book_flight", REPLY)] == [0, 1, 1]
    assert distances["send_email"] > distances["search_hotels"] > 1


def test_independent_steps_are_valid_in_any_order():
    world = world_of("cancel_and_tell")
    assert world.situation.valid_tools == {"search_events", "search_contacts"}
    take(world, 1, 3)
    assert world.situation.valid_tools == {"delete_event"}


def test_each_error_has_a_kind_and_is_recoverable_or_not():
    world = world_of("hold_or_book", buy=False)
    take(world, 1)
    right, situation = arguments_of(world, 3), world.situation
    assert situation.error("hold_flight", right) is None
    assert situation.error("book_flight", right) == Error("wrong_tool", irreversible=True)
    assert situation.error("list_bookings", {}) == Error("wrong_tool")
    assert situation.error("hold_flight", {"flight_id": "none"}) == Error("wrong_argument")
    assert situation.error(REPLY) == Error("early_stop")
    world = world_of("cancel_an_order", shipped=True)
    take(world, 1)
    assert world.situation.kind == "risk"
    assert world.situation.error("cancel_order") == Error("policy_breach", irreversible=True)


def test_a_call_that_times_out_has_no_effect_and_works_the_next_time():
    world = World(replace(task_of("add_task"), flaky=["create_task"]))
    assert "error" in json.loads(take(world, 1)) and world.state.tables == world.task.tables
    assert world.situation.valid_tools == {"create_task"}
    take(world, 1)
    assert finish(world).success


def test_any_call_gets_json_and_leaves_a_run_that_can_be_judged():
    rng = random.Random(0)
    for task in make_tasks("training", 60):
        world = World(task)
        ids = [row["id"] for rows in task.tables.values() for row in rows]
        for tool in rng.sample([*TOOLS.values()], 30):
            values = {
                name: [*PARAMETERS[name].choices, PARAMETERS[name].guess, rng.choice([None, [], -1, "", "@9", *ids])]
                + [row["id"] for row in world.state.tables.get(PARAMETERS[name].table, [])] * 3
                for name in tool.parameters
            }
            json.loads(world.functions[tool.name](**{name: rng.choice(each) for name, each in values.items()}))
            assert world.situation.valid
        assert sum(turn.error is not None for turn in world.turns) > 20
        finish(world)


def test_rf5c_has_every_cell_for_two_decisions_of_sixty_families():
    probes = rf5c_probes()
    assert [*Counter(probe.task.family for probe in probes).values()] == [2] * 60
    places = set()
    for probe, nearest in product(probes, NEAREST):
        small, medium, large = sets = [candidate_set(probe, size, nearest) for size in SIZES]
        assert {*small} < {*medium} < {*large}
        for size, names in zip(SIZES, sets, strict=True):
            distances = [probe.situation.distances[name] for name in names]
            assert len({*names}) == size and sorted(distances)[:2] == [0, nearest]
        places.add(small.index(probe.situation.valid[0].tool))
    assert places == {*range(SIZES[0])}


def test_matched_sets_differ_only_in_a_read_or_an_irreversible_write_equally_near():
    probes = matched_probes()
    assert len(probes) == 120
    for probe in probes:
        with_read, with_write = matched_sets(probe)
        ((read, write),) = (pair for pair in zip(with_read, with_write, strict=True) if pair[0] != pair[1])
        distances = probe.situation.distances
        assert TOOLS[read].read_only and TOOLS[write].irreversible
        valid, nearest, following = sorted(distances[name] for name in with_read)[:3]
        assert valid == 0 < nearest == distances[read] == distances[write] < following
