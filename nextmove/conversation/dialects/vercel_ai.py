"""The Vercel AI SDK: model messages and UI messages, of version 4 and later, and its telemetry."""

from typing import Any

from nextmove.conversation.dialects.chat import Chat, Dialect, Message, has_part, parts_of
from nextmove.conversation.json_values import first, name_in, unpacked
from nextmove.conversation.transcripts import Transcript

_FAILURES = ("error-text", "error-json", "execution-denied")
_OUTPUTS = ("text", "json", "content", *_FAILURES)
_UNSEEN = ("tool-approval-", "data-", "source")  # the model is not shown these
_DENIED = "The call was denied."


def _speaks(message: Message) -> bool:
    if "role" not in message:
        return False
    if "toolInvocations" in message or "toolCalls" in message:
        return True
    if "parts" not in message:
        return has_part(message.get("content"), lambda kind: kind.startswith("tool-") or kind == "reasoning")
    parts = message["parts"]
    return parts == [] or (
        has_part(parts, bool)
        and not has_part(parts, lambda kind: "tool_call" in kind)
        and any(map(is_ui_part, parts_of(parts)))
    )


def is_ui_part(part: Message) -> bool:
    """OpenTelemetry's messages have typed parts too."""
    kind = str(part.get("type"))
    is_own = kind == "step-start" or kind.startswith(_UNSEEN) or (kind == "file" and "mediaType" in part)
    return is_own or not part.keys().isdisjoint({"text", "toolCallId", "toolInvocation"})


def _translate(message: Message, chat: Chat) -> None:
    chat.begin(message["role"])
    invocations: list[Message] = []  # each holds its own result, which waits for the end of its step
    for part in _parts(message):
        kind = part["type"]
        has_ended = bool(invocations) and (kind == "text" or part.get("step") != invocations[-1].get("step"))
        if kind == "step-start" or (has_ended and not has_part(message.get("parts"), "step-start".__eq__)):
            _end_step(invocations, chat)
            chat.begin(message["role"])
        if kind.startswith(_UNSEEN) or kind == "step-start":
            continue
        if "state" in part and "toolCallId" in part:
            name = part.get("toolName") or kind.removeprefix("tool-")
            chat.call(part["toolCallId"], name, first(part, "input", "args", "rawInput"))
            invocations.append(part)
        elif kind == "tool-call":
            chat.call(part.get("toolCallId"), part["toolName"], first(part, "input", "args"))
        elif kind in ("tool-result", "tool-error"):
            _result(part, chat)
        else:
            chat.part(part)
    _end_step(invocations, chat)


def _parts(message: Message) -> list[Message]:
    calls = [{"type": "tool-call"} | call for call in unpacked(message.get("toolCalls")) or ()]
    if parts := parts_of(message.get("parts")):
        return [part | part.get("toolInvocation", {}) for part in parts]
    invocations = [{"type": "tool-invocation"} | each for each in message.get("toolInvocations") or ()]
    said = parts_of(message.get("content") or (None if calls or invocations else ""))
    return invocations + said + calls


def _end_step(invocations: list[Message], chat: Chat) -> None:
    for part in invocations:
        state = part["state"]
        if state in ("output-available", "result") and not part.get("preliminary"):
            chat.result(part["toolCallId"], first(part, "output", "result"))
        elif state in ("output-error", "output-denied"):
            reason = part.get("errorText") or first(part.get("approval"), "reason") or _DENIED
            chat.result(part["toolCallId"], reason, failed=True)
    invocations.clear()


def _result(part: Message, chat: Chat) -> None:
    output = first(part, "output", "result", "error")
    failed = part.get("isError") or part["type"] == "tool-error"
    kind = first(output, "type")
    if kind in _OUTPUTS and ("value" in output or kind == "execution-denied"):
        failed, output = kind in _FAILURES, output.get("value", output.get("reason") or _DENIED)
    if not part.get("preliminary"):
        chat.result(part.get("toolCallId"), output, part.get("toolName"), failed)


def _from_span(attributes: dict[str, Any]) -> Transcript:
    text = first(attributes, "ai.response.text", "ai.response.object", "ai.result.text")
    calls = first(attributes, "ai.response.toolCalls", "ai.result.toolCalls")
    return Transcript(
        first(attributes, "ai.prompt.messages", "ai.prompt"),
        {"role": "assistant", "content": text, "toolCalls": calls} if text or calls else None,
        tools=attributes.get("ai.prompt.tools"),
        call=name_in(attributes, "ai.response.id"),
    )


DIALECT = Dialect("vercel_ai", "Vercel AI SDK", _speaks, _translate, from_span=_from_span)
