"""Tool lists, in the shapes of MCP, OpenAI, Anthropic, Gemini, Bedrock and the Vercel AI SDK."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.json_values import first, unpacked
from nextmove.conversation.schemas import standard
from nextmove.errors import NextmoveError

_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parameters_json_schema", "parametersJsonSchema")
# OpenAI's own tools have no name. Their calls go by the type of their items.
_BUILT_IN = re.compile(
    r"(web_search|file_search|computer|code_interpreter|image_generation|(local_)?shell|apply_patch|tool_search)"
)
TOOLS_REMEDY = "Give an MCP, OpenAI or Anthropic tool list."


def openai_tool(tool: Tool) -> dict[str, Any]:
    schema = tool.parameters or {"type": "object", "properties": {}}
    return {"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": schema}}


def parse_tools(entries: Any) -> tuple[Tool, ...]:
    """Read a list of tools. Of two with one name, the first stands. Replying is always an option, so it is no tool."""
    return distinct_tools(map(tool_of, tool_bodies(entries)))


def merged_tools(old: tuple[Tool, ...], new: tuple[Tool, ...]) -> tuple[Tool, ...]:
    return old if old is new else tuple(({tool.name: tool for tool in old + new}).values())


def distinct_tools(tools: Iterable[Tool]) -> tuple[Tool, ...]:
    named: dict[str, Tool] = {}
    for tool in tools:
        named.setdefault(tool.name, tool)
    named.pop(REPLY, None)
    return tuple(named.values())


def tool_entries(value: Any) -> Any:
    listing = value.get("result", value.get("toolConfig", value)) if isinstance(value, dict) else value
    return listing["tools"] if isinstance(listing, dict) and "tools" in listing else [value]


def tool_bodies(entries: Any) -> Iterator[dict[str, Any]]:
    """Each tool as a flat object with a `name` and `annotations`."""
    entries = unpacked(entries)  # tables and spans store the list, or each tool, as text
    if isinstance(entries, dict) and all(isinstance(body, dict) for body in entries.values()):
        entries = [body | {"name": name} for name, body in entries.items()]
    if not isinstance(entries, list):
        raise NextmoveError(f"`tools` is not a list. {TOOLS_REMEDY}")
    for entry in map(unpacked, entries):
        body = first(entry, "function", "custom", "toolSpec", "systemTool") or entry
        kind = str(first(entry, "type"))
        if isinstance(group := first(entry, "function_declarations", "functionDeclarations", "tools"), list):
            yield from tool_bodies(group)
        elif isinstance(name := first(body, "name"), str):
            yield body | {"annotations": body.get("annotations") or entry.get("annotations") or {}}
        elif name is None and (built_in := _BUILT_IN.match(kind)):
            yield {"name": f"{built_in[1]}_call", "annotations": {}}
        elif not _is_setting(entry):
            raise NextmoveError(f"a tool has no `name`: {str(entry)[:60]}. {TOOLS_REMEDY}")


def _is_setting(entry: Any) -> bool:
    """Such as an MCP server, whose tools are listed when it is reached, or Gemini's `{"googleSearch": {}}`."""
    if isinstance(kind := first(entry, "type"), str):
        return kind not in ("function", "custom") and entry.keys().isdisjoint({"name", "function", *_SCHEMA_KEYS})
    return isinstance(entry, dict) and (
        "cachePoint" in entry or ([*entry.values()] == [{}] and "function" not in entry)
    )


def tool_of(body: dict[str, Any]) -> Tool:
    name, description, annotations = body["name"], body.get("description") or "", body["annotations"]
    schema = unpacked(next((body[key] for key in _SCHEMA_KEYS if body.get(key)), {}))
    if isinstance(schema, dict) and len(schema) == 1 and "json" in schema:  # as Bedrock wraps it
        schema = unpacked(schema["json"])
    if not (isinstance(description, str) and isinstance(schema, dict) and isinstance(annotations, dict)):
        raise NextmoveError(f"tool {name!r} needs text as description, and objects as schema and annotations.")
    read_only = annotations.get("readOnlyHint")
    if read_only not in (None, True, False):
        raise NextmoveError(f"tool {name!r} has the readOnlyHint {read_only!r}. Write true or false, without quotes.")
    is_geminis = schema.get("type") == "OBJECT"  # neither the model nor another provider knows such types
    return Tool(name, description, standard(schema) if is_geminis else schema, bool(read_only))
