"""Amazon Bedrock's Converse API, which Strands Agents also stores. A block has no type: its one key names it."""

from typing import Any

from nextmove.conversation.contents import as_text
from nextmove.conversation.dialects.chat import Chat, Dialect, Message

_UNSEEN = ("reasoningContent", "cachePoint")
_MEDIA = ("image", "document", "video", "audio")
_BLOCKS = frozenset({"text", "toolUse", "toolResult", "guardContent", "citationsContent", *_UNSEEN, *_MEDIA})


def _speaks(message: Message) -> bool:
    blocks = message.get("content")
    return (
        isinstance(blocks, list)
        and "role" in message
        and all(isinstance(block, dict) and "type" not in block for block in blocks)
        and message["role"] in ("user", "assistant", "system")
        and any(not _BLOCKS.isdisjoint(block) for block in blocks)
    )


def _translate(message: Message, chat: Chat) -> None:
    chat.begin(message["role"])
    for block in message["content"]:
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
