"""Strict JSON, and the values in it as loggers write them."""

import gc
import json
import re
from typing import Any, NoReturn

from nextmove.errors import NextmoveError

MOST_LEVELS = 256
_OPENING = re.compile(r"\s*[\[{]")
_ANY_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# An escaped backslash or a whole surrogate pair, which are kept, or else half of a pair.
_SURROGATE = re.compile(rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)
_MESSAGES = re.compile(r'\s*[\[{].{0,300}?"(role|parts|messages|choices|toolCallId|output)\\?"\s*:', re.DOTALL)


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MOST_LEVELS + 1):
        if not (level := gc.get_referents(*level)):  # what the lists and objects hold, without a loop in Python
            return
    raise RecursionError


def is_too_deep(text: str) -> bool:
    """Whether a text is JSON that nests past the limit."""
    if not _OPENING.match(text) or text.count("[") + text.count("{") <= MOST_LEVELS:
        return False
    try:
        check_nesting(DECODER.decode(text))
    except ValueError:
        return False
    except RecursionError:
        return True
    return False


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


DECODER = json.JSONDecoder(parse_constant=_refuse)


def parse_json(text: str | bytes) -> Any:
    """Strict JSON in UTF-8. Anything else is a ValueError, NaN and nesting too deep to read included."""
    if not (isinstance(text, str) and text.isascii() and "\\u" not in text):
        text = mended(text.encode(errors="replace") if isinstance(text, str) else text).decode()
    try:
        return DECODER.decode(text)
    except RecursionError:
        raise ValueError(f"nested deeper than the limit of {MOST_LEVELS} levels") from None


def mended(text: bytes) -> bytes:
    """JavaScript cuts emoji in half, and a half cannot be encoded or tokenized. It becomes U+FFFD."""
    return _SURROGATE.sub(lambda match: match[1] or rb"\ufffd", text) if _ANY_SURROGATE.search(text) else text


def unpacked(value: Any) -> Any:
    """The list or object that a text holds, however often it was encoded. Any other value as it is."""
    inner = value
    while isinstance(inner, str) and inner.lstrip()[:1] in ("[", "{", '"'):
        try:
            inner = parse_json(inner)
        except ValueError:
            break
    return inner if isinstance(inner, list | dict) else value


def refuse_cut(logged: Any) -> None:
    """Messages that were cut off within a text would otherwise be read as what someone said."""
    if isinstance(logged, str) and _MESSAGES.match(logged) and isinstance(unpacked(logged), str):
        raise NextmoveError(
            f"its messages are JSON that does not parse, near {logged[-30:]!r}. If a tracer cut them, raise its limit, "
            "such as OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
        )


def first(holder: Any, *keys: str) -> Any:
    """The value under the first of these keys that has one."""
    if isinstance(holder, dict):
        for key in keys:
            if key in holder and (value := holder[key]) is not None and value != "":
                return value
    return None


def name_in(holder: Any, *keys: str) -> str:
    """An identifier as text, so that 7, 7.0 and "7" are one."""
    value = first(holder, *keys)
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
