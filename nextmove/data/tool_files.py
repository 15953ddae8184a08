"""Tool lists in files, or as a program gives them."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.json_values import first
from nextmove.conversation.tools import (
    TOOLS_REMEDY,
    distinct_tools,
    tool_bodies,
    tool_entries,
    tool_of,
)
from nextmove.data.files.containers import read_records
from nextmove.errors import NextmoveError

logger = logging.getLogger("nextmove")
ToolFiles = Path | Sequence[Path] | None
CONFIRMED, NOTE = "confirmed", "note"  # the keys of a file of guessed hints
_LISTING_KEYS = frozenset({"jsonrpc", "id", "result", "tools", "nextCursor", "_meta", "resultType"})
_LISTING_KEYS |= {"ttlMs", "cacheScope", CONFIRMED, NOTE}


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
    return distinct_tools(listed.tool for listed in read_listed(files))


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
            raise NextmoveError(f"{path}: the file lists no tools. {TOOLS_REMEDY}")
    return found


def listed_in(value: Any, path: Path, guesses: bool = False) -> list[Listed]:
    """Hints that nobody has confirmed are left out, unless the `guesses` are asked for."""
    bodies = tool_bodies(tool_entries(value))
    if (confirmed := first(value, CONFIRMED)) not in (None, True, False):
        raise NextmoveError(f"`{CONFIRMED}` is {confirmed!r}. Write true or false, without quotes.")
    if confirmed not in (None, True) and not guesses:
        logger.warning(
            '%s: its hints are guesses, and are not used. Check them, and set "%s" to true.', path, CONFIRMED
        )
        bodies = (body | {"annotations": {}} for body in bodies)
    tools = (Listed(tool_of(body), body["annotations"], path.name.partition(".")[0]) for body in bodies)
    return [listed for listed in tools if listed.tool.name != REPLY]


def given_tools(tools: Any) -> tuple[Tool, ...]:
    """Tools as a program has them: a file's path, an OpenAI or MCP list, or an MCP listing."""
    if isinstance(tools, str | os.PathLike):
        return read_tools(Path(tools))
    listing = {"tools": [*tools]} if isinstance(tools, list | tuple) else tools
    listed = distinct_tools(each.tool for each in listed_in(listing, Path("the given tools")))
    if not listed:
        raise NextmoveError(f"There are no tools. {TOOLS_REMEDY}")
    return listed


def is_catalog(value: Any) -> bool:
    """Whether a record is a tool list, or an entry of one. Logs in other dialects have `tools` and `name` too."""
    try:
        tools = [*map(tool_of, tool_bodies(tool_entries(value)))]
    except NextmoveError:
        return False
    if "tools" in value or "result" in value:
        return bool(value.keys() <= _LISTING_KEYS)
    described = all(tool.description or tool.parameters for tool in tools)
    return bool(tools) and (described or value.keys() <= {"name", "type", "function", "annotations"})
