"""Gemini's contents, which Google's ADK puts in its spans."""

from typing import Any

from nextmove.conversation.dialects.chat import Chat, Dialect, Message, parts_of
from nextmove.conversation.json_values import first, unpacked
from nextmove.conversation.transcripts import Transcript


def _speaks(message: Message) -> bool:
    parts = message.get("parts")
    untyped = isinstance(parts, list) and all(
        "type" not in part and "part_kind" not in part for part in parts_of(parts)
    )
    is_said = message.get("role") in ("user", "model", "function", "tool")
    is_first = untyped and len(message) == 1 and all(first(part, "text") for part in parts or ())  # it needs no role
    return untyped and bool(parts) and (is_said or is_first)


def _translate(message: Message, chat: Chat) -> None:
    chat.begin("assistant" if message.get("role") == "model" else "user")
    for part in parts_of(message["parts"]):
        if call := first(part, "functionCall", "function_call"):
            chat.call(call.get("id"), call["name"], call.get("args"))
        elif result := first(part, "functionResponse", "function_response"):
            chat.result(result.get("id"), result.get("response"), result.get("name"))
        elif not part.get("thought"):
            chat.part({"type": "media"} if part.get("text") is None else {"type": "text", "text": part["text"]})


def _from_span(attributes: dict[str, Any]) -> Transcript:
    request = unpacked(attributes.get("gcp.vertex.agent.llm_request"))
    config = first(request, "config")
    response = first(unpacked(attributes.get("gcp.vertex.agent.llm_response")), "content")
    return Transcript(first(request, "contents"), response, first(config, "system_instruction"), first(config, "tools"))


DIALECT = Dialect("otel_genai", "Gemini", _speaks, _translate, from_span=_from_span)
