"""Whether a call may be made after these events, whoever wrote it."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from nextmove.conversation.events import Event, Tool, arguments_of
from nextmove.conversation.failures import has_failed
from nextmove.conversation.openai_chat import arguments_text
from nextmove.gate.schemas import fits

MOST_IN_A_ROW = 7  # each adds two of the 20 positions over which Claude looks back for its cache


def repeats(events: Sequence[Event], tools: Mapping[str, Tool], tool: str, arguments: Any) -> bool:
    """Whether the call was made since the user last spoke. After a write, a read may find something new."""
    is_read = not _writes(tool, tools)
    for event in reversed(events):
        if event.kind == "user":
            break
        if event.kind != "call":
            continue
        if event.tool == tool and event.arguments == arguments_text(arguments):
            return True
        # A write that failed has changed nothing.
        if is_read and _writes(event.tool, tools) and not has_failed(event.text):
            break
    return False


def must_yield(events: Sequence[Event]) -> bool:
    """Whether the next call is the LLM's, so that the gate makes no more than seven in a row.

    A state does not say who made its calls, so it is every eighth since the user spoke or was answered.
    """
    run = takewhile(lambda event: event.kind not in ("user", "reply"), reversed(events))
    return sum(event.kind == "call" for event in run) % (MOST_IN_A_ROW + 1) == MOST_IN_A_ROW


def fault(draft: Sequence[Event], events: Sequence[Event], tools: Mapping[str, Tool]) -> str | None:
    """What keeps a drafted turn from being taken. A read that has just failed may be tried once more."""
    calls = [event for event in draft if event.kind == "call"]
    for number, call in enumerate(calls):
        if (arguments := arguments_of(call)) is None or not fits(tools[call.tool], arguments):
            return f"the arguments of {call.tool} do not fit its schema"
        before = events if _writes(call.tool, tools) else _before_failure(call, events)
        if call in calls[:number] or repeats(before, tools, call.tool, arguments):
            return f"{call.tool} was already called with these arguments"
    return None if calls or any(event.text.strip() for event in draft) else "the reply was empty"


def _before_failure(call: Event, events: Sequence[Event]) -> Sequence[Event]:
    """The events without the latest call, if it was this one and failed."""
    place = len(events) - 1 - (events[-1].kind == "aside")
    failed = events[place]._replace(text="") == call and has_failed(events[place].text)
    return events[:place] if failed else events


def _writes(tool: str, tools: Mapping[str, Tool]) -> bool:
    return tool in tools and not tools[tool].read_only
