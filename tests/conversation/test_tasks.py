import json

import pytest

from nextmove.conversation.events import Event
from nextmove.conversation.tasks import task_of

HI, HELLO = Event("user", "Hi"), Event("reply", "Hello!")
ASK, FIND = Event("user", "Renew Emma."), Event("call", "loan 1", "find", '{"title":"emma"}')
PROFILE = Event("call", "Ann", "profile", '{"card":"c-77"}')
THANKS = Event("user", "Thanks.")


@pytest.mark.parametrize(
    ("events", "task"),
    [
        ([ASK, FIND, HELLO, THANKS], "Renew Emma."),
        ([ASK, HELLO, Event("user", "Yes."), FIND], "Renew Emma."),
        ([HI, HELLO, ASK, FIND, HELLO, THANKS], "Hi\nRenew Emma."),
        ([HI, PROFILE, HELLO, ASK, FIND, THANKS], "Hi\nRenew Emma."),
        ([HI, HELLO, ASK], "Hi\nRenew Emma."),
        ([ASK, Event("system", "Be brief."), HI, FIND], "Renew Emma.\nHi"),
        ([HI, HELLO, Event("user", "续借红楼梦"), FIND._replace(arguments='{"t":"红楼梦"}'), THANKS], "Hi\n续借红楼梦"),
        ([HELLO, FIND], ""),
    ],
)
def test_a_task_is_named_by_what_a_call_drew_on(events, task):
    assert task_of(events) == task


@pytest.mark.parametrize(
    ("greeting", "value"),
    [
        ("Hello!", "Hello!"),
        ("Good morning, anyone there?", "The user said: good morning, anyone there?"),
        ("Hey there", "the"),
        ("Hello, can you help me?", "help with a loan that is overdue"),
        ("你好", "你好"),
    ],
)
def test_a_call_that_echoes_a_greeting_does_not_make_it_the_task(greeting, value):
    echo = Event("call", "Nothing.", "search", json.dumps({"query": value}))
    assert task_of([Event("user", greeting), echo, HELLO, ASK, FIND, THANKS]) == f"{greeting}\nRenew Emma."
