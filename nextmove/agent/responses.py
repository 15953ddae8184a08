"""The loop's chat messages through OpenAI's Responses API, which some models need for tools."""

from collections.abc import Iterator
from typing import Any

from nextmove.agent.llm import Message
from nextmove.conversation.apis.api import Json

ITEMS = "response_items"  # on a message: the items as they came, as a call is refused without its reasoning
_NESTED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}


def request_of(chat: Json) -> Json:
    """Nothing is stored, as the provider never sees the gate's turns."""
    body: Json = {"store": False, "include": ["reasoning.encrypted_content"]}
    body |= {_RENAMED.get(key, key): value for key, value in chat.items()}
    body["input"] = [item for message in body.pop("messages") for item in _items(message)]
    if "tools" in body:  # unlike Chat, it takes a schema for strict unless it is told
        body["tools"] = [{"strict": False} | _flat(tool) for tool in body["tools"]]
    if isinstance(choice := body.get("tool_choice"), dict):
        body["tool_choice"] = _choice(choice)
    for key in _NESTED.keys() & body.keys():
        holder, name = _NESTED[key]
        body[holder] = body.get(holder, {}) | {name: body.pop(key)}
    return body


def message_of(message: Message | None, reply: Json) -> Message:
    return (message or {"role": "assistant", "content": None}) | {ITEMS: reply["output"]}


def without_items(message: Message) -> Message:
    return {key: value for key, value in message.items() if key != ITEMS}


def _choice(choice: Json) -> Json:
    if allowed := choice.get("allowed_tools"):
        return {"type": "allowed_tools", "mode": allowed["mode"], "tools": [*map(_flat, allowed["tools"])]}
    return _flat(choice)


def _flat(tool: Json) -> Json:
    return {"type": "function", **tool["function"]} if "function" in tool else tool


def _items(message: Message) -> Iterator[Json]:
    role, content = message["role"], message.get("content")
    if ITEMS in message:
        yield from message[ITEMS]
    elif role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": _content(content, role)}
    else:
        if content:
            yield {"role": role, "content": _content(content, role)}
        for call in message.get("tool_calls") or ():
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _content(content: Any, role: str) -> Any:
    return [_part(part, role) for part in content] if isinstance(content, list) else content or ""


def _part(part: Json, role: str) -> Json:
    if part["type"] == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    if part["type"] == "file":
        return {"type": "input_file", **part["file"]}
    return part | {"type": "output_text" if role == "assistant" else "input_text"} if part["type"] == "text" else part
