"""OpenInference: chat messages, flattened into a span's attributes."""

from typing import Any

from nextmove.conversation.dialects.chat import Chat, Dialect, Message, has_part
from nextmove.conversation.dialects.flattened import as_turns, call, flattened, indexed, row
from nextmove.conversation.json_values import first, name_in, unpacked
from nextmove.conversation.reprs import message_in
from nextmove.conversation.transcripts import Transcript

_ROLES = {"model": "assistant", "ai": "assistant", "human": "user"}


def _speaks(message: Message) -> bool:
    return "message.role" in message


def _translate(message: Message, chat: Chat) -> None:
    chat.plain(_row(flattened(message)))


def _row(flat: dict[str, Any], role: str = "user") -> Message:
    calls = [_call(entry) for entry in indexed(flat, "message.tool_calls")]
    if "message.function_call_name" in flat:
        calls.append(call(None, flat["message.function_call_name"], flat.get("message.function_call_arguments_json")))
    parts = []
    for part in indexed(flat, "message.contents"):
        kind = part.get("message_content.type", "text")
        if kind == "tool_use":  # it repeats `tool_calls`, in order with the text
            calls += [] if _call(part) in calls or "tool_call.function.name" not in part else [_call(part)]
        elif kind != "reasoning":
            parts.append({"type": kind, "text": part.get("message_content.text")})
    role, call_id = flat.get("message.role") or role, flat.get("message.tool_call_id")
    role = role.removeprefix("MessageRole.").lower().replace("_", "-") if role.startswith("MessageRole.") else role
    role = "tool" if call_id and not calls else _ROLES.get(role, role)  # Anthropic's results come as the user
    return row(role, flat.get("message.content") or parts or None, calls, tool_call_id=call_id, name=_name(flat, role))


def _name(flat: dict[str, Any], role: str) -> Any:
    return flat.get("message.name") if role in ("tool", "function") else None


def _call(entry: dict[str, Any]) -> Message:
    return call(*(entry.get(f"tool_call.{key}") for key in ("id", "function.name", "function.arguments")))


def _from_span(attributes: dict[str, Any]) -> Transcript:
    if attributes.get("openinference.span.kind", "LLM") != "LLM" or not any(map(_is_own, attributes)):
        return Transcript()
    rows = indexed(attributes, "llm.input_messages")
    outputs = [_row(flat, "assistant") for flat in indexed(attributes, "llm.output_messages")]
    request, response = unpacked(attributes.get("input.value")), unpacked(attributes.get("output.value"))
    if isinstance(shown := first(request, "messages"), list):
        request = request | {"messages": [*map(message_in, shown)]}
    settings = unpacked(attributes.get("llm.invocation_parameters"))
    tools = [tool["tool.json_schema"] for tool in indexed(attributes, "llm.tools") if "tool.json_schema" in tool]
    return Transcript(
        request if _is_fuller(request, rows) else as_turns([*map(_row, rows)]),
        as_turns(outputs[:1] if first(response, "choices") else outputs) or response,
        tools=tools or first(request, "tools", "functions") or first(settings, "tools", "functions"),
        call=name_in(response, "id"),
        previous=name_in(settings, "previous_response_id"),
    )


def _is_fuller(request: Any, rows: list[dict[str, Any]]) -> bool:
    """A limit on attributes cuts a long history, and a row has room for only one of Anthropic's results."""
    raw = first(request, "messages", "input") or request
    if not isinstance(raw, list) or not raw:
        return not rows
    raw = raw[0] if isinstance(raw[0], list) else raw
    if rows and not all(isinstance(each, dict) for each in raw):
        return False
    results = any(has_part(first(each, "content"), lambda kind: kind == "tool_result") for each in raw)
    return results or len(raw) > sum("message.role" in flat for flat in rows)


def _is_own(key: str) -> bool:
    return key.startswith(("openinference.", "llm.input_messages", "llm.output_messages"))


DIALECT = Dialect("openinference", "OpenInference", _speaks, _translate, from_span=_from_span)
