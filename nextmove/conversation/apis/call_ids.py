"""The ids of inserted calls. They are the only mark that every client sends back, so any replica can tell them."""

import re
import secrets
import string
from collections.abc import Sequence
from typing import Any

# Mistral takes exactly nine letters or digits, and the other providers take those too.
_PREFIX, _RANDOM = "nxm", 6
_INSERTED = re.compile(f"{_PREFIX}[A-Za-z0-9]{{{_RANDOM}}}")


def new_call_id() -> str:
    return _PREFIX + "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(_RANDOM))


def is_inserted(call_id: object) -> bool:
    return isinstance(call_id, str) and _INSERTED.fullmatch(call_id) is not None


def is_inserted_turn(message: dict[str, Any]) -> bool:
    """For a message in chat form."""
    return any(is_inserted(call.get("id")) for call in message.get("tool_calls") or ())


def inserted_in_a_row(messages: Sequence[dict[str, Any]]) -> int:
    """How many turns were inserted since the LLM last took one."""
    turns = [message for message in reversed(messages) if message["role"] == "assistant"]
    return next((count for count, turn in enumerate(turns) if not is_inserted_turn(turn)), len(turns))
