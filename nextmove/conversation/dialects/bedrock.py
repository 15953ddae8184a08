"""Amazon Bedrock's Converse API, which Strands Agents also stores. A block has no type: its one key names it."""

from typing import Any

from nextmove.conversation.contents import as_text
from nextmove.conversation.dialects.chat import Chat, Dialect, Message
from nextmove.conversation.json_values import unpacked
from nextmove.conversation.openai_chat import DUMPED_BLOCKS

_UNSEEN = ("reasoningContent", "cachePoint")
_MEDIA = ("image", "document", "video", "audio")
_BLOCKS = frozenset({"text", "toolUse", "toolResult", "guardContent", "citationsContent", *_UNSEEN, *_MEDIA})


def _speaks(message: Message) -> bool:
    blocks, role = _blocks(message), message.get("role")
    if not (isinstance(blocks, list) and all(isinstance(block, dict) and "type" not in block for block in blocks)):
        return False
    marks = {"toolResult"} if role == "tool" else _BLOCKS
    return role in ("user", "assistant", "system", "tool") and any(not marks.isdisjoint(block) for block in blocks)


def _blocks(message: Message) -> Any:
    """Strands' telemetry has them as JSON text. Other JSON that someone wrote has more keys."""
    content = message.get("content")
    if not (isinstance(content, str) and content.startswith(DUMPED_BLOCKS)):
        return content
    blocks = unpacked(content)
    return blocks if all(isinstance(block, dict) and len(block) == 1 for block in blocks) else content


def _translate(message: Message, chat: Chat) -> None:
    chat.begin(message["role"])
    for block in _blocks(message):
        if call := block.get("toolUse"):
            chat.call(call.get("toolUseId"), call["name"], call.get("input"))
        elif result := block.get("toolResult"):
            parts = [*map(_part, result.get("content") or ())]
            chat.result(result.get("toolUseId"), parts or "", failed=result.get("status") == "error")
        elif not any(map(block.get, _UNSEEN)):
            chat.part(_part(block))


def _part(block: Message) -> Message:
    text: Any = block.get("text")
    if "json" in block or "searchResult" in block:
        text = as_text(block.get("json", block.get("searchResult")))
    elif guarded := (block.get("guardContent") or {}).get("text"):
        text = guarded["text"]
    elif cited := block.get("citationsContent"):
        text = "".join(each["text"] for each in cited.get("content") or ())
    return {"type": "media"} if text is None else {"type": "text", "text": text}


DIALECT = Dialect("bedrock", "Bedrock Converse", _speaks, _translate)
