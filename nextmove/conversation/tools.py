"""Tool lists, in the shapes of MCP, OpenAI, Anthropic, Gemini and the Vercel AI SDK."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nextmove.data.episodes import REPLY, Tool
from nextmove.data.files.containers import read_records
from nextmove.data.files.records import first, unpacked
from nextmove.errors import NextmoveError

logger = logging.getLogger("nextmove")

ToolFiles = Path | Sequence[Path] | None

_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parameters_json_schema")
_LISTING_KEYS = frozenset({"jsonrpc", "id", "result", "tools", "nextCursor", "_meta", "resultType"})
_LISTING_KEYS |= {"ttlMs", "cacheScope"}
# OpenAI's own tools have no name. Their calls go by the type of their items.
_BUILT_IN = re.compile(
    r"(web_search|file_search|computer|code_interpreter|image_generation|(local_)?shell|apply_patch|tool_search)"
)
_REMEDY = "Give an MCP, OpenAI or Anthropic tool list."


class Listed(NamedTuple):
    """A tool in a file, with the annotations that it has there."""

    tool: Tool
    hints: dict[str, Any]
    server: str  # the file's name

    @property
    def destructive(self) -> bool:
        return not self.tool.read_only and self.hints.get("destructiveHint") is not False


def read_tools(files: ToolFiles) -> tuple[Tool, ...]:
    """Of two tools with one name, the first stands."""
    return _distinct(listed.tool for listed in read_listed(files))


def read_listed(files: ToolFiles) -> list[Listed]:
    """A file has `{result: {tools}}`, `{tools}`, a bare array, one tool, or several pages of these."""
    found: list[Listed] = []
    for path in [files] if isinstance(files, str | os.PathLike) else files or ():
        before, cursor = len(found), None
        for record in read_records(Path(path)):
            try:
                found += listed_in(record.value, Path(path))
            except NextmoveError as error:
                raise NextmoveError(f"{record.where}: {error}") from None
            cursor = first(first(record.value, "result") or record.value, "nextCursor")
        if cursor:
            logger.warning("%s: the list goes on (`nextCursor`). Give its other pages with --tools too.", path)
        if len(found) == before:
            raise NextmoveError(f"{path}: the file lists no tools. {_REMEDY}")
    return found


def listed_in(value: Any, path: Path) -> list[Listed]:
    tools = (Listed(_tool(body), body["annotations"], path.name.partition(".")[0]) for body in _bodies(_entries(value)))
    return [listed for listed in tools if listed.tool.name != REPLY]


def given_tools(tools: Any) -> tuple[Tool, ...]:
    """Tools as a program has them: a file's path, an OpenAI or MCP list, or an MCP listing."""
    if isinstance(tools, str | os.PathLike):
        return read_tools(Path(tools))
    listed = parse_tools(list(tools) if isinstance(tools, list | tuple) else _entries(tools))
    if not listed:
        raise NextmoveError(f"There are no tools. {_REMEDY}")
    return listed


def openai_tool(tool: Tool) -> dict[str, Any]:
    schema = tool.parameters or {"type": "object", "properties": {}}
    return {"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": schema}}


def is_catalog(value: Any) -> bool:
    """Whether a record is a tool list, or an entry of one. Logs in other dialects have `tools` and `name` too."""
    try:
        tools = [*map(_tool, _bodies(_entries(value)))]
    except NextmoveError:
        return False
    if "tools" in value or "result" in value:
        return bool(value.keys() <= _LISTING_KEYS)
    described = all(tool.description or tool.parameters for tool in tools)
    return bool(tools) and (described or value.keys() <= {"name", "type", "function", "annotations"})


def parse_tools(entries: Any) -> tuple[Tool, ...]:
    """Read a list of tools. Of two with one name, the first stands. Replying is always an option, so it is no tool."""
    return _distinct(map(_tool, _bodies(entries)))


def merged_tools(old: tuple[Tool, ...], new: tuple[Tool, ...]) -> tuple[Tool, ...]:
    return old if old is new else tuple(({tool.name: tool for tool in old + new}).values())


def _distinct(tools: Iterable[Tool]) -> tuple[Tool, ...]:
    named: dict[str, Tool] = {}
    for tool in tools:
        named.setdefault(tool.name, tool)
    named.pop(REPLY, None)
    return tuple(named.values())


def _entries(value: Any) -> Any:
    listing = value.get("result", value) if isinstance(value, dict) else value
    return listing["tools"] if isinstance(listing, dict) and "tools" in listing else [value]


def _bodies(entries: Any) -> Iterator[dict[str, Any]]:
    """Each tool as a flat object with a `name` and `annotations`."""
    entries = unpacked(entries)  # tables and spans store the list, or each tool, as text
    if isinstance(entries, dict) and all(isinstance(body, dict) for body in entries.values()):
        entries = [body | {"name": name} for name, body in entries.items()]
    if not isinstance(entries, list):
        raise NextmoveError(f"`tools` is not a list. {_REMEDY}")
    for entry in map(unpacked, entries):
        body = first(entry, "function", "custom") or entry
        kind = str(first(entry, "type"))
        if isinstance(group := first(entry, "function_declarations", "functionDeclarations", "tools"), list):
            yield from _bodies(group)
        elif isinstance(name := first(body, "name"), str):
            yield body | {"annotations": body.get("annotations") or entry.get("annotations") or {}}
        elif name is None and (built_in := _BUILT_IN.match(kind)):
            yield {"name": f"{built_in[1]}_call", "annotations": {}}
        elif not _is_setting(entry):
            raise NextmoveError(f"a tool has no `name`: {str(entry)[:60]}. {_REMEDY}")


def _is_setting(entry: Any) -> bool:
    """Such as an MCP server, whose tools are listed when it is reached, or Gemini's `{"googleSearch": {}}`."""
    if isinstance(kind := first(entry, "type"), str):
        return kind not in ("function", "custom") and entry.keys().isdisjoint({"name", "function", *_SCHEMA_KEYS})
    return isinstance(entry, dict) and [*entry.values()] == [{}] and "function" not in entry


def _tool(body: dict[str, Any]) -> Tool:
    name, description, annotations = body["name"], body.get("description") or "", body["annotations"]
    schema = unpacked(next((body[key] for key in _SCHEMA_KEYS if body.get(key)), {}))
    if not (isinstance(description, str) and isinstance(schema, dict) and isinstance(annotations, dict)):
        raise NextmoveError(f"tool {name!r} needs text as description, and objects as schema and annotations.")
    read_only = annotations.get("readOnlyHint")
    if read_only not in (None, True, False):
        raise NextmoveError(f"tool {name!r} has the readOnlyHint {read_only!r}. Write true or false, without quotes.")
    return Tool(name, description, schema, bool(read_only))
