"""The calls and the text of an assistant message, and the result of a call."""

import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from nextmove.agent.llm import Message
from nextmove.conversation.apis import CHAT
from nextmove.conversation.contents import as_text
from nextmove.conversation.json_values import parse_json
from nextmove.conversation.openai_chat import arguments_text, events

Functions = Mapping[str, Callable[..., Any]]


class ToolCall(NamedTuple):
    tool: str
    text: str  # the arguments, in one spelling, so that equal calls compare equal

    @property
    def arguments(self) -> dict[str, Any] | None:
        """None unless they are a JSON object."""
        with suppress(ValueError):
            if isinstance(parsed := parse_json(self.text), dict):
                return parsed
        return None


def calls_of(message: Message) -> list[ToolCall]:
    bodies = (call.get("function") or {} for call in message.get("tool_calls") or ())
    return [ToolCall(body.get("name") or "", arguments_text(body.get("arguments"))) for body in bodies]


def text_of(message: Message) -> str:
    return "".join(event.text for event in events([message]) if event.kind != "call")


def call_message(tool: str, arguments: dict[str, Any]) -> Message:
    """As the proxy writes it."""
    message: Message = CHAT.reply({}, tool, arguments)["choices"][0]["message"]
    return message


def with_ids(message: Message) -> Message:
    """Some endpoints give their calls no id, and a result needs one."""
    calls = [call | {"id": call.get("id") or _new_id()} for call in message.get("tool_calls") or ()]
    return message | {"tool_calls": calls} if calls else message


def result_of(function: Callable[..., Any], arguments: dict[str, Any]) -> str:
    try:
        value = function(**arguments)
    except Exception as error:
        return f"Error: {type(error).__name__}: {error}"
    try:
        return as_text(value)
    except (TypeError, ValueError, RecursionError):  # the call worked, and an error would invite another
        return repr(value)


def _new_id() -> str:
    return uuid.uuid4().hex[:9]  # Mistral takes nine letters and digits, and the others take anything
