"""OpenAI Responses."""

import time
import uuid
from collections.abc import Collection, Iterable, Iterator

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
from nextmove.conversation.apis.call_ids import is_inserted
from nextmove.conversation.apis.chat import OPENAI_FIELDS, openai_cache_seconds
from nextmove.conversation.apis.repairs import Repairs
from nextmove.conversation.events import Tool
from nextmove.conversation.tools import parse_tools
from nextmove.cost import Usage

_OWN_FIELDS = (
    "input instructions include max_output_tokens max_tool_calls reasoning text truncation client_metadata "
    "context_management access_programs image"
)
_ITEMS = ("message", "function_call", "function_call_output", "reasoning", "additional_tools")
_TEXT_PARTS = ("input_text", "output_text", "text", "refusal")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesApi(Api):
    name, path = "responses", "/responses"
    _harmless = frozenset(OPENAI_FIELDS.split() + _OWN_FIELDS.split())

    def messages(self, body: Json) -> list[Json]:
        return in_chat_form(_history(body), body.get("instructions"))

    def tools(self, body: Json) -> tuple[Tool, ...]:
        return parse_tools([tool for tool, _ in _listed(body)])

    def callable_tools(self, body: Json) -> Collection[str]:
        choice = body.get("tool_choice") or "auto"
        if isinstance(choice, dict) and choice["type"] == "allowed_tools":
            return [tool["name"] for tool in choice["tools"]]
        return [tool["name"] for tool, _ in _listed(body)] if choice in ("auto", "required") else ()

    def cache_seconds(self, body: Json) -> float:
        return openai_cache_seconds(body)

    def repaired(self, body: Json, repairs: Repairs) -> Json | None:
        """Clients need an item's id, and send it back. The provider never gave it, and needs none."""
        items = [_without_id(item) if is_inserted(item.get("call_id")) else item for item in items_of(body)]
        return None if items == items_of(body) else body | {"input": items}

    def written(self, body: Json, message: Json, usage: Usage) -> Json:
        output = [_call_item(body, call) for call in message.get("tool_calls") or ()]
        if text := message.get("content"):
            content = [{"type": "output_text", "text": text, "annotations": []}]
            said = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "status": "completed"}
            output.insert(0, said | {"content": content})
        return {
            "id": f"resp_{uuid.uuid4().hex}",
            "object": "response",
            "created_at": int(time.time()),
            "model": body.get("model", ""),
            "status": "completed",
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            "tool_choice": body.get("tool_choice") or "auto",
            "tools": body.get("tools") or [],
            "output": output,
            "usage": {
                "input_tokens": round(usage.prompt),
                "output_tokens": round(usage.output),
                "total_tokens": round(usage.prompt) + round(usage.output),
                "input_tokens_details": {
                    "cached_tokens": round(usage.read),
                    "cache_write_tokens": round(usage.written + usage.written_long),
                },
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }

    def events(self, body: Json, reply: Json) -> list[Json]:
        begun: Json = reply | {"status": "in_progress", "output": [], "usage": None}
        events: list[Json] = [{"type": f"response.{stage}", "response": begun} for stage in ("created", "in_progress")]
        for index, item in enumerate(reply["output"]):
            events += [event | {"output_index": index} for event in _item_events(item)]
        events.append({"type": f"response.{reply['status']}", "response": reply})
        return [event | {"sequence_number": number} for number, event in enumerate(events)]

    def assembled(self, events: Iterable[Json]) -> Json | None:
        items = []  # ChatGPT's backend leaves them out of the last event
        for event in events:
            if event.get("type") == "response.output_item.done":
                items.append(event["item"])
            elif event.get("type") in _LAST_EVENTS:
                return {**event["response"], "output": event["response"].get("output") or items}
        return None

    def ends(self, event: Json) -> bool:
        return event.get("type") in (*_LAST_EVENTS, "error") or "error" in event

    def turn(self, reply: Json) -> Turn:
        usage = None
        if counts := reply.get("usage"):
            details = counts.get("input_tokens_details")
            read, written = count(details, "cached_tokens"), count(details, "cache_write_tokens")
            long = count(details, "cache_write_tokens_details", "ttl_12h_tokens")
            prompt, output = count(counts, "input_tokens"), count(counts, "output_tokens")
            usage = Usage.of_prompt(prompt, read, max(written - long, 0), long, output)
        cut = reply.get("status") not in ("completed", None)
        return Turn(assistant_message(reply["output"]), usage, cut, str(reply.get("model") or ""))

    def _own_obstacle(self, body: Json) -> str:
        items, tools = _history(body), [tool for tool, _ in _listed(body)]
        if ((body.get("text") or {}).get("format") or {}).get("type", "text") != "text":
            return "the request has `text.format`"
        if (body.get("prompt_cache_options") or {}).get("prewarm"):
            return "the request only warms the cache"
        if any(tool["type"] != "function" or not is_direct(tool) for tool in tools):
            return NOT_FUNCTIONS
        if len({tool["name"] for tool in tools}) < len(tools):
            return "two tools have one name"
        if others := [kind for kind in map(_kind, items) if kind not in _ITEMS]:
            return f"the input has an item of the type `{others[0][:40]}`"
        texts = (item.get("content") or item.get("output") for item in items if _kind(item) != "reasoning")
        if not all(has_only(text, _TEXT_PARTS) for text in texts):
            return NOT_TEXT
        # The first request of a chain looks like any other, and the next would name a response that was never stored.
        resends = any(item.get("role") == "assistant" or _kind(item) == "function_call" for item in items)
        return "" if resends or body.get("store") is False else "the client may rely on a stored response"

    def _error_event(self, message: str) -> Json:
        # The flat fields are the documented ones, and `error` is what the Python SDK raises on.
        error = {"code": "server_error", "message": message, "param": None}
        return {"type": "error", "sequence_number": 0, **error, "error": error | {"type": "server_error"}}


def items_of(body: Json) -> list[Json]:
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def is_direct(tool: Json) -> bool:
    """Whether the model sees the tool from the start, and may call it itself."""
    return not tool.get("defer_loading") and "direct" in (tool.get("allowed_callers") or ["direct"])


def _history(body: Json) -> list[Json]:
    """Reasoning is never read, so a reference to it hides nothing. The Vercel AI SDK sends one with each call."""
    return [it for it in items_of(body) if not (_kind(it) == "item_reference" and str(it["id"]).startswith("rs_"))]


def _kind(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def _listed(body: Json) -> Iterator[tuple[Json, str | None]]:
    """Each tool with its namespace. Codex lists some in its input."""
    added = (tool for item in items_of(body) if _kind(item) == "additional_tools" for tool in item["tools"])
    for tool in (*(body.get("tools") or ()), *added):
        if tool["type"] == "namespace":
            yield from ((inner, tool["name"]) for inner in tool["tools"])
        else:
            yield tool, None


def _without_id(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != "id"} if _kind(item) == "function_call" else item


def _call_item(body: Json, call: Json) -> Json:
    name = call["function"]["name"]
    item = {"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"], "status": "completed"}
    namespace = next((namespace for tool, namespace in _listed(body) if tool.get("name") == name), None)
    return {**item, **call["function"]} | ({"namespace": namespace} if namespace else {})


def _item_events(item: Json) -> Iterator[Json]:
    of = {"item_id": item["id"]}
    empty: Json = {"arguments": ""} if item["type"] == "function_call" else {"content": []}
    yield {"type": "response.output_item.added", "item": item | empty | {"status": "in_progress"}}
    if item["type"] == "function_call":
        yield of | {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        yield of | {
            "type": "response.function_call_arguments.done",
            "name": item["name"],
            "arguments": item["arguments"],
        }
    for index, part in enumerate(item["content"] if item["type"] == "message" else ()):
        within = of | {"content_index": index}
        yield within | {"type": "response.content_part.added", "part": part | {"text": ""}}
        yield within | {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []}
        yield within | {"type": "response.output_text.done", "text": part["text"], "logprobs": []}
        yield within | {"type": "response.content_part.done", "part": part}
    yield {"type": "response.output_item.done", "item": item}
