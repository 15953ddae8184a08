"""Server-sent events, as the three APIs frame their streams."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nextmove.conversation.json_values import parse_json

DONE = "[DONE]"
_BLANK_LINES = (b"\n\n", b"\r\n\r\n")
_BETWEEN_EVENTS = re.compile(rb"\r?\n\r?\n")
_ONLY_COMMENTS = re.compile(rb"(?:(?::[^\n]*|\r)?\n)*")


def frame(event: dict[str, Any], named: bool) -> bytes:
    data = json.dumps(event).encode()
    return (b"event: %b\n" % event["type"].encode() if named else b"") + b"data: %b\n\n" % data


def read_events(stream: bytes) -> Iterator[dict[str, Any]]:
    """Chat's last line becomes `{"type": DONE}`. What is not a JSON object is passed over."""
    for block in _BETWEEN_EVENTS.split(stream):
        data = b"\n".join(line[5:] for line in block.splitlines() if line.startswith(b"data:")).strip()
        try:
            event = {"type": DONE} if data == DONE.encode() else parse_json(data)
        except ValueError:
            continue
        if isinstance(event, dict):
            yield event


def whole_events(stream: bytes) -> int:
    """How many of the bytes are whole events, or comments that keep a connection alive."""
    end = max((at + len(blank) for blank in _BLANK_LINES if (at := stream.rfind(blank)) >= 0), default=0)
    return len(stream) if _ONLY_COMMENTS.fullmatch(stream, end) else end
