"""A trained model over requests to an LLM."""

import json
from dataclasses import replace
from itertools import islice

import pytest

from nextmove import Gate
from nextmove.conversation.apis import CHAT
from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.conversation.states import chat_state
from nextmove.conversation.tools import openai_tool
from nextmove.data.synthetic import TOOLS
from nextmove.data.writing import tool_entry
from nextmove.gate.inserter import Inserter
from nextmove.gate.insertion import Request
from nextmove.gate.results import Call
from nextmove.model.engine import Model, open_engine
from tests.support.help_desk import gated_copy, tools_file

READS = {tool.name for tool in TOOLS if tool.read_only}


@pytest.fixture(scope="module")
def gated(tmp_path_factory, folder):
    return gated_copy(folder, tmp_path_factory.mktemp("gated") / "model", write_risk=0.5)


@pytest.fixture(scope="module")
def made(decisions):
    def calls(inserter, prefix="", tools=TOOLS):
        listed = [openai_tool(replace(tool, name=prefix + tool.name)) for tool in tools]
        states = (chat_state([each._replace(tool=prefix + each.tool) for each in events]) for events, _ in decisions)
        results = [inserter.decide(Request(CHAT, state | {"tools": listed})) for state in islice(states, 24)]
        return [(result.tool, json.dumps(result.arguments)) for result in results if isinstance(result, Call)]

    return calls


def names(calls):
    return {tool for tool, _ in calls}


def test_it_writes_only_with_both_a_promise_and_the_flag(gated, made, folder, tmp_path):
    assert {"find_member"} <= names(made(Inserter(gated))) <= READS
    assert names(made(Inserter(gated, allow_writes=True))) - READS
    unpromised = gated_copy(folder, tmp_path / "model")
    assert {"find_member"} <= names(made(Inserter(unpromised, allow_writes=True))) <= READS


def test_a_tools_file_overrules_the_models_hints(gated, made, tmp_path):
    assert names(made(Inserter(gated, tools_file(tmp_path, "list_loans")))) == {"list_loans"}
    assert not made(Inserter(gated, tools_file(tmp_path)))


def test_it_answers_in_the_requests_own_spelling_and_only_with_its_tools(gated, made):
    inserter = Inserter(gated)
    assert made(inserter, "mcp__desk__") == [(f"mcp__desk__{tool}", given) for tool, given in made(inserter)]
    assert "find_member" not in names(made(inserter, tools=TOOLS[1:]))


def test_a_model_without_thresholds_makes_no_call(folder, made):
    assert not made(Inserter(folder))


def test_a_part_of_the_trained_tools_still_gets_calls(gated, made):
    part = [tool for tool in TOOLS if tool.name in ("find_member", "borrow_book")]
    assert names(made(Inserter(gated), tools=part)) == {"find_member"}


@pytest.mark.parametrize(
    ("tools", "objection"),
    [
        ([*TOOLS, Tool("a"), Tool("b")], ""),
        ([*TOOLS, Tool("a"), Tool("b"), Tool("c")], "over a quarter of the tools are new since training"),
        ([replace(it, description="Edited.") if it.read_only else it for it in TOOLS], "every read is new or changed"),
    ],
)
def test_the_model_is_spared_only_where_the_gate_could_make_no_call(gated, decisions, tools, objection):
    inserter, state = Inserter(gated), chat_state(decisions[0][0])
    result = inserter.decide(Request(CHAT, state | {"tools": [*map(openai_tool, tools)]}))
    assert bool(result.probabilities) == isinstance(Gate(gated, [*map(tool_entry, tools)]).decide(state), Call)
    assert bool(result.probabilities) != bool(objection) and objection in inserter.objection(tools)
    assert not Inserter(gated, tau=0.5).objection(tools)


def test_a_forwarded_request_is_told_why_by_the_likeliest_action(folder, decisions, tmp_path):
    inserter = Inserter(gated_copy(folder, tmp_path / "model", thresholds={"read": 1.0}))
    tools = [replace(tool, description=f"{tool.description} Fast.") if tool is TOOLS[0] else tool for tool in TOOLS]
    listed, reasons = [*map(openai_tool, tools)], {}
    for events, _ in islice(decisions, 24):
        result = inserter.decide(Request(CHAT, chat_state(events) | {"tools": listed}))
        reasons[max(result.probabilities, key=result.probabilities.get)] = result.reason
    assert reasons.pop(REPLY) == "a reply is likeliest"
    assert reasons.pop("find_member") == "find_member is changed since training"
    assert reasons.keys() & READS and reasons.keys() - READS
    for name, reason in reasons.items():
        assert reason.startswith(name) and ("not sure enough" if name in READS else "not marked as a read") in reason


@pytest.mark.slow
def test_after_reading_a_reply_ahead_only_the_users_words_are_encoded(tmp_path):
    misses = []
    engine = open_engine(None, "cpu", observe=lambda _, missed: misses.append(missed))
    inserter, listed = Inserter(Model(engine), tools_file(tmp_path, *READS), tau=0.5), [*map(openai_tool, TOOLS)]

    def encoded_after(reply, is_read_ahead):
        if is_read_ahead:
            inserter.read_ahead(reply)
        misses.clear()
        events = [Event("user", "Renew my book."), Event("reply", reply), Event("user", "Yes please.")]
        inserter.decide(Request(CHAT, chat_state(events) | {"tools": listed}))
        return sum(misses)

    encoded_after("Which book?", False)
    assert encoded_after("Shall I renew Dune?", False) > 0 == encoded_after("Shall I renew Emma?", True)
