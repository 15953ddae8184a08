"""Anthropic Messages."""

from typing import Any

from nextmove.conversation.dialects.chat import Chat, Dialect, Message, add_calls, has_part, parts_of

_BLOCKS = ("tool_use", "tool_result", "thinking", "compaction")


def _speaks(message: Message) -> bool:
    marked = "stop_reason" in message or has_part(message.get("content"), lambda kind: kind.endswith(_BLOCKS))
    return marked and message.get("role") in ("user", "assistant") and "parts" not in message


def translate(message: Message, chat: Chat, turn: Any = None, **marks: Any) -> None:
    blocks = parts_of(message.get("content") or "")
    kinds = [block["type"] for block in blocks]
    is_rest = turn is None and not marks and "tool_use" in kinds
    if is_rest and message["role"] == "assistant":  # the API joins the assistant's consecutive messages
        chat.resume(with_text="text" in kinds)
    else:
        chat.begin(message["role"], turn, **marks)
    for block in blocks:
        kind = block["type"]
        if kind.endswith("tool_use"):  # the server's tools and MCP's too
            chat.call(block.get("id"), block["name"], block.get("input"))
        elif kind.endswith("tool_result"):
            chat.result(block.get("tool_use_id"), _shown(block.get("content")), failed=block.get("is_error"))
        elif kind == "compaction":
            chat.instruct(block.get("content"))
        else:
            chat.part(block)
    if "tool_calls" in message and "tool_use" not in kinds:
        add_calls(message["tool_calls"], chat)  # gateways keep thinking blocks beside OpenAI's calls
    if message["role"] == "assistant":
        chat.stopped(message.get("stop_reason"))


def _shown(content: Any) -> Any:
    """A search's pages come encrypted, and are long."""
    if not isinstance(content, list):
        return content
    return [
        {key: value for key, value in block.items() if key not in ("encrypted_content", "cache_control")}
        if isinstance(block, dict)
        else block
        for block in content
    ]


DIALECT = Dialect("anthropic", "Anthropic Messages", _speaks, translate)
