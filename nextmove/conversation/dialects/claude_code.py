"""Claude Code's transcripts and its `stream-json` output: a row for each block of an Anthropic message."""

from collections.abc import Iterator, Sequence
from typing import Any

from nextmove.conversation.dialects import anthropic
from nextmove.conversation.dialects.chat import Chat, Dialect, Message, has_part
from nextmove.conversation.json_values import first, name_in
from nextmove.conversation.transcripts import Transcript

_ROW_KEYS = frozenset({"parentUuid", "leafUuid", "isSnapshotUpdate", "snapshot", "parent_tool_use_id", "subtype"})
_OTHERS_KEYS = frozenset({"role", "messages", "data", "payload", "traceId"})


def _speaks(row: Message) -> bool:
    if not isinstance(row.get("type"), str) or row["type"] in ("human", "ai", "tool"):
        return False
    in_session = "sessionId" in row or "messageId" in row or ("uuid" in row and "session_id" in row)
    return (
        not _ROW_KEYS.isdisjoint(row)
        or (in_session and _OTHERS_KEYS.isdisjoint(row))
        or (row["type"] in ("user", "assistant") and isinstance(row.get("message"), dict))
    )


def _translate(row: Message, chat: Chat) -> None:
    if first(attachment := row.get("attachment"), "type") == "queued_command":
        _queued(attachment, row, chat)
    if row["type"] not in ("user", "assistant"):
        return
    message = {"role": row["type"]} | row["message"]
    if row.get("isApiErrorMessage") or message.get("model") == "<synthetic>":  # the program wrote it, not the model
        return
    if not (_is_persons(row) or _holds_results(row) or row["type"] == "assistant"):
        message["role"] = "system"
    anthropic.translate(message, chat, message.get("id"), copied=row.get("copied"))


def _queued(attachment: Any, row: Message, chat: Chat) -> None:
    """A message that came during a turn is logged only so. The rows of the queue itself repeat it."""
    is_typed = attachment.get("commandMode", "prompt") == "prompt" and _is_persons(row) and _is_persons(attachment)
    chat.begin("user" if is_typed else "system")
    chat.content(attachment.get("prompt"))


def _is_persons(row: Message) -> bool:
    """The program sends its own notices as the user."""
    is_notice = isinstance(text := first(row.get("message"), "content"), str) and text.startswith("<task-notification>")
    return not (row.get("isMeta") or is_notice or first(row.get("origin"), "kind") == "task-notification")


def _split(rows: Sequence[Message]) -> Iterator[Transcript]:
    agents: dict[str, list[Message]] = {}
    for row in rows:
        agent = name_in(row, "agentId", "parent_tool_use_id") if row.get("isSidechain", True) else ""
        agents.setdefault(agent or ("sidechain" if row.get("isSidechain") else ""), []).append(row)
    for agent, own in agents.items():
        for segment, unfinished in _segments(own):
            yield Transcript(segment, agent=agent, unfinished=unfinished)


def _segments(rows: Sequence[Message]) -> Iterator[tuple[list[Message], bool]]:
    """Compaction starts a new history, and so does a prompt that goes on from before the latest one."""
    kept: list[Message] = []
    ends: dict[str, int] = {}  # how many rows are kept up to each
    seen: set[tuple[str, str]] = set()
    prompt = 0
    for row in rows:
        uuid = name_in(row, "uuid")
        if uuid and (mark := (uuid, name_in(row, "timestamp"))) in seen:
            continue
        if row.get("subtype") == "compact_boundary":
            yield kept, True
            kept, ends, prompt = [], {}, 0
        elif row.get("type") == "user" and not row.get("isMeta") and not _holds_results(row):
            starts_anew = row.get("isSidechain") and row.get("parentUuid", "") is None
            if (end := 0 if starts_anew else ends.get(name_in(row, "parentUuid"), prompt)) < prompt:
                yield kept, not starts_anew
                kept = [each | {"copied": True} for each in kept[:end]]
                ends = {name: place for name, place in ends.items() if place <= end}
            prompt = len(kept) + 1
        kept.append(row)
        if uuid:
            ends[uuid] = len(kept)
            seen.add(mark)
    yield kept, False


def _holds_results(row: Message) -> bool:
    return has_part(row["message"].get("content"), lambda kind: kind == "tool_result")


DIALECT = Dialect("anthropic", "Claude Code", _speaks, _translate, split=_split)
