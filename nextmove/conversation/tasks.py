"""The name of a conversation's task, for when no id or session gives one."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from nextmove.conversation.events import Event
from nextmove.conversation.failures import decoded, scalars

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # scripts whose words run together
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]{{3,}}|\d+")
_LONGEST_GREETING = 12  # in words
_MOST_VALUES, _MOST_CALLS, _MOST_CHARACTERS = 64, 16, 4000  # that are read, so that a long conversation costs little


def task_of(events: Iterable[Event]) -> str:
    """The user's messages, up to the one that a call first takes a value from.

    A call takes no value from a greeting, so one never stands alone. What follows the request is left out, so that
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
    """Counted from 1, or 0 if no message has most of the words of any of the call's values."""
    values = [words for value in islice(scalars(decoded(call.arguments)), _MOST_VALUES) if (words := _words(value))]
    for number in range(len(said), 0, -1):
        words = _words("\n".join(said[number - 1]))
        taken = (value for value in values if 2 * len(value & words) > len(value))
        if number == 1 and len(words) <= _LONGEST_GREETING:  # an agent may search for, or log, whatever it is told
            taken = (value for value in taken if not words <= value)
        if any(taken):
            return number
    return 0


def _words(text: str) -> frozenset[str]:
    return _words_again(text[:_MOST_CHARACTERS])


@lru_cache(1024)  # each state has the messages of the one before
def _words_again(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))
