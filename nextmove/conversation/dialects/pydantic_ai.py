"""Pydantic AI's message history."""

from nextmove.conversation.contents import as_text
from nextmove.conversation.dialects.chat import Chat, Dialect, Message, parts_of
from nextmove.conversation.json_values import first, name_in

_SETTINGS = ("-delta", "-digest", "-baseline", "thinking", "capability")  # parts that are no step of the conversation


def _speaks(message: Message) -> bool:
    return message.get("kind") in ("request", "response") and "parts" in message


def _translate(message: Message, chat: Chat) -> None:
    chat.session = chat.session or name_in(message, "conversation_id", "run_id")
    chat.instruct(message.get("instructions"))
    if message["kind"] == "response":
        chat.begin("assistant")
    for part in message["parts"]:
        kind = part["part_kind"]
        if kind.endswith("tool-call"):
            chat.call(part.get("tool_call_id"), part["tool_name"], part.get("args"))
        elif kind.endswith("tool-return") or (kind == "retry-prompt" and part.get("tool_name")):
            failed = kind == "retry-prompt" or part.get("outcome", "success") != "success"
            chat.result(part.get("tool_call_id"), part.get("content"), part.get("tool_name"), failed)
        elif kind in ("system-prompt", "instruction", "compaction"):
            chat.instruct(part.get("content"))
        elif kind == "text":
            chat.text(part["content"])
        elif kind == "user-prompt":
            chat.begin("user")
            for piece in parts_of(part["content"]):
                is_text = piece.get("kind") == "text-content" or piece.get("type") == "text"
                chat.text(first(piece, "text", "content")) if is_text else chat.part({"type": "media"})
        elif kind.startswith("retry-"):  # the model's answer was rejected, and it is told why
            chat.begin("user")
            chat.text(as_text(part["content"]))
        elif not kind.endswith(_SETTINGS):
            chat.skipped["content parts skipped because they are not text"] += 1
    if message["kind"] == "response":
        chat.stopped(message.get("finish_reason"))


DIALECT = Dialect("pydantic_ai", "Pydantic AI", _speaks, _translate)
