"""LangChain and LangGraph messages: flat, under `data`, or as constructors."""

from typing import Any

from nextmove.conversation.dialects import openai_responses
from nextmove.conversation.dialects.chat import Chat, Dialect, Message, add_calls, parts_of
from nextmove.conversation.json_values import first

_ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool", "function": "tool"}
_ROLES |= {"chat": "", "generic": "", "remove": ""}
_CALL_BLOCKS = ("tool_call", "invalid_tool_call", "tool_use", "function_call", "tool_call_chunk")


def _kind(message: Message) -> str:
    """`AIMessageChunk`, `AIMessage` and `ai` are one."""
    path = message.get("id")
    name = path[-1] if "lc" in message and isinstance(path, list) and path else message.get("type")
    return str(name).lower().removesuffix("chunk").removesuffix("message")


def _speaks(message: Message) -> bool:
    if _kind(message) in _ROLES:
        return "parentUuid" not in message and "subtype" not in message and bool(_body(message))
    calls = message.get("tool_calls")
    flat_calls = isinstance(calls, list) and any(isinstance(call, dict) and "args" in call for call in calls)
    if "role" not in message:
        return message.keys() == {"content", "additional_kwargs"}
    return flat_calls or "additional_kwargs" in message or message["role"] in ("human", "ai")


def _body(message: Message) -> Any:
    body = first(message, "kwargs", "data") or message
    return body if isinstance(body, dict) and ("content" in body or "tool_calls" in body) else None


def _translate(message: Message, chat: Chat) -> None:
    body = _body(message) or message
    if _kind(message) == "remove":
        chat.skipped["requests to remove a message, which were not carried out"] += 1
        return
    role = _ROLES.get(_kind(message)) or _ROLES.get(body.get("role", "tool")) or body["role"]
    # Langfuse's handlers give a result its tool's name as its role, or no role.
    if role == "tool" or (role not in ("system", "developer", "user", "assistant") and _kind(message) not in _ROLES):
        name = body.get("name") or role
        chat.result(body.get("tool_call_id"), body.get("content"), name, body.get("status") == "error")
        return
    chat.begin(role)
    blocks = []
    for part in parts_of(body.get("content") or ""):
        kind = str(part.get("type"))
        if kind in _CALL_BLOCKS:
            blocks.append(part | {"id": first(part, "call_id", "id")})
        elif kind in ("server_tool_call", "server_tool_use"):
            add_calls([part], chat)
        elif kind in openai_responses.HOSTED:
            openai_responses.translate(part, chat)
        elif kind.endswith("tool_result"):
            failed = part.get("status") == "error" or part.get("is_error")
            chat.result(first(part, "tool_call_id", "tool_use_id"), first(part, "output", "content"), failed=failed)
        else:
            chat.part(part)
    # A call may be logged in all these places.
    extra = body.get("additional_kwargs") or {}
    invalid = body.get("invalid_tool_calls") or ()
    parsed = [*(body.get("tool_calls") or ()), *filter(_is_named, invalid)]
    chat.skipped.update("calls skipped because they name no tool" for call in invalid if not _is_named(call))
    chunks = [*filter(_is_named, body.get("tool_call_chunks") or ())]
    legacy = [extra["function_call"]] if extra.get("function_call") else []
    add_calls(parsed or extra.get("tool_calls") or blocks or legacy or chunks, chat)
    if role == "assistant":
        chat.stopped(first(body.get("response_metadata"), "finish_reason", "stop_reason"))


def _is_named(call: Message) -> bool:
    return bool(call.get("name"))


DIALECT = Dialect("langchain", "LangChain", _speaks, _translate)
