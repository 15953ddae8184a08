"""One turn of the assistant, from whatever a program holds of it."""

from collections.abc import Iterator
from typing import Any

from nextmove.conversation.json_values import first
from nextmove.conversation.states import read_state
from nextmove.data.decision_log.snapshots import Entries, snapshot_of
from nextmove.errors import NextmoveError
from nextmove.gate.objects import as_json

_ANTHROPIC = ("text", "thinking", "tool_use", "tool_result")  # how its blocks' types end, the server's tools' too
_OPENING = {"role": "user", "content": "."}  # no dialect is taken for a conversation without a user


def read_turn(taken: Any) -> Entries:
    """From a message in any dialect, a list of its items, blocks or calls, one of those, or a whole response."""
    taken = _unwrapped(as_json(taken))
    items = taken if isinstance(taken, list) else [taken]
    for messages in _readings(items):
        state = read_state({"messages": [_OPENING, *messages]})
        entries = snapshot_of(state).entries[1:]
        if not state.malformed and entries and all(event.kind not in ("user", "system") for event, _ in entries):
            return entries
    if items and all(first(item, "type") in ("reasoning", "thinking", "redacted_thinking") for item in items):
        return read_turn({"role": "assistant", "content": None})  # it was cut short while it thought
    raise NextmoveError("`record` needs what the assistant wrote in that step, in a form that `decide` reads.")


def _unwrapped(taken: Any) -> Any:
    if isinstance(choices := first(taken, "choices", "candidates"), list) and choices:
        return first(choices[0], "message", "content")
    if isinstance(output := first(taken, "output"), list | dict) and "type" not in taken:
        return first(output, "message") or output
    if isinstance(message := first(taken, "message"), dict) and "type" not in taken:  # a choice, or Ollama's response
        return message
    return taken


def _readings(items: list[Any]) -> Iterator[list[Any]]:
    """The items within the message that they are parts of, if they look like parts, and then as messages."""
    if items and all(isinstance(item, dict) and "role" not in item for item in items):
        keys, kinds = {key for item in items for key in item}, [str(item.get("type")) for item in items]
        if all("function" in item or "args" in item for item in items) and "part_kind" not in keys:
            yield [{"role": "assistant", "content": None, "tool_calls": items}]
        elif "part_kind" in keys:
            yield [{"kind": "response", "parts": items}]
        elif keys & {"functionCall", "function_call"} or ("text" in keys and keys.isdisjoint({"type", "toolUse"})):
            yield [{"role": "model", "parts": items}]
        elif "toolUse" in keys or "tool-call" in kinds or all(kind.endswith(_ANTHROPIC) for kind in kinds):
            yield [{"role": "assistant", "content": items}]
    yield items
