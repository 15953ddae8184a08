"""Episodes back to lines of an OpenAI chat log."""

import json
from typing import Any

from nextmove.conversation.events import Tool
from nextmove.conversation.states import chat_state
from nextmove.data.episodes import Episode


def episode_line(episode: Episode, **extra: object) -> str:
    tools = [*map(tool_entry, episode.tools)]
    record = {"id": episode.id, "task_id": episode.task, "reward": int(episode.successful), **extra, "tools": tools}
    return json.dumps(record | chat_state(episode.events), separators=(",", ":")) + "\n"


def tool_entry(tool: Tool) -> dict[str, Any]:
    """In OpenAI form, with MCP's hint."""
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function, "annotations": {"readOnlyHint": tool.read_only}}
