"""A message's content, or what a tool returned, as text."""

import json
import re
from collections import Counter
from functools import lru_cache
from typing import Any

from nextmove.conversation.failures import has_failed
from nextmove.conversation.json_values import first, unpacked
from nextmove.errors import NextmoveError

REMEDY = "Write the messages in OpenAI chat form."
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_MEDIA_PARTS = frozenset({"image_url", "input_audio", "input_image", "input_file", "image-data", "file-data"})
_MEDIA_PARTS |= {"computer_screenshot"}
# A tool's own data may have such a `type` too, so these are parts only where they carry the thing itself.
_CARRIED = {"data", "source", "base64", "file_id", "file_data"}
_CARRIERS = {kind: {*_CARRIED, kind} for kind in ("image", "audio", "file", "media", "document")}
_CARRIERS |= {"text": {"text"}, "resource": {"resource"}}
_RESULT_PARTS = ("tool-result", "tool_result")
_ERROR_FLAGS = ("isError", "is_error", "tool_call_error")
_MCP_KEYS = frozenset({"content", "structuredContent", "structured_content", "_meta", "meta", *_ERROR_FLAGS})
_MCP_KEYS |= {"resultType", "result_type"}
_MCP_DUMP = re.compile(
    r'\{\s*"(?:jsonrpc|id".{1,48}"jsonrpc|result".{1,16}"content|_?meta|content"\s*:\s*\[|is_?[eE]rror'
    r"|structured_?[cC]ontent|result_?[tT]ype)"
)
_MCP_REPR = re.compile(
    r"(?:CallToolResult\(|meta=|content=\[|\{(?='(?:_?meta|content|is_?[eE]))).*\bis_?[eE]rror(?:=|': )True", re.DOTALL
)
MCP_STARTS = frozenset("{Cmc")
_ENCODER = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, sort_keys=True, separators=(",", ":"), default=str
)


def as_text(value: Any) -> str:
    """A string as it is, and anything else as compact JSON with sorted keys."""
    if isinstance(value, str):
        return value
    try:
        return _ENCODER.encode(value)
    except TypeError:  # a caller in process can give keys of mixed types, which have no order
        return json.dumps(value, separators=(",", ":"), default=str)


def content_text(content: Any, skipped: Counter[str], is_result: bool = False, what: str = "a message") -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not content and isinstance(content, list) and not is_result:
        return ""
    parts = content if isinstance(content, list) else [content]
    if is_result and not any(map(_is_part, parts)):
        return as_text(content)  # the tool's return value, logged without being turned into a string
    texts = []
    for part in parts:
        if not isinstance(part, dict):
            texts.append(as_text(part))
        elif (kind := str(part.get("type") or " ".join(map(str, part)))) in _TEXT_PARTS:
            texts.append(as_text(part.get("text") or part.get("refusal") or ""))
        elif kind in _RESULT_PARTS if is_result else "tool" in kind or "function" in kind:
            raise NextmoveError(f"{what} has a {kind[:40]!r} part, from another dialect. {REMEDY}")
        elif kind == "resource" and isinstance(text := first(part.get(kind), "text"), str):
            texts.append(text)
        elif is_result and not _is_part(part):  # such as MCP's link to a resource
            texts.append(as_text(part))
        else:
            skipped["content parts skipped because they are not text"] += 1
    return "\n".join(texts)


def result_text(content: Any, skipped: Counter[str], failed: Any = False, what: str = "a message") -> str:
    """MCP's wrapping is taken off. Chat has no flag for a failure, so the text says it."""
    if isinstance(content, str):
        text = _undumped(content) if content[:1] in MCP_STARTS and _may_be_dumped(content) else content
    elif (result := _mcp_result(content)) is not None:
        structured = first(result, "structuredContent", "structured_content")
        text = content_text(result.get("content") or structured, skipped, True, what)
        failed = failed or is_flagged(result)
    else:
        text = content_text(content, skipped, True, what)
    return f"Error: {text}".strip() if failed and not has_failed(text) else text


def is_flagged(result: dict[str, Any]) -> bool:
    """Whether a result, or the message that it was spread into, says that the call failed."""
    return True in map(result.get, _ERROR_FLAGS) or result.get("status") == "error"


def _is_part(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    if (kind := str(part.get("type") or " ".join(map(str, part)))) in _CARRIERS:
        return not _CARRIERS[kind].isdisjoint(part) or part.keys() <= {"type", "url"}
    return kind in _TEXT_PARTS or kind in _MEDIA_PARTS or kind in _RESULT_PARTS


def _mcp_result(value: Any) -> dict[str, Any] | None:
    value = value.get("result") if isinstance(value, dict) and "jsonrpc" in value else value
    if not isinstance(value, dict):
        return None
    blocks = value.get("content")
    has_flag = not value.keys().isdisjoint(_ERROR_FLAGS)
    if not (_MCP_KEYS.issuperset(value) or (blocks and has_flag)):  # clients add keys of their own
        return None
    is_marked = isinstance(blocks, list) and (len(value) > 1 or any(map(_is_part, blocks)))
    return value if is_marked and all(first(block, "type") for block in blocks or ()) else None


def _may_be_dumped(text: str) -> bool:
    return bool(_MCP_DUMP.match(text) or _MCP_REPR.match(text))


@lru_cache(256)  # each state has the results of all the calls before
def _undumped(text: str) -> str:
    if not _MCP_DUMP.match(text):
        return f"Error: {text}"
    return text if (result := _mcp_result(unpacked(text))) is None else result_text(result, Counter())
