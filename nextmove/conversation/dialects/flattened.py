"""Span attributes whose dotted keys stand for lists and objects."""

from typing import Any

from nextmove.conversation.dialects.chat import Message, has_part
from nextmove.conversation.json_values import first, unpacked
from nextmove.conversation.openai_chat import may_be_calls

_BLOCKS = ("text", "tool_use", "tool_result", "thinking", "image_url", "input_text", "output_text")


def indexed(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The objects under `prefix.0.`, `prefix.1.` and so on, by number, or those of a list under `prefix` itself."""
    items: dict[int, dict[str, Any]] = {}
    start = prefix + "."
    for key, value in attributes.items():
        if key.startswith(start):
            number, _, rest = key[len(start) :].partition(".")
            if number.isdecimal():
                items.setdefault(int(number), {})[rest] = value
    if not items and isinstance(listed := unpacked(attributes.get(prefix)), list):
        return [flattened(item) for item in listed if isinstance(item, dict)]
    return [items[number] for number in sorted(items)]


def flattened(value: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every object stays under its own key too, as it may be a value such as a schema."""
    flat = {}
    for key, inner in value.items():
        flat[prefix + key] = inner
        if isinstance(inner, dict):
            flat |= flattened(inner, f"{prefix}{key}.")
    return flat


def row(role: Any, content: Any, calls: list[Message], **fields: Any) -> Message:
    """A chat message. Instrumentors write a list of parts as JSON text."""
    if not calls and role in ("assistant", "tool") and (calls := calls_as_content(content)):
        role, content, fields = "assistant", None, {}
    if has_part(parts := unpacked(content), lambda kind: kind in _BLOCKS):
        content = parts
    message = {"role": role, "content": content} | {key: value for key, value in fields.items() if value}
    return message | {"tool_calls": calls} if calls else message


def calls_as_content(content: Any) -> list[Message]:
    """Koog logs a call as a message's text. A tool may return a list of functions too, but not with arguments."""
    listed = unpacked(content) if isinstance(content, str) and may_be_calls(content) else None
    if isinstance(listed, list) and all(first(each, "type") == "function" and "id" in each for each in listed):
        return listed if all(first(each.get("function"), "arguments") is not None for each in listed) else []
    return []


def call(call_id: Any, name: Any, arguments: Any) -> Message:
    return {"id": call_id, "function": {"name": name, "arguments": arguments}}


def as_turns(messages: list[Message]) -> list[Message]:
    """A turn's text and each of its calls may be rows of their own, and its reasoning an empty one."""
    turns: list[Message] = []
    for message in messages:
        last = turns[-1] if turns and turns[-1]["role"] == message["role"] == "assistant" else None
        if last and not (last["content"] and message["content"]):
            calls = [*last.get("tool_calls", ()), *message.get("tool_calls", ())]
            turns[-1] = row("assistant", last["content"] or message["content"], calls)
        else:
            turns.append(message)
    return turns
