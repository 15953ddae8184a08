"""A response that was logged as a stream, put together again."""

from contextlib import suppress
from typing import Any

from nextmove.conversation.apis import APIS, sse
from nextmove.conversation.json_values import first, unpacked

_CONVERSE_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "messageStop")
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)


def is_stream(value: Any) -> bool:
    """Server-sent events as text, or a list of chunks."""
    if isinstance(value, str):
        return value.lstrip().startswith(("data:", "event:"))
    chunk = value[0] if isinstance(value, list) and value else None
    return first(chunk, "choices", "candidates", *_CONVERSE_EVENTS) is not None or first(chunk, "type") in (
        "message_start",
        "response.created",
    )


def assembled(stream: Any) -> dict[str, Any] | None:
    """None if the stream did not finish."""
    events = [*sse.read_events(stream.encode())] if isinstance(stream, str) else stream
    for assemble in (_whole, _converse, _gemini, *(api.assembled for api in APIS)):
        with suppress(*_MISSHAPEN):
            if reply := assemble(events):
                return reply
    return None


def _whole(events: list[Any]) -> dict[str, Any] | None:
    """A list of whole completions is no stream, but a batch of alternatives."""
    return events[0] if "message" in events[0]["choices"][0] else None


def _converse(events: list[Any]) -> dict[str, Any] | None:
    calls: dict[int, dict[str, Any]] = {}
    texts, reply = list[str](), dict[str, Any]()
    for event in events:
        if (start := event.get("contentBlockStart")) and "toolUse" in start["start"]:
            calls[start["contentBlockIndex"]] = start["start"]["toolUse"] | {"input": ""}
        elif (piece := event.get("contentBlockDelta")) and "toolUse" in piece["delta"]:
            calls[piece["contentBlockIndex"]]["input"] += piece["delta"]["toolUse"]["input"]
        elif piece:
            texts.append(piece["delta"].get("text", ""))
        reply |= first(event, "messageStop", "metadata") or {}
    blocks = [{"text": "".join(texts)}, *({"toolUse": call} for call in calls.values())]
    return reply | {"message": {"role": "assistant", "content": blocks}} if "stopReason" in reply else None


def _gemini(events: list[Any]) -> dict[str, Any] | None:
    contents = (first(each["candidates"][0], "content") for each in events if each.get("candidates"))
    parts = [
        part for content in contents for part in unpacked(first(content, "parts")) or () if not part.get("thought")
    ]
    said = [{"text": "".join(part.get("text") or "" for part in parts)}, *(p for p in parts if not p.get("text"))]
    return events[-1] | {"candidates": [{"content": {"role": "model", "parts": said}}]} if parts else None
