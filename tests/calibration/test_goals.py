"""Choosing a goal, with a scripted backend whose forecasts are of known quality."""

import json
import random

import pytest

from nextmove import Call, NextmoveError
from nextmove.calibration.goals import Aim, choose_goal
from nextmove.calibration.promise import Wishes, promise_of
from nextmove.calibration.sampling import spread_over_tasks
from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.data.episodes import Episode
from nextmove.evaluate.replay import Rehearsal
from nextmove.evaluate.verdict import thresholds_in_words
from nextmove.gate.policy import Forecast, Policy, Thresholds
from nextmove.gate.saving import saving_of, summary, typical_sizes
from nextmove.model.arguments.filler import Filling

TOOLS = (Tool("look", read_only=True), Tool("more", read_only=True), Tool("send"))


def episodes(more=0.5, size=40, count=60, seed=0):
    """The agent asks, always looks, sometimes reads more, and sends."""
    rng = random.Random(seed)
    for task in range(count):
        reads = [Event("call", "ok", "look", "{}"), *[Event("call", "x" * size, "more", "{}")] * (rng.random() < more)]
        opening = (
            Event("system", "rules " * 800),
            Event("user", "Go."),
            Event("reply", "Sure?"),
            Event("user", "Yes."),
        )
        yield Episode(
            str(task), str(task), (*opening, *reads, Event("call", "ok", "send", "{}"), Event("reply", "Done.")), TOOLS
        )


def backend(state, tools):
    """No read is ever its top action."""
    shares = {REPLY: 0.3, "send": 0.4, "look": 0.15, "more": 0.15}
    return Forecast(shares, 0.0, lambda tool: Filling({}, {}, trained=True))


def chosen(aim, **logs):
    goal = choose_goal(aim, [Rehearsal(backend, each) for each in episodes(**logs)], Policy({}, Thresholds()))
    return json.loads(json.dumps({"goal": goal}))


def on_new_tasks(gate, **logs):
    new, policy = [*episodes(**logs, count=100, seed=1)], Policy.stored(gate, {})
    return summary(saving_of(Rehearsal(backend, each).under(policy), each, typical_sizes(new)) for each in new)


def test_it_reads_what_is_wanted_before_the_write_and_expects_what_it_saves():
    gate = chosen(Aim("cost"), more=0.7)
    found, expected = on_new_tasks(gate, more=0.7), gate["goal"]["held_out"]
    assert found["turns_saved"] == pytest.approx(1.7 / 4.7, abs=0.02) and found["totals"]["wrong_writes"] == 0
    assert found["bill_saved"] == pytest.approx(expected["bill_saved"], abs=0.03)
    assert "Expected saving" in "".join(thresholds_in_words(gate))


def test_a_large_result_is_worth_a_turn_but_not_its_cost():
    logs = {"more": 0.55, "size": 900}
    cost, turns = (on_new_tasks(chosen(Aim(name), **logs), **logs) for name in ("cost", "turns"))
    assert cost["needless"] == 0 < turns["needless"]
    assert turns["turns_saved"] > cost["turns_saved"] and cost["bill_saved"] > turns["bill_saved"] > 0


def test_a_read_that_pays_only_by_its_odds_is_left_out():
    """It is made two turns early, so its result is in more prompts than the odds count."""
    goal = chosen(Aim("cost"), more=0.55, size=440)["goal"]
    assert goal["rule"]["thrift"] > 1 and goal["held_out"]["needless"] == 0


def test_turns_never_raise_the_bill():
    logs = {"more": 0.55, "size": 40_000}
    assert on_new_tasks(chosen(Aim("turns"), **logs), **logs)["bill_saved"] > 0


def test_needless_reads_keep_to_their_cap():
    capped, free = (on_new_tasks(chosen(Aim("cost", cap)))["needless"] for cap in (0.1, 0.5))
    assert capped <= 0.1 < free


def test_a_tight_cap_leaves_the_surest_reads():
    found = chosen(Aim("cost", 0.02), more=0.91, count=200)["goal"]
    assert found["rule"] and found["held_out"]["needless"] == 0
    assert found["held_out"]["totals"]["turns_saved"] == 200


@pytest.mark.parametrize("count", [0, 1])
def test_it_stays_off_where_no_saving_is_shown(count):
    gate = chosen(Aim("cost"), count=count)
    assert Policy.stored(gate, {}).idle and "stays off" in "".join(thresholds_in_words(gate))


def test_it_reads_nothing_twice_and_nothing_unfamiliar_or_in_doubt():
    policy = Policy.stored(chosen(Aim("cost"), more=0.9), {tool.name: tool for tool in TOOLS})
    events, forecast = next(episodes(more=1)).events, backend(None, None)
    assert policy.decide(events[:5], forecast).tool == "more"
    assert not isinstance(policy.decide((*events[:6], Event("user", "Again.")), forecast), Call)
    assert not isinstance(policy.decide(events[:5], forecast._replace(unfamiliar={"more": "changed"})), Call)
    assert not isinstance(policy.decide(events[:5], forecast._replace(doubt="another agent")), Call)


def test_a_stored_goal_is_kept_until_it_is_changed():
    stored = {"goal": {"name": "turns", "needless": 0.2}}
    assert promise_of(Wishes(risk=0.1), stored, TOOLS).aim == Aim("turns", 0.2)
    assert promise_of(Wishes(goal="cost", max_needless=0), stored, TOOLS).aim == Aim("cost", 0)
    assert promise_of(Wishes(goal="none"), stored, TOOLS).aim is None
    for wishes in (Wishes(max_needless=0.2), Wishes(goal="cost", write_risk=0.1), Wishes(goal="speed")):
        with pytest.raises(NextmoveError):
            promise_of(wishes, {}, TOOLS)


def test_a_sample_takes_every_task_before_a_second_run_of_any():
    runs = [*episodes(count=1)] * 50 + [*episodes(count=10)]
    assert len({each.task for each in spread_over_tasks(runs, 50)}) == 10
    assert len([*spread_over_tasks(runs, 50)]) < 14
