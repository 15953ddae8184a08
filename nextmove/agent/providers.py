"""A conversation that the gate and several LLMs wrote, as one provider will take it."""

import hashlib
import re
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from nextmove.agent.llm import Message
from nextmove.conversation.apis.chat import repaired_turn
from nextmove.conversation.apis.repairs import repairs_for
from nextmove.conversation.contents import as_text

_COMMON = frozenset({"role", "content", "name", "refusal", "tool_calls", "function_call", "cache_control"})
_COMMON_IN_A_CALL = frozenset({"id", "type", "function", "custom"})
_MISTRAL, _MISTRAL_ID = re.compile("stral", re.IGNORECASE), re.compile("[A-Za-z0-9]{9}")  # also Codestral and others
_NOT_IN_A_NAME, _LONGEST_NAME = re.compile("[^A-Za-z0-9_-]"), 64
_REMEMBERED = 100_000

# Who wrote each message, by its hash. A mark on the message itself would be one more field for a provider to refuse.
_writers: OrderedDict[int, tuple[str, str]] = OrderedDict()
_lock = threading.Lock()


class Provider:
    def __init__(self, url: str, model: str) -> None:
        self._identity, self._repairs = (url, model), repairs_for(url, model)
        self._short_ids = bool(_MISTRAL.search(url + model))

    def wrote(self, message: Message) -> None:
        with _lock:
            _writers[hash(as_text(message))] = self._identity
            if len(_writers) > _REMEMBERED:
                _writers.popitem(last=False)

    def fitted(self, message: Message) -> Message:
        """The same each time, or the cache would be lost."""
        if message["role"] == "assistant" and (writer := _writers.get(hash(as_text(message)))) != self._identity:
            message = self._from_another(message, may_be_own=writer is None)
        return _with_short_ids(message) if self._short_ids else message

    def _from_another(self, message: Message, may_be_own: bool) -> Message:
        """A message from before this process keeps the fields that this provider asks for."""
        kept = _COMMON | ({"reasoning_content"} if may_be_own and self._repairs.reasoning else set())
        in_a_call = _COMMON_IN_A_CALL | ({"extra_content"} if may_be_own and self._repairs.signature else set())
        message = _each_call(_only(message, kept), lambda call: _only(call, in_a_call))
        return repaired_turn(message, self._repairs) if message.get("tool_calls") else message


class WireNames:
    """MCP allows dots in a tool's name, and most providers do not."""

    def __init__(self, tools: list[dict[str, Any]]) -> None:
        self._own = {tool["function"]["name"] for tool in tools if "function" in tool}
        self._by_wire = {self.on_the_wire(name): name for name in self._own}
        self.tools = [_renamed(tool, self.on_the_wire) for tool in tools]

    def on_the_wire(self, name: str) -> str:
        if len(name) <= _LONGEST_NAME and not _NOT_IN_A_NAME.search(name):
            return name
        # The digest keeps `a.b` from meeting `a_b`, whichever other tools are offered.
        return f"{_NOT_IN_A_NAME.sub('_', name)[: _LONGEST_NAME - 7]}_{_digest(name)[:6]}"

    def sent(self, message: Message) -> Message:
        return _each_call(message, lambda call: _renamed(call, self.on_the_wire))

    def received(self, message: Message) -> Message:
        return _each_call(message, lambda call: _renamed(call, lambda name: self._by_wire.get(name, name)))


def _with_short_ids(message: Message) -> Message:
    def short(call_id: str) -> str:
        return call_id if _MISTRAL_ID.fullmatch(call_id) else _digest(call_id)[:9]

    if "tool_call_id" in message:
        return message | {"tool_call_id": short(message["tool_call_id"])}
    return _each_call(message, lambda call: call | {"id": short(call["id"])})


def _each_call(message: Message, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Message:
    return message | {"tool_calls": [*map(change, message["tool_calls"])]} if message.get("tool_calls") else message


def _renamed(holder: dict[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
    function = holder.get("function") or {}
    return holder | {"function": function | {"name": rename(function["name"])}} if function.get("name") else holder


def _only(fields: dict[str, Any], kept: frozenset[str]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key in kept}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
