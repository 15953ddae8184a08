"""What the three APIs have in common: when a turn may be inserted, and how one is written and read."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from nextmove.conversation.apis import sse
from nextmove.conversation.apis.call_ids import new_call_id
from nextmove.conversation.apis.repairs import Repairs
from nextmove.conversation.contents import as_text, content_text
from nextmove.conversation.dialects import translate
from nextmove.conversation.events import Tool
from nextmove.conversation.tools import parse_tools
from nextmove.cost import Usage
from nextmove.errors import NextmoveError

Json = dict[str, Any]

# The modules index into requests and replies freely, and one of another shape raises one of these.
MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, RecursionError, NextmoveError)
MALFORMED = "the request is malformed"
NOT_TEXT = "the conversation has parts that are not text"
NOT_FUNCTIONS = "a tool is built in, custom or deferred"
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_LEAST_TOKENS = 32  # below it, a client is probing its key or warming a cache


class Turn(NamedTuple):
    """One answer of the LLM."""

    message: Json | None  # in chat form, without reasoning
    usage: Usage | None  # None where it was not reported
    cut: bool  # it was stopped early, so its arguments may be partial
    model: str


class Api(ABC):
    name: ClassVar[str]
    path: ClassVar[str]  # below /v1
    _named_events: ClassVar[bool] = True
    # The fields that leave a tool call as good an answer as the LLM's. Any other is an obstacle, unless it is empty.
    _harmless: ClassVar[frozenset[str]]
    _defaults: ClassVar[Json] = {}  # of the other fields, the values that ask for nothing

    def obstacle(self, body: Json, messages: Sequence[Json], tools: Sequence[Tool] = ()) -> str:
        """Why only the LLM can answer this request, or nothing. `messages` and `tools` are what was read of it."""
        try:
            return (
                self._unknown_field(body)
                or self._own_obstacle(body)
                or self._tools_obstacle(body, tools)
                or _history_obstacle(messages)
            )
        except MISSHAPEN:
            return MALFORMED

    def tools(self, body: Json) -> tuple[Tool, ...]:
        return parse_tools(body.get("tools") or [])

    def reply(self, body: Json, tool: str, arguments: Json) -> Json:
        """An inserted turn. Its usage is zero, as Claude Code would compact its history on an inflated count."""
        function = {"name": tool, "arguments": json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))}
        call = {"id": new_call_id(), "type": "function", "function": function}
        return self.written(body, {"role": "assistant", "content": None, "tool_calls": [call]}, Usage())

    def content(self, body: Json, reply: Json) -> tuple[str, bytes]:
        """A reply's content type and bytes, as a stream if the request asks for one."""
        if body.get("stream"):
            return "text/event-stream", self.framed(self.events(body, reply))
        return "application/json", encoded(reply)

    def framed(self, events: Iterable[Json]) -> bytes:
        return b"".join(sse.frame(event, self._named_events) for event in events)

    def broken(self, message: str) -> bytes:
        """The event that makes a client raise, where it would take a stream that just stops for a whole one."""
        return sse.frame(self._error_event(message), self._named_events)

    def repaired(self, body: Json, repairs: Repairs) -> Json | None:
        """The request with what its inserted turns need, or None if it can go as it is."""
        return None

    @abstractmethod
    def messages(self, body: Json) -> list[Json]:
        """The history in chat form, with the system prompt and the calls' ids."""

    @abstractmethod
    def callable_tools(self, body: Json) -> Collection[str]:
        """The tools that `tool_choice` leaves open. One that forces a tool leaves none, as no choice is left."""

    @abstractmethod
    def cache_seconds(self, body: Json) -> float:
        """How long the provider keeps this prompt cached, at the least."""

    @abstractmethod
    def written(self, body: Json, message: Json, usage: Usage) -> Json:
        """An assistant's message in chat form as the reply to this request."""

    @abstractmethod
    def events(self, body: Json, reply: Json) -> list[Json]:
        """A reply as a stream."""

    @abstractmethod
    def assembled(self, events: Iterable[Json]) -> Json | None:
        """A stream as a reply, or None if it did not finish."""

    @abstractmethod
    def ends(self, event: Json) -> bool:
        """Whether a client that has this event knows how its stream ended."""

    @abstractmethod
    def turn(self, reply: Json) -> Turn: ...

    @abstractmethod
    def _own_obstacle(self, body: Json) -> str: ...

    @abstractmethod
    def _error_event(self, message: str) -> Json: ...

    def _unknown_field(self, body: Json) -> str:
        for key, value in body.items():
            if key in _TOKEN_LIMITS and value is not None and value < _LEAST_TOKENS:
                return "the token limit is tiny"
            asks = value or value == {}  # an object switches a feature on, though it sets none of its options
            if asks and key not in self._harmless and value != self._defaults.get(key):
                return f"the request has `{key[:40]}`"
        return ""

    def _tools_obstacle(self, body: Json, tools: Sequence[Tool]) -> str:
        if not (tools or self.tools(body)):  # which raises if that is why there are none
            return "the request has no tools"
        return "" if self.callable_tools(body) else "`tool_choice` leaves no choice of a tool"


def encoded(body: Json) -> bytes:
    return json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def _history_obstacle(messages: Sequence[Json]) -> str:
    if not messages:
        return "the request has no history that can be read"
    waiting: list[Any] = []
    last = ""
    for message in messages:
        if (role := message["role"]) == "tool":
            waiting.remove(message.get("tool_call_id"))
        elif waiting:
            break
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
        last = last if role in ("system", "developer") else role
    if waiting:
        return "a call has no result"
    return "" if last in ("user", "tool") else "it is not the assistant's turn"


def in_chat_form(history: Any, system: Any = None) -> list[Json]:
    """Another API's messages, as plain chat messages."""
    opening = [{"role": "system", "content": system}] if system else []
    return [_plain(message) for message in opening + translate(history, Counter())[0].messages]


def assistant_message(history: list[Json]) -> Json | None:
    """The items of one reply as one message."""
    said = [message for message in in_chat_form(history) if message["role"] == "assistant"]
    text = "\n".join(message["content"] for message in said if message["content"])
    calls = [call for message in said for call in message.get("tool_calls", ())]
    return {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {}) if said else None


def has_only(parts: Any, kinds: Collection[str]) -> bool:
    """Whether content is a text, or a list of parts of these types."""
    return not isinstance(parts, list) or all(part["type"] in kinds for part in parts)


def count(holder: Any, *path: str) -> int:
    """A number of tokens. Providers leave out, or give null for, those that they do not count."""
    for key in path:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if isinstance(holder, int) and holder > 0 else 0


def _plain(message: Json) -> Json:
    plain = {"role": message["role"], "content": content_text(message.get("content"), Counter())}
    if message["role"] == "tool":
        plain["tool_call_id"] = message.get("tool_call_id")
    if calls := message.get("tool_calls"):
        plain["tool_calls"] = [_plain_call(call.get("id"), call["function"]) for call in calls]
    return plain


def _plain_call(call_id: Any, function: Json) -> Json:
    arguments = as_text(function["arguments"] or {})
    return {"id": call_id, "type": "function", "function": {"name": function["name"], "arguments": arguments}}
