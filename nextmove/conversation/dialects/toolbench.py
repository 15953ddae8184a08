"""ToolBench's answer files: legacy OpenAI chat, as the growing prefixes of one run."""

from typing import Any

from nextmove.conversation.dialects.chat import Dialect
from nextmove.conversation.json_values import first
from nextmove.conversation.transcripts import Transcript


def _unwrap(record: dict[str, Any]) -> list[Transcript] | None:
    answer = record.get("answer_generation")
    if not (prefixes := first(answer, "train_messages")):
        return None
    return [Transcript(max(prefixes, key=len), tools=first(answer, "function"), is_whole=True)]


DIALECT = Dialect("openai_chat", "ToolBench", lambda _: False, lambda message, chat: chat.plain(message), _unwrap)
