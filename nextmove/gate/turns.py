"""One turn of the assistant, from whatever a program holds of it."""

from typing import Any

from nextmove.conversation.json_values import first
from nextmove.conversation.states import read_state
from nextmove.data.decision_log.snapshots import Entries, snapshot_of
from nextmove.errors import NextmoveError
from nextmove.gate.objects import as_json

_BLOCKS = ("text", "tool_use", "thinking", "redacted_thinking")
_OPENING = {"role": "user", "content": "."}  # no dialect is taken for a conversation without a user


def read_turn(taken: Any) -> Entries:
    """From a message in any dialect, a list of its items or blocks, one of those, or a whole response."""
    taken = as_json(taken)
    if choices := first(taken, "choices", "candidates"):
        taken = first(choices[0], "message", "content")
    elif isinstance(output := first(taken, "output"), list | dict) and "type" not in taken:
        taken = first(output, "message") or output
    items = taken if isinstance(taken, list) else [taken]
    if items and all(first(item, "type") in _BLOCKS and "role" not in item for item in items):
        items = [{"role": "assistant", "content": items}]
    state = read_state({"messages": [_OPENING, *items]})
    entries = snapshot_of(state).entries[1:]
    if state.malformed or not entries or any(event.kind in ("user", "system") for event, _ in entries):
        raise NextmoveError("`record` needs what the assistant wrote in that step, in a form that `decide` reads.")
    return entries
