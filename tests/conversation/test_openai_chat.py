from collections import Counter

import pytest

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.conversation.openai_chat import arguments_text, events
from nextmove.conversation.states import chat_state, read_state
from nextmove.data.reading import Pass
from nextmove.errors import NextmoveError

USER = {"role": "user", "content": "hi"}


def turn(*calls, text=None):
    tool_calls = [{"id": call_id, "function": {"name": name, "arguments": "{}"}} for call_id, name in calls]
    return {"role": "assistant", "content": text, "tool_calls": tool_calls}


def result(text, call_id=None, name=None):
    return {"role": "tool", "content": text, "tool_call_id": call_id, "name": name}


def read(**record):
    return next(iter(Pass([{"messages": [USER], **record}]))).episode


def test_a_turns_text_stands_after_its_calls():
    messages = [
        {"role": "developer", "content": "policy"},
        USER,
        turn(("1", "a"), ("2", "b"), text="Looking."),
        result("B", "2"),
        result("A", "1"),
        turn(("3", "c"), text=" \n"),
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "assistant", "refusal": "No."},
    ]
    assert events(messages) == (
        Event("system", "policy"),
        Event("user", "hi"),
        Event("call", "A", "a", "{}"),
        Event("call", "B", "b", "{}"),
        Event("aside", "Looking."),
        Event("call", "", "c", "{}"),
        Event("reply", ""),
        Event("reply", "No."),
    )


@pytest.mark.parametrize(
    ("messages", "texts", "lost"),
    [
        pytest.param([turn(("1", "a")), turn(("1", "b")), result("B", "1")], ["", "B"], 0, id="reused id"),
        pytest.param([turn(("", "a"), ("", "b")), result("A", ""), result("B", "")], ["A", "B"], 0, id="one id"),
        pytest.param([turn((None, "a"), (None, "b")), result("B", name="b"), result("A")], ["A", "B"], 0, id="name"),
        pytest.param([turn(("1", "a"), ("2", "b")), result("A", "x"), result("B")], ["A", "B"], 0, id="position"),
        pytest.param([turn(("1", "a")), turn(("2", "a")), result("A"), result("X")], ["", "A"], 1, id="stale call"),
        pytest.param([result("X", "1")], [], 1, id="no call"),
        pytest.param([turn(("1", "a")), turn(text="Wait."), result("A", "1")], ["", "Wait."], 1, id="after a reply"),
        pytest.param([turn(("1", "a")), turn(text="Wait."), result("A")], ["", "Wait."], 1, id="late, no id"),
        pytest.param([turn(("1", "a")), USER, result("A", "1")], ["A", "hi"], 0, id="after the user"),
        pytest.param(
            [turn(("1", "a")), turn(("2", REPLY)), result("ok", "2"), result("A", "1")], ["", "{}"], 1, id="reply call"
        ),
        pytest.param([turn(("1", REPLY), ("2", "a")), result("ok"), result("A")], ["{}", "A"], 0, id="one turn"),
    ],
)
def test_results_find_their_calls(messages, texts, lost):
    skipped = Counter()
    assert [event.text for event in events(messages, skipped)] == texts
    assert skipped.total() == lost


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"b": 1, "a": "é"}, '{"a":"é","b":1}'),
        ('{"b": 1, "a": "\\u00e9"}', '{"a":"é","b":1}'),
        ('"{\\"a\\": 1}"', '{"a":1}'),
        ('{"a": ', '{"a": '),
        ("ls -l", "ls -l"),
        (None, "{}"),
        ("", "{}"),
    ],
)
def test_arguments_have_one_spelling(arguments, text):
    assert arguments_text(arguments) == text


def test_a_call_to_the_reply_tool_is_a_reply():
    read = events([USER, turn(("1", REPLY), text="Answering."), result("sent", "1")])
    assert read == (Event("user", "hi"), Event("reply", "{}"), Event("aside", "Answering."))
    assert read_state(chat_state(read)).events == read
    router = {"user_request": "hi", "actions_taken": [{"tool": REPLY, "input": {}, "result": "sent"}]}
    assert read_state(router).events == read[:2]


def test_media_is_skipped_and_counted():
    parts = [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {}}, {"type": "text", "text": "b"}]
    skipped = Counter()
    assert events([{"role": "user", "content": parts}], skipped) == (Event("user", "a\nb"),)
    assert skipped.total() == 1


@pytest.mark.parametrize(
    ("content", "text"),
    [([{"type": "text", "text": "ok"}], "ok"), ([{"type": "toolbox"}], '[{"type":"toolbox"}]'), (0, "0"), ([], "[]")],
)
def test_a_result_may_be_parts_or_plain_json(content, text):
    assert events([turn(("1", "a")), result(content, "1")])[0].text == text


def test_legacy_and_custom_calls():
    messages = [
        {"role": "assistant", "function_call": {"name": "a", "arguments": '{"x": 1}'}},
        {"role": "function", "name": "a", "content": "A"},
        {"role": "assistant", "tool_calls": [{"type": "custom", "custom": {"name": "sh", "input": "ls"}}]},
    ]
    assert events(messages) == (Event("call", "A", "a", '{"x":1}'), Event("call", "", "sh", "ls"))
    assert read(functions=[{"name": "a"}]).tools == (Tool("a"),)


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "content": [{"type": "tool_use", "name": "a", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "content": "A"}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "a"}}]},
        {"role": "tool", "content": [{"type": "tool-result", "output": {}}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "name": "a"}]},
        {"role": "assistant", "tool_calls": [{"name": "a", "args": {}}]},
        {"role": "assistant", "tool_calls": [{"function": {}}]},
        {"type": "human", "content": "hi"},
        {"role": "narrator", "content": "hi"},
        "hi",
    ],
)
def test_other_dialects_are_refused(message):
    with pytest.raises(NextmoveError, match=r"message 2 .* OpenAI chat form"):
        events([USER, message])


def test_rewards():
    assert read().successful
    assert all(read(reward=reward).successful for reward in (None, True, 1, 1.0, 2, "1", "1.0", "True"))
    assert not any(read(reward=reward).successful for reward in (False, 0, 0.99, -1, "0", "false"))
    for reward in ("yes", "", "NaN", [1], {"score": 1}):
        with pytest.raises(NextmoveError, match="reward"):
            read(reward=reward)


def test_task_and_id():
    assert [read(task_id=task).task for task in (0, "a", None, "")] == ["0", "a", "hi", "hi"]
    assert (read(id=0).id, read().id) == ("0", "1")
