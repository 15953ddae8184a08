"""The name of a conversation's task, for when no id or session gives one."""

import re
from collections.abc import Iterable

from nextmove.conversation.events import Event
from nextmove.conversation.failures import decoded, scalars

_WORD = re.compile(r"[^\W_]{3,}|\d+")
_MOST_WORDS, _MOST_CALLS = 64, 16  # that are looked for, so that a long conversation costs no more than a short one


def task_of(events: Iterable[Event]) -> str:
    """The user's messages, up to the one that a call first takes a value from.

    No call takes a value from a greeting, so one never stands alone. What follows the request is left out, so that
    repeats of a task share its name.
    """
    said: list[list[str]] = []  # the messages between one turn of the assistant and the next
    answered, calls = True, 0
    for event in events:
        if event.kind == "user":
            said += [[]] if answered else []
            said[-1].append(event.text)
        elif event.kind == "call" and said:
            calls += 1
            if (used := _latest_quoted(said, event)) or calls == _MOST_CALLS:
                del said[used or len(said) :]
                break
        answered = event.kind != "user" and (answered or event.kind != "system")
    return "\n".join(text for messages in said for text in messages)


def _latest_quoted(said: list[list[str]], call: Event) -> int:
    """Counted from 1, or 0 if the call's arguments have no word of the user's."""
    words = _WORD.findall(" ".join(scalars(decoded(call.arguments))).casefold())[:_MOST_WORDS]
    for number in range(len(said), 0, -1):
        text = "\n".join(said[number - 1]).casefold()
        if any(word in text for word in words):  # not by whole words, as some scripts have no spaces
            return number
    return 0
