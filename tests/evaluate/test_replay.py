"""The replay's arithmetic, with a scripted gate in place of a model."""

import json

import pytest

from nextmove import Call, Escalate, Narrow, Reply
from nextmove.data.logs import iter_episodes
from nextmove.evaluate.replay import replay
from nextmove.evaluate.savings import Savings
from nextmove.evaluate.verdict import verdict_in_words
from nextmove.gate.goal import WORTH_IT
from nextmove.gate.saving import Saving

TOOLS = [{"name": "get", "annotations": {"readOnlyHint": True}}, {"name": "put"}]
ASK, SAY = Escalate(reason=""), Reply(reason="")


def turn(*calls):
    made = [{"id": key, "function": {"name": name, "arguments": json.dumps({"id": key})}} for name, key in calls]
    return [{"role": "assistant", "tool_calls": made}, *({"role": "tool", "content": f"got {k}"} for _, k in calls)]


MESSAGES = [
    {"role": "user", "content": "Go. " * 50},
    *turn(("get", "a"), ("get", "b")),
    *turn(("get", "c")),
    *turn(("put", "d")),
    {"role": "assistant", "content": "Done."},
]
EPISODE = next(iter_episodes([{"id": "one", "messages": MESSAGES, "tools": TOOLS}]))


def call(tool, key):
    return Call(tool=tool, arguments={"id": key}, reason="")


@pytest.fixture
def report():
    def replayed(*results, bills_saved=(0,), risk=0.1):
        script, savings = iter(results), Savings()
        turns = list(replay(lambda events: replayed.seen.append(events) or next(script), EPISODE))
        for task, saved in enumerate(bills_saved):
            savings.add(EPISODE, turns, Saving(str(task), 0, 0, 4, 0, 100, saved, 8, 2, 0, 0))
        assert next(script, None) is None
        return savings.report(risk, None, in_money=True) | {"idle": False}

    replayed.seen = []
    return replayed


def figures(report):
    return report["coverage"], report["risk"], report["turns_saved"]


def test_a_parallel_turn_is_saved_in_any_order_and_its_results_come_one_by_one(report):
    assert figures(report(call("get", "b"), call("get", "a"), call("get", "c"), ASK, SAY)) == (0.5, 0, 0.5)
    assert [[event.text for event in events[1:]] for events in report.seen[:2]] == [[], ["got b"]]


def test_half_a_turn_saves_nothing(report):
    assert figures(report(call("get", "a"), ASK, ASK, ASK, ASK)) == (0.25, 0, 0)


def test_a_repeat_another_turns_call_and_other_arguments_are_wrong(report):
    result = report(call("get", "a"), call("get", "a"), call("put", "d"), call("put", "x"), call("get", "a"))
    assert figures(result) == (1, 0.8, 0)
    assert result["wrong_calls"] == {"recoverable": 2, "irreversible": 2}
    assert result["write_turns"] == 0.25
    assert list(verdict_in_words(result))[-1].startswith("Verdict: the gate would not pay")


def test_escalating_everything_saves_nothing(report):
    result = report(ASK, ASK, ASK, ASK)
    assert (result["input_tokens_saved"], result["pays"]) == (0, False)
    assert result["cost"] == {"without": 100, "with": 100}


def test_hiding_the_right_tool_costs_a_second_call(report):
    right, wrong = (Narrow(tools=(name,), cheap=True, reason="") for name in ("get", "put"))
    assert report(right, ASK, ASK, ASK)["input_tokens_saved"] > 0 > report(wrong, ASK, ASK, ASK)["input_tokens_saved"]


@pytest.mark.parametrize(
    ("bills_saved", "pays"),
    [((2, 3, 1, 2), True), ((30, -9, -9, 1), False), ((-1, -2), False), ((0, 0), False), ((40,), False)],
    ids=["lower", "lower by chance", "higher", "the same", "one task"],
)
def test_it_pays_only_if_the_bill_is_shown_to_be_lower(report, bills_saved, pays):
    narrow = Narrow(tools=("get",), cheap=True, reason="")  # it would save input tokens, if there were no cache
    result = report(narrow, narrow, ASK, SAY, bills_saved=bills_saved)
    assert (result["pays"], result["bill_saved"]) == (pays, pytest.approx(sum(bills_saved) / 100 / len(bills_saved)))
    assert result["seconds"] == {"without": 8 * len(bills_saved), "with": 6 * len(bills_saved)}


def test_a_goals_reads_are_not_held_against_the_promise(report):
    guess = Call(tool="get", arguments={"id": "x"}, reason=WORTH_IT)
    result = report(guess, call("get", "c"), ASK, ASK, bills_saved=(2, 3))
    assert (result["risk"], result["task_risk"], result["pays"]) == (0.5, 0, True)
    assert not report(call("get", "x"), call("get", "c"), ASK, ASK, bills_saved=(2, 3))["pays"]
