"""The state of a request as events, and events as each form of state."""

import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from nextmove.conversation import openai_chat
from nextmove.conversation.contents import as_text
from nextmove.conversation.dialects import translate
from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.conversation.json_values import is_too_deep, parse_json
from nextmove.conversation.openai_chat import call_event
from nextmove.conversation.requests import (
    HISTORY_KEYS,
    SETTINGS,
    SYSTEM_KEYS,
    TOOL_KEYS,
    request_messages,
    system_messages,
    tools_in,
)
from nextmove.conversation.tools import merged_tools, parse_tools
from nextmove.errors import NextmoveError

# Where the router cuts what it sends.
RESULT_CHARACTERS = 600
SAID_CHARACTERS = 300

_ROUTER_KEYS = ("user_request", "actions_taken", "assistant_said")
_ONLY_CHAT = frozenset({"messages", "tools"})
_FIRST_REQUEST = frozenset({"input", "prompt", *SYSTEM_KEYS, *TOOL_KEYS, *SETTINGS})
_TURN_BREAK = re.compile(r"\r?\n---\r?\n")


class State(NamedTuple):
    events: tuple[Event, ...]
    ordered: bool = True  # the router's form loses the order between messages and calls
    partial: bool = False  # something, such as an image, was left unread
    malformed: bool = False  # it has the keys of a known form, but had to be read as plain text
    opaque: bool = False  # an object or a list of no known form, in which past calls cannot be told from the request
    source: Any = None  # as it was sent, for the questions that point into it
    joined: frozenset[int] = frozenset()  # the positions of calls made in one turn with the call before
    tools: tuple[Tool, ...] = ()  # with their schemas, where the state lists them
    unreadable: bool = False  # it, or a result of its last turn, is nested too deeply to be read whole
    blind: bool = False  # what was left unread of its messages may bear on the user's latest request


def read_state(state: Any) -> State:
    """Read any JSON. What is neither messages, in any dialect, nor the router's form is one user message."""
    read = _read(state)
    listed = tools_in(state)
    latest = takewhile(lambda event: event.kind in ("call", "aside"), reversed(read.events))
    unreadable = read.unreadable or any(is_too_deep(event.text) for event in latest)
    return read._replace(source=state, tools=merged_tools(_tools(listed), read.tools), unreadable=unreadable)


def _tools(listed: Any) -> tuple[Tool, ...]:
    try:
        return parse_tools(listed) if listed else ()
    except (NextmoveError, RecursionError):  # a state is any JSON, so `tools` may mean something else
        return ()


def _read(state: Any) -> State:
    try:
        if chat := _as_chat(state):
            return chat
        if isinstance(state, dict) and _is_router(state):
            return _read_router(state)
        malformed = isinstance(state, dict) and not state.keys().isdisjoint({"messages", "user_request"})
        if isinstance(state, dict) and any(tool.parameters for tool in _tools(state.get("tools"))):
            state = {key: value for key, value in state.items() if key != "tools"}  # a catalog is no part of a request
        return State((Event("user", as_text(state)),), malformed=malformed, opaque=not isinstance(state, str))
    except RecursionError:  # a parser can accept deeper nesting than Python can write out again
        return State((Event("user", ""),), partial=True, unreadable=True)


def _as_chat(state: Any) -> State | None:
    try:
        if isinstance(state, list) and state:
            return _read_chat({"messages": state}, "messages")
        return _read_chat(state, key) if isinstance(state, dict) and (key := _history_key(state)) else None
    except NextmoveError as error:
        if isinstance(error.__context__, RecursionError):
            raise error.__context__ from None
        return None


def chat_state(
    events: Sequence[Event], joined: Container[int] = (), marks: Mapping[int, dict[str, Any]] | None = None
) -> dict[str, Any]:
    """The `{"messages": [...]}` state that reads back as these events.

    A call gets a turn of its own unless it is `joined`. `marks` has further keys for the message of a turn's position.
    """
    messages: list[dict[str, Any]] = []
    turn: dict[str, Any] = {}
    for position, event in enumerate(events):
        if event.kind == "reply" or (event.kind == "call" and position not in joined):
            turn = {"role": "assistant", "content": event.text if event.kind == "reply" else None}
            turn |= marks.get(position, {}) if marks else {}
            messages.append(turn)
        if event.kind == "call":
            function = {"name": event.tool, "arguments": event.arguments}
            call = {"id": f"call_{position}", "type": "function", "function": function}
            turn.setdefault("tool_calls", []).append(call)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": event.text})
        elif event.kind == "aside" and events[position - 1].kind == "reply":  # that reply was logged as a call
            function = {"name": REPLY, "arguments": events[position - 1].text}
            turn |= {"content": event.text, "tool_calls": [{"type": "function", "function": function}]}
        elif event.kind == "aside":
            turn["content"] = event.text
        elif event.kind != "reply":
            messages.append({"role": event.kind, "content": event.text})
    return {"messages": messages}


def router_state(events: Sequence[Event]) -> dict[str, Any]:
    """The state that the router would send after these events, cut as it cuts."""
    calls = (event for event in events if event.kind == "call")
    return {
        "user_request": "\n---\n".join(event.text for event in events if event.kind == "user"),
        "actions_taken": [_action(step, call) for step, call in enumerate(calls, 1)],
        "assistant_said": [event.text[:SAID_CHARACTERS] for event in events if event.kind in ("reply", "aside")],
    }


def through_router(events: Sequence[Event]) -> State:
    """What is left of these events once the router has sent them."""
    return read_state(router_state(events))


def _action(step: int, call: Event) -> dict[str, Any]:
    arguments = call.arguments
    with suppress(ValueError):
        if not isinstance(parsed := parse_json(arguments), str):
            arguments = parsed
    result = call.text if len(call.text) <= RESULT_CHARACTERS else call.text[:RESULT_CHARACTERS] + "…"
    return {"step": step, "tool": call.tool, "input": arguments, "result": result}


def _history_key(state: dict[str, Any]) -> str | None:
    if "messages" in state:
        return "messages"
    lists = (key for key in HISTORY_KEYS if isinstance(state.get(key), list) and state[key])
    # A first request may be one text, which its settings tell from other data.
    is_request = not state.keys().isdisjoint({"model", "tools"}) and state.keys() <= _FIRST_REQUEST
    texts = (key for key in ("input", "prompt") if is_request and isinstance(state.get(key), str))
    return None if "user_request" in state else next(lists, next(texts, None))


def _read_chat(state: dict[str, Any], key: str) -> State:
    joined: set[int] = set()
    skipped: Counter[str] = Counter()
    if key == "messages" and _ONLY_CHAT.issuperset(state) and openai_chat.are_plain(state[key]):  # the usual state
        events = openai_chat.events(state[key], skipped, joined)
        return State(events, partial=bool(skipped), joined=frozenset(joined), blind=_is_blind(state[key], skipped))
    chat, dialect = translate(state[key] if key == "messages" else request_messages(state[key]), skipped)
    prompt = next((name for name in SYSTEM_KEYS if isinstance(state.get(name), str | list)), key)
    system = system_messages(state[prompt], chat.messages) if prompt != key else []
    # A whole request to a model has settings, which its logs are read without.
    context = _context(state, (key, prompt, *(SETTINGS if dialect or system or key != "messages" else ())))
    lost = bool(skipped)  # in translation, which does not say where
    events = openai_chat.events(system + chat.messages, skipped, joined)
    if dialect and not any(event.kind == "user" for event in events):
        raise NextmoveError("other data may look like a dialect's rows")
    moved = frozenset(len(context) + place for place in joined)
    blind = lost or _is_blind(chat.messages, skipped)
    return State(context + events, partial=bool(skipped), joined=moved, tools=_tools(chat.tools), blind=blind)


def _is_blind(messages: list[dict[str, Any]], skipped: Counter[str]) -> bool:
    """Whether any of what was skipped is in the user's latest messages, or after them."""
    if not skipped:
        return False
    roles, latest = [message["role"] for message in messages], Counter[str]()
    starts = (at for at in reversed(range(1, len(roles))) if roles[at] == "user" != roles[at - 1])
    openai_chat.events(messages[next(starts, 0) :], latest)
    return bool(latest)


def _is_router(state: dict[str, Any]) -> bool:
    actions, said = state.get("actions_taken") or [], state.get("assistant_said") or []
    return (
        isinstance(state.get("user_request"), str)
        and isinstance(said, list)
        and isinstance(actions, list)
        and all(isinstance(action, dict) and isinstance(action.get("tool"), str) for action in actions)
    )


def _read_router(state: dict[str, Any]) -> State:
    actions = state.get("actions_taken") or []
    events = [Event("user", text) for text in _TURN_BREAK.split(state["user_request"])]
    events += [Event("reply", as_text(said)) for said in state.get("assistant_said") or []]
    for action in actions:
        result = "" if action.get("result") is None else as_text(action["result"])
        events.append(call_event(action["tool"], action.get("input"), result))
    unread = any(action.keys() - {"step", "tool", "input", "result"} for action in actions)
    return State(_context(state, _ROUTER_KEYS) + tuple(events), ordered=False, partial=unread)


def _context(state: dict[str, Any], known: tuple[str, ...]) -> tuple[Event, ...]:
    """The state's other keys. Its tools are left out because the question's options already name them."""
    known += ("tools", "functions") if _tools(state.get("functions")) else ("tools",)
    rest = {key: value for key, value in state.items() if key not in known}
    return (Event("system", as_text(rest)),) if rest else ()
