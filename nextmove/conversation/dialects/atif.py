"""Harbor's Agent Trajectory Interchange Format."""

from typing import Any

from nextmove.conversation.contents import content_text
from nextmove.conversation.dialects.chat import Chat, Dialect, Message
from nextmove.conversation.json_values import first

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}


def _speaks(step: Message) -> bool:
    return ("step_id" in step and "source" in step) or (step.get("source") in tuple(_ROLES) and "message" in step)


def _translate(step: Message, chat: Chat) -> None:
    if step["source"] not in _ROLES:
        raise ValueError(f"its source {step['source']!r} is none of {', '.join(_ROLES)}")
    weight = 0 if step.get("llm_call_count") == 0 else None
    chat.begin(_ROLES[step["source"]], weight=weight, copied=step.get("is_copied_context"))
    chat.content(step.get("message"))
    calls = step.get("tool_calls") or []
    for call in calls:
        chat.call(call.get("tool_call_id"), call["function_name"], call.get("arguments"))
    _observe(step, [call.get("tool_call_id") for call in calls], chat)


def _observe(step: Message, ids: list[Any], chat: Chat) -> None:
    """Results that name no call go to the calls that are left."""
    places: dict[Any, list[int]] = {}  # by id, the last first
    for place in reversed(range(len(ids))):
        places.setdefault(ids[place], []).append(place)
    named: dict[int, list[Any]] = {}  # by the call's place
    loose = []
    for result in first(step.get("observation"), "results") or ():
        if (name := result.get("source_call_id")) is not None and (left := places.get(name)):
            named.setdefault(left.pop() if len(left) > 1 else left[0], []).append(result.get("content"))
        else:
            loose.append(result.get("content"))
    # Every call gets a result, be it empty, as that ends the turn.
    for place, name in enumerate(ids):
        contents = named.get(place) or ([loose.pop(0)] if loose else [])
        chat.result(name, "\n".join(content_text(content, chat.skipped, is_result=True) for content in contents))
    for content in filter(None, loose):  # the environment's answer to a message
        chat.begin("system" if step["source"] == "system" else "user")
        chat.content(content)


DIALECT = Dialect("atif", "ATIF", _speaks, _translate)
