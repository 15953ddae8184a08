"""Frameworks' messages and tools, which programs hold as objects, as the JSON that they stand for."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from nextmove.conversation.events import Tool

_DEEPEST = 4  # a state, its messages, a message and its parts; tool results within them may be large
_PLAIN = frozenset({str, int, float, bool, type(None)})


def as_json(value: Any, depth: int = _DEEPEST) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, dict):
        return {key: as_json(item, depth - 1) for key, item in value.items()} if depth > 0 else value
    if isinstance(value, list | tuple):
        return [as_json(item, depth - 1) for item in value] if depth > 0 else value
    if hasattr(value, "model_dump"):  # openai, anthropic, LangChain
        return value.model_dump(exclude_none=True)
    if dataclasses.is_dataclass(value):  # pydantic-ai
        from pydantic_core import to_jsonable_python

        return to_jsonable_python(value, bytes_mode="base64", fallback=str)
    return value


def listed_tools(tools: Any) -> tuple[Any, set[str]]:
    """Tools as an MCP list has them, and the names of the objects among them that have no `readOnlyHint`."""
    tools = getattr(tools, "tools", tools)  # a toolset, a listing or an agent
    if isinstance(tools, Mapping) and tools and all(map(_is_object, tools.values())):
        tools = [*tools.values()]
    if not isinstance(tools, list | tuple):
        return tools, set()
    entries = [_entry(tool) if _is_object(tool) else tool for tool in tools]
    objects = (entry for tool, entry in zip(tools, entries, strict=True) if _is_object(tool))
    return entries, {entry["name"] for entry in objects if entry["annotations"].get("readOnlyHint") is None}


def hinted(tool: Tool, known: Mapping[str, Tool]) -> Tool:
    """With the hint that a tool of its name is known to have. One that is not known is a write."""
    return dataclasses.replace(tool, read_only=tool.name in known and known[tool.name].read_only)


def _is_object(tool: Any) -> bool:
    return isinstance(getattr(tool, "name", None), str)


def _entry(tool: Any) -> dict[str, Any]:
    tool = getattr(tool, "tool_def", tool)  # pydantic-ai's
    description = getattr(tool, "description", "")
    if hasattr(tool, "tool_call_schema"):  # LangChain's, as it would send it
        from langchain_core.utils.function_calling import convert_to_openai_function

        sent = convert_to_openai_function(tool)
        description, schema = sent.get("description"), sent.get("parameters")
    else:
        names = ("params_json_schema", "parameters_json_schema", "inputSchema", "input_schema")
        schema = next((getattr(tool, name) for name in names if hasattr(tool, name)), {})
    metadata = getattr(tool, "metadata", None) or {}
    hints = getattr(tool, "annotations", None) or metadata.get("annotations") or metadata
    hints = hints.model_dump(by_alias=True) if hasattr(hints, "model_dump") else hints
    return {"name": tool.name, "description": description, "inputSchema": schema, "annotations": hints}
