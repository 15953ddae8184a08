"""What a tool's result comes to. JSON is judged by its structure, and other text by its first words."""

import re
from collections.abc import Iterator
from typing import Any

from nextmove.conversation.json_values import parse_json

_FAILURE = re.compile(r"error|fail|not found|exception", re.IGNORECASE)
_NOTHING = re.compile(r"\s*(none\s*$|$|no\b.{0,60}\b(found|results?|match))", re.IGNORECASE)
_ERROR_KEYS = ("error", "errors", "exception", "isError")
_STATUS_KEYS = ("status", "detail", "message")
_LIST_KEYS = ("results", "matches", "hits", "data")


def has_failed(result: str) -> bool:
    value = decoded(result)
    if not isinstance(value, dict):
        return isinstance(value, str) and bool(_FAILURE.search(value[:50]))
    if any(map(value.get, _ERROR_KEYS)) or False in (value.get("success"), value.get("ok")):
        return True
    # In a longer record a status is that of the thing, such as a payment, and not of the call.
    return len(value) <= 2 and any(_FAILURE.search(str(value.get(key))[:50]) for key in _STATUS_KEYS)


def found_something(result: str) -> bool:
    value = decoded(result)
    if has_failed(result) or value in (None, []):
        return False
    if isinstance(value, dict):
        return any(value.values()) and not any(value.get(key) == [] for key in _LIST_KEYS)
    return not (isinstance(value, str) and _NOTHING.match(value))


def decoded(result: str) -> Any:
    try:
        return parse_json(result)
    except ValueError:
        return result


def scalars(value: Any, keys: bool = False) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), dict):
            waiting += [*item.values(), *(item if keys else ())]
        elif isinstance(item, list):
            waiting += item
        elif item is not None:
            yield str(item)
