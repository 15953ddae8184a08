"""A model's response as messages, from within whatever its client or its tracer wrapped it in."""

from typing import Any

from nextmove.conversation.dialects import speaker
from nextmove.conversation.dialects.chat import Message
from nextmove.conversation.json_values import first, name_in, refuse_cut, unpacked
from nextmove.conversation.receipts import receipt_in
from nextmove.conversation.requests import is_message
from nextmove.conversation.streams import assembled, is_stream
from nextmove.conversation.transcripts import Transcript

_INNER_KEYS = ("body", "output", "response", "message", "messages", "responseMessages", "steps")
_MOST_WRAPPERS = 8
STOPS_TO_CALL = ("tool_calls", "tool_call", "tool-calls", "tool_use", "function_call")


def read_response(transcript: Transcript) -> list[Any] | None:
    """The messages in it, or None if it has no known form. What else it says goes into the transcript."""
    refuse_cut(value := transcript.response)
    for _ in range(_MOST_WRAPPERS):
        text, value = value, unpacked(value)
        if is_stream(value):
            if (value := assembled(value)) is None:
                return None
        elif isinstance(value, list) and value and isinstance(value[0], list):
            value = value[0]
        elif isinstance(value, list):
            if first(value[0] if value else None, "message", "generations") and not is_message(value[0]):
                value = value[0]  # the others are alternatives
            else:
                return _listed(value, text)
        elif not isinstance(value, dict):
            return [] if value is None else _said(value)
        elif "role" in value or (speaker(value) and "output" not in value):
            return [value]
        else:
            _note_details(value, transcript)
            inner = first(value, "choices", "candidates", "generations", "kwargs")
            inner = inner[0] if isinstance(inner, list) and inner else inner
            if inner is None and isinstance(first(value, "response"), dict) and first(value["response"], "messages"):
                inner = value["response"]["messages"]
            inner = inner or next((value[key] for key in _INNER_KEYS if _is_content(value.get(key))), None)
            if inner is None:
                return _bare(value, text)
            value = inner
    return None


def _is_content(value: Any) -> bool:
    return isinstance(unpacked(value), list | dict)


def _note_details(response: dict[str, Any], transcript: Transcript) -> None:
    transcript.receipt = transcript.receipt.with_providers(receipt_in(response))
    reason = first(response, "finish_reason", "stopReason", "finishReason")
    if reason in ("length", "max_tokens", "MAX_TOKENS") or response.get("status") == "incomplete":
        transcript.unfinished = True
    transcript.stops_to_call |= reason in STOPS_TO_CALL
    if response.get("object") == "response" or ("id" in response and "output" in response):
        transcript.call = name_in(response, "id")
        transcript.previous = transcript.previous or name_in(response, "previous_response_id")
        transcript.system = transcript.system or response.get("instructions")
        transcript.tools = transcript.tools or response.get("tools")


def _listed(items: list[Any], logged: Any) -> list[Any] | None:
    if all(map(is_message, items)):
        return items
    if all(first(item, "toolName") for item in items):
        return [{"role": "assistant", "toolCalls": items}]
    if all(first(first(item, "function"), "name") for item in items):
        return [{"role": "assistant", "tool_calls": items}]
    if all(first(item, "type") for item in items) and any(
        first(item, "text", "input", "thinking") is not None for item in items
    ):
        return _said(items)
    if all(isinstance(first(item, "content"), list) for item in items):  # steps, each with its calls and results
        return [{"role": "assistant", "content": item["content"]} for item in items]
    return _said(logged) if isinstance(logged, str) else None


def _bare(response: dict[str, Any], logged: Any) -> list[Any] | None:
    """One that holds no message: a failure, an assistant's message without its role, or an answer in JSON."""
    if response.get("error") or str(first(response, "status_code", "status"))[0] in "45":
        return []
    if is_message(content := response.get("content")):
        return [content]
    if response.get("type") == "tool_use" or first(response, "toolName") or first(response.get("function"), "name"):
        return _listed([response], logged)
    if not response.keys().isdisjoint({"content", "tool_calls", "toolCalls", "function_call"}):
        return [{"role": "assistant", "content": response.get("text")} | response]
    return _said(response["text"]) if "text" in response else _said(logged) if isinstance(logged, str) else None


def _said(content: Any) -> list[Message]:
    return [{"role": "assistant", "content": content}]
