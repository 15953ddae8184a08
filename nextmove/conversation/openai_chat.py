"""OpenAI chat messages to events. Every other dialect is first translated into these."""

from collections import Counter
from functools import lru_cache
from typing import Any

from nextmove.conversation.contents import MCP_STARTS, REMEDY, as_text, content_text, is_flagged, result_text
from nextmove.conversation.events import REPLY, Event, Kind
from nextmove.conversation.json_values import first, parse_json, unpacked
from nextmove.errors import NextmoveError

_KINDS: dict[str, Kind] = {"system": "system", "developer": "system", "user": "user", "assistant": "reply"}
_OWN_KEYS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal", "weight"})
_OWN_ROLES = frozenset({*_KINDS, "tool", "function"})
_LONGEST_CACHED, _LONGEST_OPENING = 1000, 200
# Other dialects keep their calls here. Reading past these keys would turn every call into a reply.
_FOREIGN_KEYS = frozenset({"parts", "toolCalls", "toolInvocations", "tool_call", "function_calls", "functionCall"})
DUMPED_BLOCKS = ('[{"text"', '[{"toolUse"', '[{"toolResult"', '[{"reasoningContent"')  # Bedrock's, as JSON text
UNMATCHED = "tool results skipped because they match no call"
_SEARCHED = 128  # unanswered calls that a result is matched against, so that reading stays linear

_Waiting = tuple[int, object, str]  # an unanswered call: its place among the events, its id and its tool
Turns = list[tuple[int, int]]  # for each assistant message: its index, and the position of its first event


def are_plain(messages: Any) -> bool:
    """Whether no other dialect could have written any of them. It spares asking each dialect."""
    if not isinstance(messages, list):
        return False
    try:
        for message in messages:
            if message["role"] not in _OWN_ROLES or not _OWN_KEYS.issuperset(message):
                return False
            if (calls := message.get("tool_calls")) and "function" not in calls[0]:
                return False
            if (text := message.get("content")) is not None and (
                type(text) is not str
                or ("<" in text and "<tool" in text)
                or (text[:1] == "[" and (may_be_calls(text) or text.startswith(DUMPED_BLOCKS)))
            ):
                return False
    except (TypeError, LookupError):
        return False
    return True


def may_be_calls(text: str) -> bool:
    """Whether a message's text looks like a list of calls in JSON."""
    return text[:1] == "[" and '"function"' in text[:_LONGEST_OPENING] and '"arguments"' in text


def events(
    messages: Any, skipped: Counter[str] | None = None, joined: set[int] | None = None, turns: Turns | None = None
) -> tuple[Event, ...]:
    """Read chat messages. Any other shape is a NextmoveError.

    Whatever is left unread is added to `skipped`, and the positions of a turn's later calls to `joined`.
    """
    if not isinstance(messages, list):
        raise NextmoveError(f"`messages` is not a list. {REMEDY}")
    skipped = Counter() if skipped is None else skipped
    read: list[Event] = []
    waiting: list[_Waiting] = []  # the latest turn first, and each turn in logged order
    turn = called = 0  # where the latest turn with calls starts, and the number of its message
    silent = 0  # the number of the latest reply without text
    for number, message in enumerate(messages, 1):
        if not isinstance(message, dict) or not isinstance(role := message.get("role"), str):
            raise NextmoveError(f"message {number} has no `role`. {REMEDY}")
        if not _FOREIGN_KEYS.isdisjoint(message) and (foreign := [*filter(message.get, sorted(_FOREIGN_KEYS))]):
            raise NextmoveError(f"message {number} has `{foreign[0]}`. {REMEDY}")
        # Langfuse's handler for LangChain gives a result its tool's name as its role.
        if role in ("tool", "function") or (
            role not in _KINDS and any(role == each[2] for each in waiting[:_SEARCHED])
        ):
            place = _take(waiting, turn, message.get("tool_call_id"), message.get("name") or role)
            if not (isinstance(result := message.get("content"), str) and _OWN_KEYS.issuperset(message)):
                result = _result(message, skipped, number)
            elif result[:1] in MCP_STARTS:
                result = result_text(result, skipped)
            if place is None:
                skipped[UNMATCHED] += 1
            elif read[place].kind == "call":  # what a call to reply returns is only a receipt
                read[place] = Event("call", result, read[place].tool, read[place].arguments)
            continue
        if not isinstance(text := message.get("content"), str):
            content = message.get("refusal") if text is None else text
            text = "" if content is None else content_text(content, skipped, what=f"message {number}")
        calls = message.get("tool_calls") or message.get("function_call")
        calls = unpacked(calls) if isinstance(calls, str) else calls  # tables store them as text
        if role == "assistant":
            text = without_reasoning(text)
        elif calls:
            skipped["calls skipped because they are not the assistant's"] += 1

        if role == "assistant" and calls:
            if silent == number - 1 > 0:  # a row with nothing but this turn's reasoning is no reply
                read.pop()
                if turns is not None:
                    turns.pop()
            goes_on = called == number - 1 > 0  # with no result between them, two rows of calls are one turn
            if goes_on and read[-1].kind == "aside":
                text = f"{read.pop().text}\n{text}" if text.strip() else read.pop().text
            turn, called = len(read), number
            if turns is not None:
                turns.append((number - 1, turn))
            for order, call in enumerate(calls if isinstance(calls, list) else [calls]):
                event = logged_call(call, number)
                waiting.insert(order, (len(read), call.get("id"), event.tool or REPLY))
                if event.kind == "reply":
                    del waiting[order + 1 :]  # as for any reply, below; the calls of its own turn still wait
                read.append(event)
            if joined is not None:
                joined.update(range(turn if goes_on else turn + 1, len(read)))
            if text.strip():
                read.append(Event("aside", text))
        elif role in _KINDS:
            read.append(Event(_KINDS[role], text))
            if role == "assistant":
                silent = silent if text.strip() else number
                waiting.clear()  # a later result would stand before this reply, whose decision did not see it
                if turns is not None:
                    turns.append((number - 1, len(read) - 1))
        else:
            raise NextmoveError(f"message {number} has the unknown role {role[:40]!r}. {REMEDY}")
    return tuple(read)


def _result(message: dict[str, Any], skipped: Counter[str], number: int) -> str:
    """A loop may spread MCP's result into the message."""
    content = message.get("content")
    content = content or first(message, "structuredContent", "structured_content") or content
    return result_text(content, skipped, is_flagged(message), f"message {number}")


def without_reasoning(text: str) -> str:
    """A chat template may open the tag in the prompt, and a reply that is cut short leaves it open."""
    if "think>" not in text:
        return text
    *closed, last = text.split("</think>")
    said = [part.partition("<think>")[0] for part in closed if "<think>" in part]
    said += [] if last.lstrip().startswith("<think>") else [last]
    return "".join(said).strip()


def call_event(tool: str, arguments: Any, result: str = "") -> Event:
    """A call, or a reply where the agent replies through a tool that has the reply option's name."""
    text = arguments_text(arguments)
    return Event("reply", text) if tool == REPLY else Event("call", result, tool, text)


def arguments_text(arguments: Any) -> str:
    """One spelling for the same arguments however they were encoded; the logged text where that is not JSON."""
    is_short = isinstance(arguments, str) and len(arguments) < _LONGEST_CACHED
    return _respelled_again(arguments) if is_short else _respelled(arguments)


def _respelled(arguments: Any) -> str:
    value = arguments
    while isinstance(value, str) and value:
        try:
            value = parse_json(value)
        except ValueError:
            return str(arguments)
    return "{}" if value is None or value == "" else as_text(value)


# Each state, and each record of a log of calls, has the arguments of all the calls before.
_respelled_again = lru_cache(4096)(_respelled)


def logged_call(call: Any, number: int = 0) -> Event:
    # A legacy `function_call` is its own body.
    body = (call.get("function") or call.get("custom") or call) if isinstance(call, dict) else None
    if not isinstance(body, dict) or not isinstance(name := body.get("name"), str) or not name or "args" in body:
        raise NextmoveError(f"message {number} has a call that is not `{{function: {{name, arguments}}}}`. {REMEDY}")
    return call_event(name, body["arguments"] if "arguments" in body else first(body, "input", "parameters"))


def _take(waiting: list[_Waiting], turn: int, call_id: object, name: object) -> int | None:
    """Remove the call that a result answers, and give its place. Ids may be missing or reused."""
    if call_id is not None:
        for index, (_, waiting_id, _) in enumerate(waiting[:_SEARCHED]):
            if waiting_id == call_id:
                return waiting.pop(index)[0]
    # Without an id to go by, a call that an earlier turn left unanswered must not be given a later result.
    for index, (place, _, tool) in enumerate(waiting[:_SEARCHED]):
        if place >= turn and tool == name:
            return waiting.pop(index)[0]
    return waiting.pop(0)[0] if waiting and waiting[0][0] >= turn else None
