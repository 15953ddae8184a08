"""Gates with a scripted decider, and agents that replay messages through them."""

import json
from unittest import mock

from nextmove import Call, Escalate, Gate
from nextmove.conversation.events import REPLY
from nextmove.conversation.states import read_state, router_state
from nextmove.data.logs import iter_episodes
from nextmove.data.synthetic import TOOLS

SHARES = {REPLY: 0.1, "find_member": 0.7, "list_loans": 0.2}
UNSURE = Escalate(reason="unsure", confidence=0.7, probabilities=SHARES, done=0.1)
FIND = Call(tool="find_member", arguments={"card": "1"}, reason="sure", confidence=0.7, probabilities=SHARES, done=0.1)


def scripted_gate(script=lambda state: UNSURE, risk=None, tools=TOOLS, **options):
    decider = mock.Mock(decide=lambda state: script(state.source), risk=risk, tools={tool.name: tool for tool in tools})
    parts = {"Decider": lambda *_: decider, "open_backend": mock.Mock(), "given_tools": lambda _: tools}
    with mock.patch.multiple("nextmove.gate.gate", **parts):
        return Gate(None, None, **options)


def user(text):
    return {"role": "user", "content": text}


def reply(text):
    return {"role": "assistant", "content": text}


def turn(*calls):
    """An assistant message with these (tool, arguments, result), and the results."""
    made = [
        {"id": f"c{place}", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for place, (tool, arguments, _) in enumerate(calls)
    ]
    results = [{"role": "tool", "tool_call_id": f"c{place}", "content": call[2]} for place, call in enumerate(calls)]
    return [{"role": "assistant", "content": None, "tool_calls": made}, *results]


def conversation(name, card="1"):
    return [
        {"role": "system", "content": "Run the desk."},
        user(f"I am {name}. What do I have out?"),
        reply("Your card?"),
        user(f"Card {card}."),
        *turn(("find_member", {"card": card}, name)),
        *turn(("list_loans", {"member": name}, "Emma"), ("search_catalog", {"title": "Emma"}, "lent")),
        reply(f"You have Emma, {name}."),
    ]


def as_router(messages):
    return router_state(read_state(messages).events)


def steps(gate, messages, form=lambda messages: {"messages": messages}, record=True, session=None):
    """Yields each result, after its step."""
    for place, message in enumerate(messages):
        if message["role"] == "assistant":
            result = gate.decide(form(messages[:place]), session=session)
            if record:
                gate.record(result, message)
            yield result


def play(gate, messages, **options):
    return list(steps(gate, messages, **options))


def interleave(*runs):
    runs = list(runs)
    while runs:
        runs = [run for run in runs if next(run, None)]


def records(path, kind=None):
    return [each for each in map(json.loads, path.read_text().splitlines()) if kind in (None, each["kind"])]


def read(*paths):
    return list(iter_episodes(paths))


def actions(*episodes):
    return [decision.action for episode in episodes for decision in episode.decisions()]
