"""Episodes back to lines of an OpenAI chat log."""

import json
from typing import Any

from nextmove.conversation.events import Tool
from nextmove.conversation.receipts import receipt_json
from nextmove.conversation.states import chat_state
from nextmove.data.decision_log.episodes import Unfinished
from nextmove.data.episodes import Episode


def episode_line(episode: Episode, **extra: object) -> str:
    named = {"model": episode.model} if episode.model else {}
    record = {"id": episode.id, "task_id": episode.task, "reward": int(episode.successful), **named, **extra}
    record |= {"completed": False} if isinstance(episode, Unfinished) else {}
    marks = {place: receipt_json(receipt) for place, receipt in episode.receipts.items()}
    marks |= {place: marks.get(place, {}) | {"weight": 0} for place in episode.unchecked}
    record |= {"tools": [*map(tool_entry, episode.tools)]} | chat_state(episode.events, episode.joined, marks)
    return json.dumps(record, separators=(",", ":")) + "\n"


def tool_entry(tool: Tool) -> dict[str, Any]:
    """In OpenAI form, with MCP's hint."""
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function, "annotations": {"readOnlyHint": tool.read_only}}
