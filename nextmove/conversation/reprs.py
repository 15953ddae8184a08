"""Python's `repr` of a value or of a message, which some frameworks log in place of JSON."""

import ast
import re
from contextlib import suppress
from typing import Any

from nextmove.conversation.contents import as_text
from nextmove.conversation.json_values import parse_json, unpacked

_LONGEST_LITERAL = 1 << 18
_MESSAGE = re.compile(r"(?:\w*Message\()?(?:id=\S{1,80} )?role='\w+'")
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|(?P<open>[(\[{])|(?P<close>[)\]}])|\b(?P<key>\w++)=""")
_FIELDS = ("role", "content", "name", "tool_call_id", "tool_calls", "tool_call_error")


def literal(text: str) -> Any:
    """JSON, or the Python literal that stands in its place. None if it is neither."""
    with suppress(ValueError):
        return unpacked(parse_json(text))
    if len(text) < _LONGEST_LITERAL and text.startswith(("{", "[", "'", '"', "True")):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return parse_json(as_text([ast.literal_eval(text)]))[0]
    return None


def message_in(logged: Any) -> Any:
    """The chat message that a text such as `role='user' content='Hi' name=None` shows. Anything else as it is."""
    if not isinstance(logged, str) or not _MESSAGE.match(logged):
        return logged
    text = logged if logged.startswith(("role", "id")) else logged.partition("(")[2].removesuffix(")")
    keys, depth = [], 0
    for token in _TOKEN.finditer(text):
        depth += bool(token["open"]) - bool(token["close"])
        keys += [token] if token["key"] and not depth else []
    ends = [*(key.start() for key in keys[1:]), len(text)]
    fields = {key["key"]: text[key.end() : end].rstrip(", ") for key, end in zip(keys, ends, strict=True)}
    values = {name: _value(fields[name]) for name in _FIELDS if fields.get(name, "None") != "None"}
    return {name: value for name, value in values.items() if value is not None}


def _value(text: str) -> Any:
    """A string stays one, though it holds JSON. One that is too long to evaluate keeps its escapes."""
    if not text.startswith(("'", '"')):
        return literal(text)
    return (literal(f"[{text}]") or [text[1:-1]])[0]
