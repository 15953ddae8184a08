"""One short episode, in the less usual ways that each format allows."""

import gzip
import json

import pytest

from nextmove.conversation.events import REPLY, Event
from nextmove.conversation.states import read_state
from nextmove.errors import NextmoveError
from tests.support.in_dialects import actions, read

USER, DONE = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "done"}
CALLS = [{"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}]
CALL, RESULT = {"role": "assistant", "tool_calls": CALLS}, {"role": "tool", "tool_call_id": "1", "content": "ok"}
CHAT = [USER, CALL, RESULT, DONE]
USE = {"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}}
ITEM = {"type": "function_call", "call_id": "1", "name": "f", "arguments": '{"x": 1}'}
EVENTS = (Event("user", "hi"), Event("call", "ok", "f", '{"x":1}'), Event("reply", "done"))


def said(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def shared(text):
    turns = (("human", "hi"), ("gpt", text), ("tool", "ok"), ("gpt", "done"))
    return {"conversations": [{"from": role, "value": value} for role, value in turns]}


def span(asked, answer, **fields):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": asked, "gen_ai.output.messages": answer}
    return {"traceId": "t", "spanId": "1", "name": "chat", "attributes": attributes, **fields}


@pytest.mark.parametrize(
    "record",
    [
        json.dumps({"messages": CHAT}),
        [{"messages": CHAT}],
        {"conversations": [{"messages": CHAT}]},
        {"params": {"messages": CHAT}},
        {"input": "hi", "output": CHAT[1:]},
        {"messages": [USER], "responseMessages": CHAT[1:]},
        {"messages": [USER], "result": {"response": {"messages": CHAT[1:]}}},
        {"rows": [{"session_id": "s", "message": json.dumps(message)} for message in CHAT]},
        {"messages": CHAT, "tools": [{"type": "mcp_toolset", "mcp_server_name": "s"}, {"googleSearch": {}}]},
        {"messages": [USER, CALL | {"tool_calls": json.dumps(CALLS)}, RESULT, DONE | {"tool_calls": "[]"}]},
        {"messages": [USER, CALL | {"tool_calls": [{"name": "f", "parameters": {"x": 1}}]}, RESULT, DONE]},
        {"messages": [USER, said("<think>Call f.</think>"), CALL, RESULT, said("Over.</think>\n\ndone")]},
        {"messages": [USER, said(None, reasoning_content="Call f."), CALL, RESULT, DONE]},
        {"messages": [USER, {"type": "ai", "content": "", "tool_call_chunks": [USE | {"args": '{"x":1}'}]}, *CHAT[2:]]},
        {"input": [USER, ITEM | {"type": "hosted_tool_call", "output": "ok"}, DONE]},
        shared('<tool_call>{"name": "g"}</tool_call></think><tool_call>{"name": "f", "arguments": {"x": 1}}'),
        shared("<tool_call>\n<function=f>\n<parameter=x>\n1\n</parameter>\n</function>\n</tool_call>"),
        shared("""<functioncall> {"name": "f", "arguments": '{"x": 1}'}"""),
    ],
)
def test_the_same_episode(record, tmp_path):
    (log := tmp_path / "log.jsonl").write_text(json.dumps(record))
    episodes, skipped = read(log)
    assert ([episode.events for episode in episodes], skipped) == ([EVENTS], {})


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16(tmp_path, encoding, pack):
    records = [{"id": str(number), "messages": [USER, said("𝄞é" * 3000)]} for number in range(20)]
    for text in (json.dumps(records, ensure_ascii=False, indent=1), "\r\n".join(map(json.dumps, records))):
        (log := tmp_path / "log.json").write_bytes(pack(f"\ufeff{text}".encode(encoding)))
        assert read(log) == read(*records)


@pytest.mark.parametrize(
    "turn",
    [
        [said([{"type": "text", "text": "I will call f."}]), said([USE])],
        [*(said(text, type="message", phase="commentary") for text in ("Well.", "I will call f.")), ITEM],
    ],
)
def test_a_turns_text_in_earlier_rows_is_no_reply(turn):
    assert actions(read({"messages": [USER, *turn]})[0]) == [["f"]]


@pytest.mark.parametrize("output", [CALLS, CALLS[0], USE, {"function_call": CALLS[0]["function"]}])
def test_a_call_without_its_message_is_no_reply(output):
    observation = {"id": "1", "type": "GENERATION", "input": [USER], "output": json.dumps(output)}
    empty = {"trace": {"id": "e"}, "observations": []}
    assert actions(read(empty, {"trace": {"id": "t"}, "observations": [observation]})[0]) == [["f"]]


def test_spans_of_other_shapes():
    thought = {"role": "assistant", "parts": [{"type": "reasoning", "content": "Call f."}]}
    flat = span([USER], [thought, CALL], startTime="10.5")
    assert actions(read(flat.pop("attributes") | flat)[0]) == [["f"]]
    nameless = [span([USER], [CALL], spanId=None), span([USER | {"content": "bye"}], [DONE], spanId=None)]
    assert actions(read({"resourceSpans": [{"scopeSpans": [{"spans": nameless}]}]})[0]) == [["f"], [REPLY]]


def test_each_step_of_atif_is_a_turn_with_all_its_results():
    step = {"source": "agent", "message": "", "tool_calls": [{"tool_call_id": "1", "function_name": "f"}]}
    results = {"results": [{"source_call_id": "1", "content": text} for text in "ab"]}
    [episode], _ = read({"steps": [{"source": "user", "message": "hi"}, step | {"observation": results}, step, step]})
    assert ([event.text for event in episode.events], episode.joined) == (["hi", "a\nb", "", ""], frozenset())


def test_what_is_no_step_makes_none():
    parts = [{"role": "assistant", "parts": [{"type": "step-start"}]}, said("Write <tool_call> and a name.")]
    assert actions(read({"messages": [USER, *parts]})[0]) == [[REPLY]]
    assert actions(read(shared("Write <tool_call> and a name."))[0]) == [[REPLY, REPLY]]
    states = ({"thread_id": "t", "values": {"messages": CHAT[:end]}} for end in range(5))
    assert actions(read(*states)[0]) == [["f", REPLY]]


def test_requests_with_ids_of_their_own_are_one_episode():
    assert len(read(*({"id": end, "request": {"messages": CHAT[:end]}} for end in (1, 3)))[0]) == 1


def test_rewards_in_other_places(tmp_path):
    rows = [message | {"run_id": run, "task_id": "t", "reward": run} for run in (0, 1) for message in CHAT]
    records = [{"messages": CHAT, "metadata": {"reward": 0}}, {"traj": [], "reward": 0}]
    assert [each.successful for each in read({"rows": rows}, *records)[0]] == [False, True, False, False]
    (sheet := tmp_path / "outcomes.csv").write_text("run_id,reward\n7.0,incorrect\n")
    [episode], skipped = read({"run_id": 7, "messages": CHAT}, outcomes=sheet)
    assert (episode.successful, skipped) == (False, {})


@pytest.mark.parametrize(
    ("record", "note"),
    [
        ({"messages": CHAT, "success": False}, "a key that may be one"),
        ({"messages": [USER | {"tool_calls": CALLS}]}, "not the assistant's"),
        ({"messages": [USER, {"type": "ai", "content": "", "invalid_tool_calls": [{"args": "?"}]}]}, "name no tool"),
        ({"messages": [USER, CALL, RESULT | {"content": [{"type": "document", "source": {}}]}]}, "not text"),
    ],
)
def test_what_is_left_unread_is_counted(record, note):
    [kind] = read(record)[1]
    assert note in kind


def test_what_cannot_be_read_is_named(tmp_path):
    with pytest.raises(NextmoveError, match="message 2 has `tool_call`"):
        read({"messages": [USER, said("", tool_call=CALLS[0])]})
    (log := tmp_path / "log.jsonl").write_bytes(b"PK\x03\x04")
    with pytest.raises(NextmoveError, match="Unpack it first"):
        read(log)


@pytest.mark.parametrize(
    "state", [{"model": "m", "input": "hi"}, {"tools": [], "prompt": "hi"}, {"all_messages": [USER]}]
)
def test_a_first_request_is_a_state(state):
    assert read_state(state).events == EVENTS[:1]
