"""The gate with what frameworks hand a program: their tools, messages and responses."""

import json

import pytest

from nextmove import NextmoveError
from nextmove.conversation.events import Tool
from nextmove.gate.gate import decider_of
from nextmove.gate.turns import read_turn
from tests.support.forecasts import told_gate
from tests.support.logged import turn, user

ONE = {"card": "1"}
TOOLS = [{"name": "find", "annotations": {"readOnlyHint": True}}]
CHAT = turn(("find", ONE, ""))[0]
BLOCK = {"type": "tool_use", "id": "t1", "name": "find", "input": ONE}
ITEM = {"type": "function_call", "call_id": "c1", "name": "find", "arguments": json.dumps(ONE)}
GEMINI = {"role": "model", "parts": [{"functionCall": {"name": "find", "args": ONE}}]}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}


def find(card: str) -> str:
    """Look up a member."""
    return card


def renew(title: str) -> str:
    """Renew a loan."""
    return title


def audited(taken):
    gate = told_gate(lambda _: ("find", ONE), TOOLS, shadow=True)
    gate.record(gate.decide([user("Card 1.")]), taken)
    return gate.live_risk.calls, gate.live_risk.wrong


@pytest.mark.parametrize(
    "taken",
    [
        {"choices": [{"message": CHAT}]},
        {"role": "assistant", "content": [{"type": "text", "text": "One moment."}, BLOCK]},
        {"type": "message", "role": "assistant", "content": [BLOCK], "stop_reason": "tool_use"},
        [BLOCK],
        BLOCK,
        ITEM,
        [REASONING, ITEM],
        {"object": "response", "output": [REASONING, ITEM]},
        GEMINI,
        {"candidates": [{"content": GEMINI}]},
        {"type": "ai", "content": "", "tool_calls": [{"id": "c1", "name": "find", "args": ONE}]},
        {"id": "c1", "name": "find", "args": ONE, "type": "tool_call"},
        CHAT["tool_calls"],
        {"index": 0, "message": CHAT, "finish_reason": "tool_calls"},
        [{"type": "redacted_thinking", "data": "x"}, BLOCK],
        [{"text": "One moment."}, *GEMINI["parts"]],
        [{"text": "One moment."}, {"toolUse": {"toolUseId": "t1", "name": "find", "input": ONE}}],
        {"type": "tool-call", "toolCallId": "c1", "toolName": "find", "input": ONE},
        {"part_kind": "tool-call", "tool_name": "find", "args": ONE},
    ],
)
def test_record_takes_a_turn_in_any_dialect(taken):
    assert audited(taken) == (1, 0)
    assert audited(json.loads(json.dumps(taken).replace("find", "other"))) == (1, 1)


def test_record_takes_the_providers_own_tools_and_a_turn_of_only_thought():
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
    assert [entry.event.tool for entry in read_turn([search, found, BLOCK])] == ["web_search", "find"]
    assert read_turn([REASONING]) == read_turn({"role": "assistant", "content": None})


@pytest.mark.parametrize(
    "taken", ["Hello", None, [], {}, {"type": "function_call_output", "call_id": "c1"}, user("Hi")]
)
def test_record_refuses_what_is_no_turn(taken):
    with pytest.raises(NextmoveError, match="assistant"):
        audited(taken)


@pytest.mark.slow
def test_messages_may_be_objects_or_hold_them():
    from anthropic.types import ToolUseBlock
    from langchain_core.messages import AIMessage
    from openai.types.responses import ResponseFunctionToolCall
    from pydantic_ai import ModelResponse, ToolCallPart

    gate = told_gate(lambda _: ("find", ONE), TOOLS)
    for taken in (
        {"role": "assistant", "content": [ToolUseBlock(**BLOCK)]},
        ResponseFunctionToolCall(**ITEM),
        AIMessage("", tool_calls=[{"id": "c1", "name": "find", "args": ONE}]),
        ModelResponse([ToolCallPart("find", ONE)]),
    ):
        assert audited(taken) == (1, 0)
        assert "already called" in gate.decide([user("Card 1."), taken]).reason


def agents_tools():
    from agents import function_tool

    return [function_tool(find), function_tool(renew)]


def langchain_tools():
    from langchain_core.tools import tool

    return [tool(find), tool(renew)]


def pydantic_ai_tools():
    from pydantic_ai import Tool

    return [Tool(find), Tool(renew)]


def pydantic_ai_toolset():
    from pydantic_ai import FunctionToolset

    return FunctionToolset([find, renew])


@pytest.mark.slow
@pytest.mark.parametrize("tools", [agents_tools, langchain_tools, pydantic_ai_tools, pydantic_ai_toolset])
def test_a_frameworks_tools_are_read_and_take_their_hints_from_the_model(tools):
    schema = {"type": "object", "properties": {"card": {"type": "string"}}, "required": ["card"]}
    known = [Tool("find", "Look up a member.", schema, read_only=True), Tool("renew")]
    gate = told_gate(lambda _: ("find", ONE), tools(), known)
    assert [(tool.name, tool.description, tool.read_only) for tool in decider_of(gate).tools.values()] == [
        ("find", "Look up a member.", True),
        ("renew", "Renew a loan.", False),
    ]
    assert gate.decide("Card 1.").kind == "call"
    assert told_gate(lambda _: ("find", {"card": 1}), tools(), known).decide("Card 1.").kind != "call"


@pytest.mark.slow
def test_a_tools_own_hint_outranks_the_models():
    tools = langchain_tools()
    tools[0].metadata, tools[1].metadata = {"readOnlyHint": False}, {"readOnlyHint": True}
    gate = told_gate(None, tools, [Tool("find", read_only=True)])
    assert [tool.read_only for tool in decider_of(gate).tools.values()] == [False, True]
