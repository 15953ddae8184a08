"""What a tool's span says of the call that it ran."""

from typing import Any, NamedTuple

from nextmove.conversation.json_values import first, name_in, unpacked
from nextmove.conversation.openai_chat import arguments_text
from nextmove.data.assembly.spans import TOOL_NAME_KEYS, Span, tool_message

_CALL_IDS = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "ai.toolCall.args", "input.value")
_RESULTS = ("gen_ai.tool.call.result", "ai.toolCall.result", "output.value", "gcp.vertex.agent.tool_response")


class ToolRun(NamedTuple):
    name: str
    arguments: str
    call_id: Any
    result: Any
    failed: bool
    where: str


def run_of(span: Span) -> ToolRun:
    given = unpacked(first(span.attributes, *_ARGUMENTS) if span.input is None else span.input)
    given = given["input"] if isinstance(given, dict) and [*given] == ["input"] else given  # as LangSmith wraps them
    result = first(span.attributes, *_RESULTS) if span.output is None else span.output
    message = tool_message(result) or {}
    if isinstance(wrapper := unpacked(result), dict) and [*wrapper] == ["output"]:
        result = wrapper["output"]
    result = message.get("content", result)
    return ToolRun(
        name_in(span.attributes, *TOOL_NAME_KEYS) or span.name,
        arguments_text(given),
        first(span.attributes, *_CALL_IDS) or message.get("tool_call_id"),
        span.error if result is None else result,
        span.failed or message.get("status") == "error",
        span.where,
    )
