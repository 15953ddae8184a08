"""Anthropic Messages."""

import json
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from nextmove.conversation.apis.api import (
    NOT_FUNCTIONS,
    NOT_TEXT,
    Api,
    Json,
    Turn,
    assistant_message,
    count,
    has_only,
    in_chat_form,
)
from nextmove.conversation.apis.responses import is_direct
from nextmove.conversation.dialects.chat import parts_of
from nextmove.conversation.events import Tool
from nextmove.conversation.json_values import parse_json
from nextmove.conversation.tools import parse_tools
from nextmove.cost import Usage

_FIELDS = (
    "model messages system tools tool_choice max_tokens stream temperature top_k top_p stop_sequences metadata "
    "thinking output_config context_management cache_control service_tier speed inference_geo user_profile_id "
    "workspace_id fallbacks billing_policy resumption server_timeout_minutes"
)
_BLOCKS = ("text", "tool_use", "tool_result", "thinking", "redacted_thinking")
_PLACEHOLDER = "DeferredToolPlaceholder"


class MessagesApi(Api):
    name, path = "messages", "/messages"
    _harmless = frozenset(_FIELDS.split())

    def messages(self, body: Json) -> list[Json]:
        return in_chat_form(body["messages"], body.get("system"))

    def tools(self, body: Json) -> tuple[Tool, ...]:
        return parse_tools(_listed(body))

    def callable_tools(self, body: Json) -> Collection[str]:
        is_open = (body.get("tool_choice") or {"type": "auto"})["type"] in ("auto", "any")
        return [tool["name"] for tool in _listed(body)] if is_open else ()

    def cache_seconds(self, body: Json) -> float:
        blocks = (block for message in body["messages"] for block in parts_of(message["content"]))
        marked = (body, *(body.get("tools") or ()), *parts_of(body.get("system")), *blocks)
        lifetimes = {each["cache_control"].get("ttl") for each in marked if each.get("cache_control")}
        return 3600 if lifetimes == {"1h"} else 300 if lifetimes else 0

    def written(self, body: Json, message: Json, usage: Usage) -> Json:
        calls = [_tool_use(call) for call in message.get("tool_calls") or ()]
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": body.get("model", ""),
            "content": ([{"type": "text", "text": message["content"]}] if message.get("content") else []) + calls,
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": round(usage.plain),
                "output_tokens": round(usage.output),
                "cache_read_input_tokens": round(usage.read),
                "cache_creation_input_tokens": round(usage.written + usage.written_long),
            },
        }

    def events(self, body: Json, reply: Json) -> list[Json]:
        begun: Json = reply | {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 0}}
        stop = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
        return [
            {"type": "message_start", "message": begun},
            *(event | {"index": at} for at, block in enumerate(reply["content"]) for event in _block_events(block)),
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": reply["usage"]["output_tokens"]}},
            {"type": "message_stop"},
        ]

    def assembled(self, events: Iterable[Json]) -> Json | None:
        reply: Json = {}
        blocks: dict[int, tuple[Json, list[str]]] = {}
        for event in events:
            if (kind := event.get("type")) == "message_start":
                reply = dict(event["message"])
            elif kind == "content_block_start":
                blocks[event["index"]] = event["content_block"], []
            elif kind == "content_block_delta":
                blocks[event["index"]][1].append(event["delta"].get("text") or event["delta"].get("partial_json") or "")
            elif kind == "message_delta":  # its counts are totals so far
                counts = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                reply |= event["delta"] | {"usage": (reply.get("usage") or {}) | counts}
            elif kind == "message_stop":
                return reply | {"content": [_whole(block, "".join(pieces)) for block, pieces in blocks.values()]}
        return None

    def ends(self, event: Json) -> bool:
        return event.get("type") in ("message_stop", "error")

    def turn(self, reply: Json) -> Turn:
        usage = None
        if counts := reply.get("usage"):
            long = count(counts, "cache_creation", "ephemeral_1h_input_tokens")
            usage = Usage(
                plain=count(counts, "input_tokens"),
                read=count(counts, "cache_read_input_tokens"),
                written=max(count(counts, "cache_creation_input_tokens") - long, 0),
                written_long=long,
                output=count(counts, "output_tokens"),
            )
        said = {"role": "assistant", "content": reply["content"], "stop_reason": reply.get("stop_reason")}
        cut = said["stop_reason"] not in ("end_turn", "tool_use", "stop_sequence")
        return Turn(assistant_message([said]), usage, cut, str(reply.get("model") or ""))

    def _own_obstacle(self, body: Json) -> str:
        if (body.get("thinking") or {}).get("type") == "enabled":
            return "with manual thinking, a turn must open with it"
        if (body.get("output_config") or {}).get("format"):
            return "the request has `output_config.format`"
        if any(tool.get("type") not in (None, "custom") or not is_direct(tool) for tool in _listed(body)):
            return NOT_FUNCTIONS
        blocks = [block for message in body["messages"] for block in parts_of(message["content"])]
        results = (block.get("content") for block in blocks if block["type"] == "tool_result")
        return "" if has_only(blocks, _BLOCKS) and all(has_only(each, ("text",)) for each in results) else NOT_TEXT

    def _error_event(self, message: str) -> Json:
        return {"type": "error", "error": {"type": "api_error", "message": message}}


def _listed(body: Json) -> list[Json]:
    """Claude Code always lists one deferred tool that is none: it only keeps the API's tool search switched on."""
    return [tool for tool in body.get("tools") or () if not (tool.get("name") == _PLACEHOLDER and not is_direct(tool))]


def _tool_use(call: Json) -> Json:
    function = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": parse_json(function["arguments"])}


def _block_events(block: Json) -> Iterator[Json]:
    begun: Json
    if block["type"] == "tool_use":
        begun, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        begun, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    yield {"type": "content_block_start", "content_block": begun}
    yield {"type": "content_block_delta", "delta": delta}
    yield {"type": "content_block_stop"}


def _whole(block: Json, streamed: str) -> Json:
    if block["type"] == "text":
        return block | {"text": block.get("text", "") + streamed}
    with suppress(ValueError):  # a call without arguments streams none, and a cut one half of them
        return block | {"input": parse_json(streamed)}
    return block
