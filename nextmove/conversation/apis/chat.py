"""OpenAI Chat Completions, which most other providers also speak."""

import time
import uuid
from collections.abc import Collection, Iterable
from typing import ClassVar

from nextmove.conversation.apis import sse
from nextmove.conversation.apis.api import NOT_FUNCTIONS, NOT_TEXT, Api, Json, Turn, assistant_message, count, has_only
from nextmove.conversation.apis.call_ids import is_inserted_turn
from nextmove.conversation.apis.repairs import Repairs
from nextmove.cost import Usage

OPENAI_FIELDS = (
    "model tools tool_choice parallel_tool_calls stream stream_options temperature top_p store metadata user "
    "safety_identifier service_tier prompt_cache_key prompt_cache_options prompt_cache_retention"
)
_OWN_FIELDS = (
    "messages max_tokens max_completion_tokens stop seed frequency_penalty presence_penalty logit_bias "
    "reasoning_effort verbosity "
    # Other providers' and gateways' settings for sampling, thinking and routing.
    "top_k min_p repetition_penalty random_seed thinking enable_thinking reasoning chat_template_kwargs "
    "cache_control provider usage include_reasoning models route transforms session_id safe_prompt"
)
# Compatible servers have many names of their own for an ordinary end, so it is the others that are listed.
_CUT = ("length", "content_filter", "model_length", "max_tokens", "error", "abort", "insufficient_system_resource")
_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_LIFETIMES = {"30m": 1800, "12h": 43200}


class ChatApi(Api):
    name, path = "chat", "/chat/completions"
    _named_events = False
    _harmless = frozenset(OPENAI_FIELDS.split() + _OWN_FIELDS.split())
    _defaults: ClassVar[Json] = {"n": 1, "response_format": {"type": "text"}, "modalities": ["text"]}

    def messages(self, body: Json) -> list[Json]:
        return list(body["messages"])

    def callable_tools(self, body: Json) -> Collection[str]:
        choice = body.get("tool_choice") or "auto"
        if isinstance(choice, dict) and choice["type"] == "allowed_tools":
            return [tool["function"]["name"] for tool in choice["allowed_tools"]["tools"]]
        return [tool["function"]["name"] for tool in body["tools"]] if choice in ("auto", "required") else ()

    def cache_seconds(self, body: Json) -> float:
        return openai_cache_seconds(body)

    def repaired(self, body: Json, repairs: Repairs) -> Json | None:
        if not any(repairs):
            return None
        messages = [repaired_turn(each, repairs) if is_inserted_turn(each) else each for each in body["messages"]]
        return None if messages == body["messages"] else body | {"messages": messages}

    def written(self, body: Json, message: Json, usage: Usage) -> Json:
        reason = "tool_calls" if message.get("tool_calls") else "stop"
        return {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": body.get("model", ""),
            "choices": [{"index": 0, "finish_reason": reason, "message": {"content": None} | message}],
            "usage": {
                "prompt_tokens": round(usage.prompt),
                "completion_tokens": round(usage.output),
                "total_tokens": round(usage.prompt) + round(usage.output),
                "prompt_tokens_details": {
                    "cached_tokens": round(usage.read),
                    "cache_write_tokens": round(usage.written + usage.written_long),
                },
            },
        }

    def events(self, body: Json, reply: Json) -> list[Json]:
        chunk = {key: reply[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
        (choice,) = reply["choices"]
        delta = dict(choice["message"])
        if delta.get("tool_calls"):
            delta["tool_calls"] = [{"index": index} | call for index, call in enumerate(delta["tool_calls"])]
        events = [
            chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
            chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        ]
        if (body.get("stream_options") or {}).get("include_usage"):
            events.append(chunk | {"choices": [], "usage": reply["usage"]})
        return events

    def framed(self, events: Iterable[Json]) -> bytes:
        return super().framed(events) + b"data: %b\n\n" % sse.DONE.encode()

    def assembled(self, events: Iterable[Json]) -> Json | None:
        reply: Json = {}
        texts: list[str] = []
        calls: dict[object, Json] = {}
        reason = None
        for event in events:
            reply |= {key: event[key] for key in ("model", "usage") if event.get(key)}
            for choice in event.get("choices") or ():
                if not choice.get("index"):
                    delta, reason = choice.get("delta") or {}, choice.get("finish_reason") or reason
                    texts.append(delta["content"] if isinstance(delta.get("content"), str) else "")
                    for piece in delta.get("tool_calls") or ():
                        _add_piece(calls, piece)
        message = {"role": "assistant", "content": "".join(texts), "tool_calls": [*calls.values()]}
        return reply | {"choices": [{"finish_reason": reason, "message": message}]} if reason else None

    def ends(self, event: Json) -> bool:
        finished = any(choice.get("finish_reason") for choice in event.get("choices") or ())
        return finished or event.get("type") == sse.DONE or "error" in event

    def turn(self, reply: Json) -> Turn:
        choice, usage = reply["choices"][0], None
        if counts := reply.get("usage"):
            read = count(counts, "prompt_tokens_details", "cached_tokens") or count(counts, "prompt_cache_hit_tokens")
            written = count(counts, "prompt_tokens_details", "cache_write_tokens")
            usage = Usage.of_prompt(
                count(counts, "prompt_tokens"), read, written, 0, count(counts, "completion_tokens")
            )
        said = {key: choice["message"].get(key) for key in ("content", "tool_calls")} | {"role": "assistant"}
        cut = choice.get("finish_reason") in _CUT
        return Turn(assistant_message([said]), usage, cut, str(reply.get("model") or ""))

    def _own_obstacle(self, body: Json) -> str:
        if any(tool["type"] != "function" for tool in body.get("tools") or ()):
            return NOT_FUNCTIONS
        if not all(has_only(each.get("content"), ("text",)) and not each.get("audio") for each in body["messages"]):
            return NOT_TEXT
        if "claude" in str(body.get("model")) and (body.get("thinking") or {}).get("type") == "enabled":
            return "with manual thinking, a turn must open with it"
        return ""

    def _error_event(self, message: str) -> Json:
        return {"error": {"message": message, "type": "server_error"}}


def openai_cache_seconds(body: Json) -> float:
    stated = (body.get("prompt_cache_options") or {}).get("ttl")
    return _LIFETIMES.get(str(stated), 1800 if body.get("prompt_cache_retention") == "24h" else 300)


def repaired_turn(message: Json, repairs: Repairs) -> Json:
    """A turn with calls that the provider's model did not write, with what the provider checks for."""
    if repairs.reasoning and not message.get("reasoning_content"):
        message = message | {"reasoning_content": " "}  # Kimi refuses an empty text
    first, *others = message["tool_calls"]
    if repairs.signature and not first.get("extra_content"):
        message = message | {"tool_calls": [first | {"extra_content": _SIGNATURE}, *others]}
    return message


def _add_piece(calls: dict[object, Json], piece: Json) -> None:
    """A new id starts a call. Gemini gives every call the index 0, or none."""
    index, function = piece.get("index"), piece.get("function") or {}
    if index in calls and piece.get("id") and piece["id"] != calls[index]["id"]:
        calls[object()] = calls.pop(index)
    call = calls.setdefault(index, {"id": piece.get("id"), "function": {"name": "", "arguments": ""}})
    call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
    call["function"]["arguments"] += function.get("arguments") or ""
