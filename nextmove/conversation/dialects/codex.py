"""Codex rollouts: Responses items, among rows that repeat them for the screen."""

from collections.abc import Iterator, Sequence

from nextmove.conversation.dialects import openai_responses
from nextmove.conversation.dialects.chat import Chat, Dialect, Message, parts_of
from nextmove.conversation.json_values import first, name_in
from nextmove.conversation.receipts import Receipt, usage_of
from nextmove.conversation.transcripts import Transcript

_KINDS = ("session_meta", "response_item", "compacted", "event_msg", "turn_context")
# Codex sends these as the user, though no person wrote them.
_INJECTED = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<turn_aborted>")
_NOTICES = ("<skill>", "<subagent_notification>", "<user_shell_command>", "<recommended_plugins>", "<codex_internal")


def _speaks(row: Message) -> bool:
    """Each release brings new kinds of row. The first releases wrote bare items, among rows of their own."""
    if "payload" not in row:
        return row.get("record_type") == "state" or row.keys() - {"git"} == {"id", "timestamp", "instructions"}
    return (row.get("type") in _KINDS and isinstance(row["payload"], dict)) or ("timestamp" in row and "type" in row)


def _translate(row: Message, chat: Chat) -> None:
    if not isinstance(item := row.get("payload"), dict):
        chat.instruct(row.get("instructions"))
    elif row["type"] == "session_meta":
        instructions = first(item, "base_instructions", "instructions")
        chat.instruct(first(instructions, "text") or instructions)
    elif row["type"] == "compacted":
        for kept in item.get("replacement_history") or [{"role": "user", "content": item.get("message")}]:
            _item(kept, chat)
    elif row["type"] == "response_item":
        _item(item, chat)
    elif row["type"] == "turn_context":
        chat.model = name_in(item, "model")
    elif usage := usage_of(item.get("usage") or first(item.get("info"), "last_token_usage")):
        chat.charge(Receipt(usage, chat.model))


def _item(item: Message, chat: Chat) -> None:
    texts = [str(part.get("text")).lstrip() for part in parts_of(item.get("content"))]
    injected = item.get("role") == "user" and all(text.startswith(_INJECTED + _NOTICES) for text in texts)
    openai_responses.translate(item | {"role": "system"} if injected else item, chat)


def _split(rows: Sequence[Message]) -> Iterator[Transcript]:
    meta: list[Message] = []
    segment = Transcript([])
    for row in rows:
        if (kind := row.get("type")) in ("session_meta", "compacted"):
            segment.unfinished = kind == "compacted"
            yield segment
            meta = [row] if kind == "session_meta" else meta
            session = name_in(meta[0]["payload"], "id") if meta else ""
            segment = Transcript([*meta] if kind == "compacted" else [], session=session)
        segment.messages.append(row)
    yield segment


DIALECT = Dialect("openai_responses", "Codex", _speaks, _translate, split=_split)
