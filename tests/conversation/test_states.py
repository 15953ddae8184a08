import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextmove.conversation import openai_chat
from nextmove.conversation.events import Event, Tool
from nextmove.conversation.states import chat_state, read_state, router_state
from nextmove.data.episodes import Episode

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)

USER = {"role": "user", "content": "hi"}
words = st.sampled_from(["role", "content", "type", "text", "name", "function", "tool", "input", "result", "id"])
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5) | words
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=6)
texts = st.text(max_size=5)
calls = st.fixed_dictionaries(
    {
        "id": st.sampled_from([None, "1", "2"]),
        "function": st.fixed_dictionaries(
            {"name": st.sampled_from("ab"), "arguments": texts | st.dictionaries(words, st.integers(0, 9) | texts)}
        ),
    }
)
roles = st.sampled_from(["system", "user", "assistant", "tool"])
messages = st.fixed_dictionaries({"role": roles, "content": texts, "tool_calls": st.lists(calls, max_size=3)})
odd_messages = st.fixed_dictionaries(
    {"role": roles}, optional=dict.fromkeys(["content", "tool_calls", "function_call", "tool_call_id"], values)
)
keys = st.sampled_from(["messages", "user_request", "actions_taken", "assistant_said", "other"])


@quick
@given(st.lists(messages, max_size=8))
def test_a_decisions_chat_state_reads_back(chat):
    events = openai_chat.events([USER, *chat])
    for position in [*(decision.position for decision in Episode("", "", events, ()).decisions()), len(events)]:
        assert read_state(chat_state(events[:position]))[:4] == (events[:position], True, False, False)


@quick
@given(values | st.dictionaries(keys, values) | st.lists(odd_messages, max_size=4))
def test_any_json_is_a_state(state):
    assert all(isinstance(field, str) for event in read_state(state).events for field in event)


def test_the_routers_form():
    events = [
        Event("system", "policy"),
        Event("user", "first"),
        Event("call", "r" * 601, "a", '{"x":1}'),
        Event("aside", "s" * 301),
        Event("reply", "More?"),
        Event("user", "second"),
        Event("call", "r" * 600, "b", "ls"),
    ]
    state = router_state(events)
    assert state == {
        "user_request": "first\n---\nsecond",
        "actions_taken": [
            {"step": 1, "tool": "a", "input": {"x": 1}, "result": "r" * 600 + "…"},
            {"step": 2, "tool": "b", "input": "ls", "result": "r" * 600},
        ],
        "assistant_said": ["s" * 300, "More?"],
    }
    cut = events[2]._replace(text="r" * 600 + "…")
    expected = (events[1], events[5], Event("reply", "s" * 300), events[4], cut, events[6])
    assert read_state(state)[:4] == (expected, False, False, False)


def test_other_keys_lead_as_a_system_message():
    expected = (Event("system", '{"plan":"gold"}'), Event("user", "hi"))
    assert read_state({"messages": [USER], "plan": "gold", "tools": []}).events == expected
    assert read_state({"user_request": "hi", "plan": "gold", "tools": []}).events == expected
    assert read_state([USER]).events == expected[1:]


@pytest.mark.parametrize(
    ("state", "text"),
    [
        ("plain words", "plain words"),
        ({"b": 1, "a": [None]}, '{"a":[null],"b":1}'),
        ({"messages": [{"from": "human"}]}, '{"messages":[{"from":"human"}]}'),
        ({"user_request": "hi", "actions_taken": ["a"]}, '{"actions_taken":["a"],"user_request":"hi"}'),
        ([], "[]"),
        (10**30, "1" + "0" * 30),
    ],
)
def test_anything_else_is_one_user_message(state, text):
    assert read_state(state)[:3] == ((Event("user", text),), True, False)


def test_what_is_left_unread_is_flagged():
    assert read_state([{"role": "user", "content": [{"type": "image_url"}]}]).partial
    assert read_state([USER, {"role": "tool", "content": "no call"}]).partial
    assert read_state({"user_request": "hi", "actions_taken": [{"tool": "a", "output": "A"}]}).partial
    deep = []
    for _ in range(100_000):
        deep = [deep]
    assert read_state(deep).partial


FIND = {"name": "find", "parameters": {"type": "object", "required": ["title"]}}


@pytest.mark.parametrize(
    "state",
    [
        {"messages": [USER], "tools": [{"type": "function", "function": FIND}]},
        {"messages": [USER], "functions": [FIND]},
        {"messages": [USER], "tools": [{"name": "find", "input_schema": FIND["parameters"]}]},
        {"messages": [USER], "tools": {"find": {"inputSchema": FIND["parameters"]}}},
        {"input": [{"type": "additional_tools", "tools": [FIND]}, USER]},
        {"contents": [{"role": "user", "parts": [{"text": "hi"}]}], "tools": [{"functionDeclarations": [FIND]}]},
        {"conversations": [{"from": "human", "value": "hi"}], "tools": json.dumps([FIND])},
        [{"from": "system", "value": f"<tools>{json.dumps(FIND)}</tools>"}, {"from": "human", "value": "hi"}],
        {"steps": [{"source": "user", "message": "hi"}], "agent": {"tool_definitions": [FIND]}},
        {"user_request": "hi", "tools": [FIND]},
    ],
)
def test_a_states_tools_are_read_in_every_dialect(state):
    read = read_state(state)
    assert read.tools == (Tool("find", parameters=FIND["parameters"]),)
    assert read.events == (Event("user", "hi"),)


def test_a_catalog_beside_a_request_of_no_known_form_is_not_read_as_its_text():
    state = read_state({"request": "Weigh it.", "tools": [{"name": "weigh", "parameters": {"type": "object"}}]})
    assert ([tool.name for tool in state.tools], "object" in state.events[0].text) == (["weigh"], False)
    assert "hammer" in read_state({"request": "Pack these.", "tools": [{"name": "hammer"}]}).events[0].text


@pytest.mark.parametrize("depth", [300, 1000, 100_000])
def test_a_result_that_is_nested_too_deeply_is_marked(depth):
    deep = []
    for _ in range(depth):
        deep = [deep]
    asked = {"role": "user", "content": "Go."}
    for result in (deep, {"a": deep}, "[" * depth + "]" * depth):
        chat = [{"role": "assistant", "tool_calls": [{"function": {"name": "a"}}]}, {"role": "tool", "content": result}]
        use, answer = {"type": "tool_use", "name": "a"}, {"type": "tool_result", "content": result}
        blocks = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [answer]}]
        router = {"user_request": "Go.", "actions_taken": [{"tool": "a", "result": result}]}
        assert all(read_state(state).unreadable for state in ([asked, *chat], [asked, *blocks], router))
    assert not read_state([asked, chat[0], {"role": "tool", "content": str([[]] * depth)}]).unreadable
