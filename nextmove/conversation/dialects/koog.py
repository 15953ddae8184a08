"""Koog's telemetry: each call is a message whose content is JSON text. The history gives it the role `tool`."""

from nextmove.conversation.dialects.chat import Chat, Dialect, Message, add_calls
from nextmove.conversation.dialects.flattened import calls_as_content


def _speaks(message: Message) -> bool:
    if message.get("role") not in ("assistant", "tool") or message.get("tool_calls"):
        return False
    return bool(calls_as_content(message.get("content")))


def _translate(message: Message, chat: Chat) -> None:
    chat.resume()
    add_calls(calls_as_content(message["content"]), chat)


DIALECT = Dialect("otel_genai", "Koog", _speaks, _translate)
