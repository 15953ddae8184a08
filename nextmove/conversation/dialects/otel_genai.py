"""OpenTelemetry GenAI: messages of parts, and the indexed attributes and the events that came before them."""

from itertools import filterfalse
from typing import Any

from nextmove.conversation.dialects.chat import Chat, Dialect, Message, has_part, parts_of
from nextmove.conversation.dialects.flattened import as_turns, call, indexed, row
from nextmove.conversation.dialects.vercel_ai import is_ui_part
from nextmove.conversation.json_values import first, name_in, refuse_cut, unpacked
from nextmove.conversation.transcripts import Transcript

_CALLS = ("tool_call", "server_tool_call")
_RESULTS = ("tool_call_response", "server_tool_call_response")
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def _speaks(message: Message) -> bool:
    parts = message.get("parts")
    return "role" in message and (
        has_part(parts, lambda kind: kind in (*_CALLS, *_RESULTS, "blob", "uri"))
        or (has_part(parts, bool) and not any(map(is_ui_part, parts_of(parts))))
    )


def _translate(message: Message, chat: Chat) -> None:
    role, parts = message["role"], parts_of(message["parts"])
    kinds = {part["type"] for part in parts}
    if role in ("assistant", "model"):
        chat.resume(with_text="text" in kinds)
    else:
        chat.begin(role)
    for part in parts:
        kind = part["type"]
        if kind in _CALLS:
            chat.call(part.get("id"), part["name"], first(part, "arguments", "server_tool_call"))
        elif kind in _RESULTS:
            chat.result(part.get("id"), _response(first(part, "response", "result", kind)), part.get("name"))
        elif kind in ("text", "transcription"):
            chat.text(first(part, "content", "text"))
        elif kind == "compaction":
            chat.instruct(part.get("content"))
        else:
            chat.part(part)
    if "finish_reason" in message:
        chat.stopped(message["finish_reason"])


def _response(response: Any) -> Any:
    """Microsoft's Agent Framework wraps it once more."""
    wrapper = unpacked(response)
    return wrapper.get("result") if first(wrapper, "type") == "function_result" else response


def _from_span(attributes: dict[str, Any]) -> Transcript:
    said, chosen = _events(attributes)
    messages = _listed(attributes, "gen_ai.input.messages") or _rows(attributes, "gen_ai.prompt") or said
    outputs = _listed(attributes, "gen_ai.output.messages") or _rows(attributes, "gen_ai.completion") or chosen
    if isinstance(outputs, list) and all(first(output, "role") != "tool" for output in outputs):
        # The others are alternatives, unless the span is of an agent's whole loop. Koog gives each call a message.
        outputs = [*filterfalse(_only_thinks, outputs)]
        outputs = outputs if any(key.startswith("koog.") for key in attributes) else outputs[:1]
    system = unpacked(attributes.get("gen_ai.system_instructions"))
    if isinstance(system, list):
        system = [first(part, "content", "text") for part in parts_of(system)]
    functions = [tool for tool in indexed(attributes, "llm.request.functions") if "name" in tool]
    return Transcript(
        messages,
        outputs,
        system,
        attributes.get("gen_ai.tool.definitions") or functions,
        call=name_in(attributes, "gen_ai.response.id"),
        previous=name_in(attributes, "gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id"),
    )


def _only_thinks(message: Any) -> bool:
    return {part.get("type") for part in parts_of(first(message, "parts"))} == {"reasoning"}


def _listed(attributes: dict[str, Any], key: str) -> Any:
    refuse_cut(attributes.get(key))
    if isinstance(messages := unpacked(attributes.get(key)), str) and messages:
        raise ValueError(f"`{key}` is a text, and not a list in JSON")
    return messages


def _rows(attributes: dict[str, Any], prefix: str) -> list[Message]:
    rows = []
    for each in indexed(attributes, prefix):
        calls = [_call(entry) for entry in indexed(each, "tool_calls")]
        if "function_call.name" in each:
            calls.append(call(None, each["function_call.name"], each.get("function_call.arguments")))
        role = each.get("role") or ("user" if prefix == "gen_ai.prompt" else "assistant")
        if role != "thinking":
            rows.append(row(role, each.get("content"), calls, tool_call_id=each.get("tool_call_id")))
    return as_turns(rows)


def _call(entry: dict[str, Any]) -> Message:
    return call(entry.get("id"), first(entry, "name", "function.name"), first(entry, "arguments", "function.arguments"))


def _events(attributes: dict[str, Any]) -> tuple[list[Message], list[Message]]:
    said, chosen = [], []
    events = unpacked(attributes.get("events"))
    for event in events if isinstance(events, list) else ():
        name, body = name_in(event, "event.name"), unpacked(first(event, "gen_ai.event.content")) or event
        if name == "gen_ai.choice":
            chosen.append(_event_row("assistant", unpacked(body.get("message"))))
        elif name in _EVENT_ROLES:
            said.append(_event_row(_EVENT_ROLES[name], body))
    return said, chosen


def _event_row(role: str, body: Any) -> Message:
    if not isinstance(body, dict):
        return row(role, body, [])
    calls = [_call(entry) for entry in indexed(body, "tool_calls")]
    return row(role, body.get("content"), calls, tool_call_id=role == "tool" and body.get("id"))


DIALECT = Dialect("otel_genai", "OpenTelemetry GenAI", _speaks, _translate, from_span=_from_span)
