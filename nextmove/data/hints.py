"""Guesses at which tools only read, written out for a person to confirm."""

import json
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

from nextmove.conversation.events import Tool
from nextmove.conversation.json_values import first
from nextmove.data.files.containers import read_records
from nextmove.data.tool_files import CONFIRMED, NOTE, listed_in
from nextmove.errors import NextmoveError

_NOTE = (
    "Each readOnlyHint here is a guess from the tool's name, and none is used yet. It must be true only for a tool "
    f'that changes nothing, as such a tool may be called needlessly. Correct them, then set "{CONFIRMED}" to true.'
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_READS = re.compile(
    r"(get|list|search|find|read|fetch|query|look|lookup|retrieve|show|view|describe|count|check|calculate|compute"
    r"|inspect|browse|grep|glob|ls|compare|estimate|preview|return)s?"
)
_WRITES = re.compile(
    r"(add|append|apply|approve|archive|book|buy|cancel|change|clear|close|create|delete|disable|edit|enable|exchange"
    r"|execute|insert|kill|make|mark|modify|move|pay|post|put|refund|remove|rename|replace|reserve|reset|run|save|send"
    r"|set|submit|transfer|update|upload|write)s?"
)
_WRITING_PAIRS = {("check", "in"), ("check", "out")}


def guess_read_only(tool: Tool) -> bool:
    """By the first verb of its name, or else the first word of its description. In doubt it is a write."""
    words = [word.lower() for word in _WORD.findall(tool.name)]
    pairs = [*pairwise(words)]
    also_writes = any(joint in ("and", "or") and _WRITES.fullmatch(verb) for joint, verb in pairs)
    if also_writes or words[:1] == ["return"] or not _WRITING_PAIRS.isdisjoint(pairs):
        return False
    opening = [word.lower() for word in _WORD.findall(tool.description)[:1]]
    verb = next((word for word in words + opening if _READS.fullmatch(word) or _WRITES.fullmatch(word)), "")
    return bool(_READS.fullmatch(verb))


def is_confirmed(path: Path) -> bool:
    """Whether the hints in a tools file count. Those in a file that was not guessed always do."""
    return path.is_file() and all(first(record.value, CONFIRMED) in (None, True) for record in read_records(path))


def write_guesses(tools: Iterable[Tool], path: Path) -> list[str]:
    """Gives the names that the file has as read-only. A person's edits are kept, and a confirmed file is left alone."""
    records = read_records(path) if path.is_file() else ()
    kept = {each.tool.name: each for record in records for each in listed_in(record.value, path, guesses=True)}
    entries = {name: _entry(each.tool, each.hints) for name, each in kept.items()}
    if not is_confirmed(path):
        for tool in tools:
            guess = {"readOnlyHint": tool.read_only or guess_read_only(tool)}
            entries[tool.name] = _entry(tool, kept[tool.name].hints if tool.name in kept else guess)
        _write({NOTE: _NOTE, CONFIRMED: False, "tools": [*entries.values()]}, path)
    return [name for name, entry in entries.items() if entry["annotations"].get("readOnlyHint")]


def _entry(tool: Tool, hints: dict[str, Any]) -> dict[str, Any]:
    return {"name": tool.name, "annotations": hints, "description": tool.description, "inputSchema": tool.parameters}


def _write(listing: dict[str, Any], path: Path) -> None:
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.write_text(json.dumps(listing, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise NextmoveError(f"{path}: cannot write the tools file ({error.strerror}). Choose another place.") from None
