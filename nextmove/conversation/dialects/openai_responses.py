"""OpenAI Responses items, also as the Agents SDK stores them."""

from collections import Counter
from collections.abc import Iterable

from nextmove.conversation.dialects.chat import Chat, Dialect, Message, add_calls, has_part
from nextmove.conversation.json_values import first, unpacked

_CALLS = ("_call", "program")
_RESULTS = ("_output", "function_call_result")
_CATALOGS = ("additional_tools", "mcp_list_tools", "tool_search_output")
# These say how a response was made, or ask for what a later item then does.
_NO_STEPS = ("reasoning", "compaction", "compaction_trigger", "mcp_approval_request", "mcp_approval_response")
_OTHERS = ("item_reference", "configuration_update", "reasoning_deadline", "current_time_reminder")
# The server runs these within the response, so no item gives their result.
HOSTED: tuple[str, ...] = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
)
HOSTED += ("hosted_tool_call",)
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "queries", "code", "revised_prompt")


def _speaks(item: Message) -> bool:
    if "message_data" in item:
        return True
    if not isinstance(kind := item.get("type", "message"), str) or "parts" in item:
        return False
    if kind == "message":
        return "role" in item and (
            has_part(item.get("content"), lambda part: part in ("input_text", "output_text"))
            or ("type" in item and isinstance(item.get("content"), str) and "stop_reason" not in item)
        )
    is_step = kind.startswith("function_call") or kind in HOSTED or bool(first(item, "call_id", "callId", "id"))
    return (is_step and kind.endswith(_CALLS + _RESULTS)) or kind in (*_CATALOGS, *_NO_STEPS, *_OTHERS)


def translate(item: Message, chat: Chat) -> None:
    item = unpacked(item.get("message_data", item))
    kind, call_id = item.get("type", "message"), first(item, "call_id", "callId", "id")
    if kind in _CATALOGS:
        chat.tools += item.get("tools") or ()
    if kind == "message":
        _message(item, chat)
    elif kind.endswith(_CALLS):
        chat.resume()
        chat.call(call_id, item["name"] if kind == "function_call" else item.get("name") or kind, _arguments(item))
        if kind in HOSTED:
            result = first(item, "error", "output", "outputs", "results", "status")
            chat.result(call_id, result, failed=item.get("error") or item.get("status") == "failed")
    elif kind.endswith(_RESULTS):
        result = first(item, "output", "result")
        names = [first(tool, "name", "type") for tool in item.get("tools") or ()]
        chat.result(call_id, names or result, item.get("name"), failed=item.get("status") == "failed")
    elif kind not in _CATALOGS + _NO_STEPS:
        chat.skipped["items skipped because they hold no message or call"] += 1


def chat_messages(items: Iterable[Message]) -> list[Message]:
    """For items that are known to be of this dialect."""
    chat = Chat(Counter())
    for item in items:
        translate(item, chat)
    return chat.messages


def _message(item: Message, chat: Chat) -> None:
    if item["role"] == "tool":
        chat.result(item.get("tool_call_id"), item.get("content"), item.get("name"))
        return
    is_aside = item.get("phase") == "commentary"
    chat.resume(with_text=not is_aside) if item["role"] == "assistant" else chat.begin(item["role"])
    chat.content(item.get("content"))
    add_calls(item.get("tool_calls"), chat)
    if item["role"] == "assistant":
        chat.stopped(item.get("status"))
    if item.get("phase") == "final_answer" and chat.is_reply:  # a call after it is a new turn
        chat.begin("assistant")


def _arguments(item: Message) -> object:
    key = next((key for key in _ARGUMENTS if item.get(key) is not None), "arguments")
    return item.get(key) if key in _ARGUMENTS[:2] or isinstance(item[key], dict) else {key: item[key]}


DIALECT = Dialect("openai_responses", "OpenAI Responses", _speaks, translate)
