"""The replay of a whole episode and its bill, worked out by hand, with a scripted gate."""

import json
from dataclasses import replace

import pytest

from nextmove import Call, Escalate
from nextmove.conversation.events import Event, Tool
from nextmove.conversation.receipts import Receipt
from nextmove.cost import Prices, Usage
from nextmove.data.episodes import Episode
from nextmove.gate.bill import tokens_of_tools
from nextmove.gate.saving import Saving, saving_of, summary

TOOLS = (Tool("read", read_only=True), Tool("send"))
CATALOG, CALL = tokens_of_tools(TOOLS), 5  # tokens: a call with no result is 20 characters


def sized(kind, tokens):
    return Event(kind, "x" * (4 * tokens - len(kind)))


def logged(tool, key):
    return Event("call", "r" * 380, tool, json.dumps({"id": key}, separators=",:"))  # 100 tokens


EVENTS = (
    *(sized("system", 1000), sized("user", 100), logged("read", "aaa"), sized("reply", 20), sized("user", 100)),
    *(logged("read", "bbb"), logged("send", "ccc"), logged("read", "ddd"), sized("reply", 20)),
)
EPISODE = Episode("one", "task", EVENTS, TOOLS)


def saving(script, episode=EPISODE, **more):
    """`script` has the calls to make by the length of the state."""

    def decide(events):
        saving.seen.append(events)
        tool, _, key = script.get(len(events), "").partition(" ")
        return Call(tool=tool, arguments={"id": key}, reason="") if tool else Escalate(reason="")

    saving.seen = []
    return saving_of(decide, episode, {"": 300}, **more)


def test_with_no_gate_each_request_finds_the_one_before_it_in_the_cache():
    prompts = [CATALOG + tokens for tokens in (1000, 1100, 1200, 1320, 1420, 1520, 1620)]
    found = saving({})
    assert found.bill * 1e6 == pytest.approx(0.1 * sum(prompts[:-1]) + 620 + 5 * (4 * CALL + 40))
    assert (found.turns, found.turns_saved, found.bill_saved) == (6, 0, pytest.approx(0))


def test_a_saved_turn_saves_its_cached_prompt_and_its_output_but_not_its_new_tokens():
    found = saving({2: "read aaa"})
    assert (found.turns_saved, found.needless) == (1, 0)
    assert found.bill_saved * 1e6 == pytest.approx(0.1 * (CATALOG + 1100) + 5 * CALL)


def test_a_read_before_the_next_write_is_right_and_the_agent_then_skips_it():
    found = saving({2: "read aaa", 3: "read bbb"})
    assert (found.calls, found.needless, found.turns_saved) == (2, 0, 2)
    assert saving.seen[-1].count(EVENTS[5]) == 1 and len(saving.seen[-1]) == len(EVENTS) - 1


def test_a_read_after_the_next_write_is_needless_and_is_paid_in_every_later_prompt():
    found = saving({2: "read ddd"})
    assert (found.needless, found.turns_saved) == (1, 0)
    assert -found.bill_saved * 1e6 == pytest.approx((300 + CALL) * (1 + 0.1 * 5))


def test_a_write_is_right_only_in_its_own_turn():
    assert saving({2: "send ccc"}).wrong_writes == 1
    assert saving({6: "send ccc"}).wrong_writes == 0


def test_half_a_parallel_turn_saves_only_that_calls_output():
    both = replace(EPISODE, events=(*EVENTS[:3], EVENTS[5], EVENTS[8]), joined=frozenset({3}))
    assert (saving({2: "read bbb"}, both).turns_saved, saving({2: "read bbb", 3: "read aaa"}, both).turns_saved) == (
        0,
        1,
    )
    assert saving({2: "read bbb"}, both).bill_saved * 1e6 == pytest.approx(5 * CALL - 0.1 * 100)


def test_what_a_gate_did_in_a_decision_log_does_not_make_a_read_right():
    assert saving({2: "read bbb"}, replace(EPISODE, unchecked=frozenset({5}))).needless == 1


@pytest.mark.parametrize(
    ("first", "second", "saved"),
    [
        (Usage(plain=2000, output=300), Usage(plain=2100, output=10), 2000 * 2 + 300 * 10),
        (Usage(read=1500, written=500, output=300), Usage(read=2000, written=100, output=10), 2000 * 0.2 + 300 * 10),
    ],
    ids=["no cache", "a cache"],
)
def test_logged_usage_and_time_are_used(first, second, saved):
    receipts = {2: Receipt(first, "llm", seconds=3), 3: Receipt(second, "llm", seconds=1)}
    episode = replace(EPISODE, events=EVENTS[:4], receipts=receipts)
    found = saving({2: "read aaa"}, episode, pricing={"llm": Prices(2, 10, 0.2, 2.5, 4)}.__getitem__)
    assert (found.bill_saved * 1e6, found.measured) == (pytest.approx(saved), 2)
    assert summary([found])["waiting_saved"] == 0.75


def test_intervals_draw_whole_tasks():
    def runs(tasks):
        return [
            Saving(task, 1, 0, 2, 1, 10, saved, 0, 0, 0, 0)
            for task, saved in zip(tasks, [5] * 9 + [-1] * 9, strict=True)
        ]

    assert summary(runs("abcdefghijklmnopqr"))["intervals"]["bill_saved"][0] > 0
    assert summary(runs("a" * 9 + "b" * 9))["intervals"]["bill_saved"] == pytest.approx([-0.1, 0.5])
    assert summary(runs("a" * 18))["intervals"]["bill_saved"] is None
    assert summary([])["bill_saved"] == 0
