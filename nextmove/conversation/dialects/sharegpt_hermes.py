"""ShareGPT rows, with LlamaFactory's roles for calls or with Hermes' tags."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from nextmove.conversation.contents import as_text
from nextmove.conversation.dialects.chat import Chat, Dialect, Message, add_calls
from nextmove.conversation.json_values import first, parse_json, unpacked
from nextmove.conversation.openai_chat import without_reasoning
from nextmove.conversation.reprs import literal

_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "model": "assistant"}
_ROLES |= dict.fromkeys(("observation", "function", "function_response", "tool_response"), "tool")
_CALL_ROLES = ("function_call", "tool_call")
_NAME = re.compile(r"""["']name["']\s*:\s*["']([^"']+)["']""")
_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters)["']\s*:\s*""")
_TAGGED_CALL = re.compile(r"<tool_call>\s*(\{|\[|<function=)")
_FUNCTION = re.compile(r"<function=([^<>]+)>")
_PARAMETER = re.compile(r"<parameter=([^<>]+)>")


def _speaks(message: Message) -> bool:
    if "from" in message:
        return "value" in message
    role, text = message.get("role"), message.get("content")
    if not isinstance(text, str) or message.get("tool_calls"):
        return False
    return (
        role in (*_CALL_ROLES, "observation")
        or (role == "assistant" and bool(_TAGGED_CALL.search(text)))
        or (role in ("user", "tool") and text.lstrip().startswith("<tool_response>"))
        or (role == "system" and "</tools>" in text)
    )


def _translate(message: Message, chat: Chat) -> None:
    role, value = first(message, "from", "role").lower(), first(message, "value", "content")
    role, text = _ROLES.get(role, role), "" if value is None else as_text(value)
    if role in _CALL_ROLES:
        chat.resume()
        rest, blocks = _cut_calls(text)
        chat.text(rest if blocks else "")
        _calls(blocks or [rest], chat)
    elif role == "assistant":
        chat.begin(role, weight=message.get("weight"))
        rest, blocks = _cut_calls(text)
        chat.text(rest)
        _calls(blocks, chat)
        add_calls(message.get("tool_calls"), chat)
    elif role == "tool" or (role == "user" and text.lstrip().startswith("<tool_response>")):
        _results(text, chat)
    elif role == "system":
        chat.instruct(_without_catalog(text, chat))
    else:
        chat.begin(role)
        chat.text(text)


def _cut(text: str, tag: str) -> tuple[str, list[str]]:
    """The text outside the tag, and that within each. The last may be left open."""
    outside, *rest = text.split(f"<{tag}>")
    pairs = [each.partition(f"</{tag}>") for each in rest]
    if not pairs:
        return text, []
    return (outside + "".join(after for _, _, after in pairs)).strip(), [inner.strip() for inner, _, _ in pairs]


def _cut_calls(text: str) -> tuple[str, list[str]]:
    """Glaive's rows have a tag of their own. A reply may merely speak of the tag."""
    text = without_reasoning(text).replace("<functioncall>", "<tool_call>")
    return _cut(text, "tool_call") if "</tool_call>" in text or _TAGGED_CALL.search(text) else (text, [])


def _without_catalog(text: str, chat: Chat) -> str:
    before, opening, rest = text.rpartition("<tools>")
    block, closing, after = rest.partition("</tools>")
    if not (opening and closing):
        return text
    if not block.strip():  # the prompt speaks of the tags after it has used them
        return _without_catalog(before, chat) + opening + rest
    listed = literal(block.strip())
    listed = listed if isinstance(listed, list) else [literal(line) for line in block.splitlines() if line.strip()]
    if not all(isinstance(tool, dict) for tool in listed):
        chat.skipped["tool lists in a system prompt that do not parse"] += 1
        return text
    chat.tools += listed
    return (before + after).strip()


def _calls(blocks: list[str], chat: Chat) -> None:
    for name, arguments, call_id in (call for block in blocks for call in _read_calls(block)):
        chat.call(call_id, name, arguments)


def _read_calls(block: str) -> Iterator[tuple[Any, Any, Any]]:
    if isinstance(parsed := literal(block), dict | list):
        for call in parsed if isinstance(parsed, list) else [parsed]:
            body = call.get("function", call)
            yield body["name"], first(body, "arguments", "parameters"), call.get("id")
    elif name := _FUNCTION.match(block):  # Qwen's form
        _, *fields = _PARAMETER.split(block.partition("</function>")[0])
        values = (_value(each.partition("</parameter>")[0].strip()) for each in fields[1::2])
        yield name[1], dict(zip(fields[::2], values, strict=True)), None
    elif name := _NAME.search(block):
        yield name[1], _ARGUMENTS.split(block, 1)[-1].removesuffix("}").strip().strip("'"), None
    else:
        raise ValueError(f"no tool is named in {block[:40]!r}")


def _value(text: str) -> Any:
    with suppress(ValueError):
        return parse_json(text)
    return text


def _results(text: str, chat: Chat) -> None:
    if "</tool_response>" in text and not text.lstrip().startswith("<tool_response>"):  # LlamaFactory joins them so
        text = f"<tool_response>{text}"
    rest, blocks = _cut(text, "tool_response")
    for block in blocks:
        wrapper = unpacked(block)
        if isinstance(wrapper, dict) and "content" in wrapper and wrapper.keys() <= {"content", "name", "tool_call_id"}:
            chat.result(wrapper.get("tool_call_id"), wrapper["content"], wrapper.get("name"))
        else:
            chat.result(None, block)
    if blocks and rest:
        chat.begin("user")
        chat.text(rest)
    elif not blocks:
        calls, listed = len(chat.messages[-1].get("tool_calls") or ()) if chat.messages else 0, unpacked(text)
        for result in listed if isinstance(listed, list) and len(listed) == calls > 1 else [text]:
            chat.result(None, result)


DIALECT = Dialect("sharegpt_hermes", "ShareGPT", _speaks, _translate)
