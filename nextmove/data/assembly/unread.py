"""Messages that keep their text or their calls under a key which no dialect reads."""

import re
from collections.abc import Iterator
from typing import Any

_CALLS = ("tool_calls", "function_call", "toolCalls", "toolInvocations", "invalid_tool_calls", "tool_call_chunks")
_READ = frozenset({"content", "parts", "tool_messages", *_CALLS})
_PLAIN = frozenset({"role", "name", "tool_call_id", "tools", "functions", *_READ})
_LIKE_CALLS = re.compile("tool|call|function|action|invocation", re.IGNORECASE)
_LIKE_THOUGHTS = re.compile("reasoning|thinking|thought", re.IGNORECASE)


def unread_keys(messages: Any) -> Iterator[str]:
    """A note for each, since such a message would pass for an empty one, or its calls for a reply."""
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, dict) and "role" in message and not _PLAIN.issuperset(message):
            for key in message:
                if key not in _PLAIN and _is_lost(str(key), message[key], message):
                    yield f"messages whose `{str(key)[:40]}` is not read. Move its text and calls to OpenAI chat form."


def _is_lost(key: str, value: Any, message: dict[str, Any]) -> bool:
    if not (isinstance(value, list) and value and isinstance(value[0], dict)) or _LIKE_THOUGHTS.search(key):
        return False
    held = [each for each in map(message.get, _READ) if each]
    is_reply = message["role"] == "assistant" and all(isinstance(each, str) for each in held)
    return not held or (is_reply and bool(_LIKE_CALLS.search(key)))
