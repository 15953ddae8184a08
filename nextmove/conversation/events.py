"""What every dialect is read into: events, and the tools that an agent can call."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from nextmove.conversation.json_values import parse_json

REPLY = "respond_to_user"
Kind = Literal["system", "user", "reply", "call", "aside"]


class Event(NamedTuple):
    """A message, or a call whose `text` is its result.

    An aside is what the assistant wrote in a turn that also made calls. It stands after those calls, so that no
    decision sees the text of its own turn.
    """

    kind: Kind
    text: str
    tool: str = ""
    arguments: str = ""  # compact JSON, or the logged text where that does not parse


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)  # JSON Schema
    read_only: bool = False


def arguments_of(call: Event) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(arguments := parse_json(call.arguments), dict):
            return arguments
    return None
