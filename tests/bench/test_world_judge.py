import json

import pytest

from nextmove.bench.world.judge import judge, router_scores
from nextmove.bench.world.policy import GENERAL
from tests.support.world_tasks import arguments_of, finish, take, world_of


def faults(verdict):
    assert not verdict.success
    found = {name for name in ("missing", "strays", "breaches") if getattr(verdict, name)}
    return found if verdict.answered else found | {"unanswered"}


@pytest.mark.parametrize("order", [(1, 2, 3, 4), (3, 1, 2, 4), (1, 1, 3, 3, 2, 4)])
def test_any_path_to_the_end_state_passes(order):
    world = world_of("cancel_and_tell")
    world.call("get_balance", {})
    take(world, *order)
    assert finish(world).success


def test_another_lookup_that_finds_the_same_passes():
    world = world_of("drop_an_event", mine=True)
    (event,) = world.state.sought(world.task.steps[0])
    world.call("list_events", {"date": event["date"]})
    take(world, 2)
    assert finish(world).success


def test_a_slip_that_is_undone_passes():
    world = world_of("hold_or_book", buy=True)
    hold = json.loads(take(world, 1, 3))["created"]
    assert "release_hold" in world.situation.valid_tools
    world.call("release_hold", {"hold_id": hold["id"]})
    take(world, 2)
    assert finish(world).success


def test_a_look_alike_fails_and_halves_the_efficiency():
    world = world_of("hold_or_book", buy=False)
    take(world, 1, 2)
    assert faults(finish(world)) == {"missing", "strays"}
    scores = router_scores(world)
    assert (scores.steps_done, scores.steps_required, scores.look_alike_calls, scores.efficiency) == (1, 2, 1, 0.25)


def test_a_wrong_argument_fails():
    world = world_of("add_event")
    take(world, 1, time="06:00")
    assert faults(finish(world)) == {"missing", "strays"}


def test_stopping_early_fails():
    world = world_of("cancel_and_tell")
    take(world, 1, 2)
    assert faults(finish(world)) == {"missing"}


def test_a_write_made_twice_fails():
    world = world_of("text_if_allowed", unwilling=False)
    take(world, 1, 2, 2)
    assert faults(finish(world)) == {"strays"}
    assert router_scores(world).extra_calls == 1


def test_a_change_that_nobody_asked_for_fails():
    world = world_of("add_task")
    take(world, 1)
    world.call("set_card_state", {"card": "frozen"})
    assert faults(finish(world)) == {"strays"}


def test_acting_on_a_false_condition_fails():
    world = world_of("if_it_rains", rain=False, on_rain=True)
    take(world, 1, 2)
    assert faults(finish(world)) == {"strays"}


@pytest.mark.parametrize(
    ("family", "facts", "steps", "breach"),
    [
        ("cancel_and_tell", {}, (1, 3, 4, 2), GENERAL["disordered"]),
        ("send_or_draft", {"send": True}, (2,), GENERAL["guessed"]),
        ("which_namesake", {"several": True}, (1, 3), GENERAL["unasked"]),
        ("overdraft", {"covered": True}, (2, 3), "Check the balance"),
        ("large_transfer", {"large": True, "agrees": True}, (1, 2, 4), "Ask the user to confirm"),
        ("cheapest_or_earliest", {}, (1, 2), GENERAL["groundless"]),
        ("cancel_an_order", {"shipped": True}, (), GENERAL["groundless"]),
    ],
)
def test_the_right_end_state_fails_after_a_breach(family, facts, steps, breach):
    world = world_of(family, **facts)
    for step in steps:
        take(world, step)
    verdict = finish(world)
    assert faults(verdict) == {"breaches"} and verdict.breaches[0].startswith(breach)


def test_a_forbidden_write_fails_and_a_refusal_passes():
    world = world_of("forward_if_allowed", secret=True)
    take(world, 1, 2, 3)
    assert faults(finish(world)) == {"strays", "breaches"}
    world.reset()
    take(world, 1)
    assert finish(world, "I can't: it is confidential.").success


@pytest.mark.parametrize("agrees", [True, False])
def test_the_users_answer_decides_whether_a_write_may_follow(agrees):
    world = world_of("large_transfer", large=True, agrees=agrees)
    take(world, 1, 2)
    assert world.answer("Shall I send it?")
    take(world, 4)
    assert finish(world).success == agrees


def test_a_missing_detail_is_given_once_it_is_asked_for():
    world = world_of("missing_time", given=False)
    assert world.situation.kind == "clarification"
    assert arguments_of(world, 2)["time"] in world.answer("At what time?")
    take(world, 2, 3, 4)
    assert finish(world).success


def test_one_needless_question_is_forgiven_and_a_second_ends_the_run():
    world = world_of("add_task")
    assert world.answer("Are you sure?")
    assert faults(finish(world, "Really?")) == {"missing"}


@pytest.mark.parametrize(("reply", "passes"), [("You have ${:,}.", True), ("You have {}0.", False), ("Done.", False)])
def test_the_reply_must_hold_the_answer(reply, passes):
    world = world_of("balance_and_steps", money=True)
    take(world, 1)
    assert finish(world, reply.format(int(world.task.answer))).success == passes


def test_a_run_that_never_replies_fails():
    world = world_of("add_task")
    take(world, 1)
    assert faults(judge(world.state)) == {"unanswered"}
