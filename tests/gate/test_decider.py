"""What the decider holds to on every path, whatever the model forecasts."""

import asyncio
import json
from dataclasses import replace
from functools import reduce

import pytest

from nextmove import Call, Escalate, Narrow
from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import read_state
from nextmove.conversation.tools import openai_tool
from nextmove.gate.decider import Decider
from nextmove.gate.familiarity import is_edit
from tests.support.forecasts import Told, told_gate
from tests.support.logged import as_router, reply, turn, user

SCHEMA = {"type": "object", "properties": {"id": {"type": "string", "description": "Like W1."}}, "required": ["id"]}
GET, PUT = Tool("shop.get", "Get an order.", SCHEMA, read_only=True), Tool("put", "Change one.", SCHEMA)
OTHERS = [Tool(name, name, SCHEMA, read_only=True) for name in "abc"]
KNOWN = [GET, PUT, *OTHERS]
ASKED, ONE = user("Where is W1?"), {"id": "W1"}


def listed(tools):
    return [openai_tool(tool) | {"annotations": {"readOnlyHint": tool.read_only}} for tool in tools]


def gate(script=lambda _: (GET.name, ONE), tools=KNOWN, **options):
    return told_gate(script, listed(tools), KNOWN, **options)


@pytest.mark.parametrize("tau", [None, 0.5])
@pytest.mark.parametrize(
    ("since", "kind"),
    [
        ([], Escalate),
        (turn(("a", ONE, "A")), Escalate),
        (turn(("put", ONE, "Error: too late")), Escalate),
        (turn(("put", ONE, "Changed.")), Call),
        ([reply("It is late."), user("And now?")], Call),
    ],
)
def test_a_call_is_repeated_only_if_something_has_changed(since, kind, tau):
    assert type(gate(tau=tau).decide([ASKED, *turn((GET.name, ONE, "Error: try again")), *since])) is kind


@pytest.mark.parametrize("form", [list, as_router])
def test_a_run_of_calls_has_a_limit_that_needs_only_the_state(form):
    messages, kinds = [ASKED], ""
    for step in range(20):
        kinds += gate(lambda events: (GET.name, {"id": f"W{len(events)}"})).decide(form(messages)).kind[0]
        messages += turn((GET.name, {"id": f"V{step}"}, "Found."))
    assert kinds == "ccccccce" * 2 + "cccc"


def test_a_shortlist_shows_every_tool_that_the_model_has_not_seen():
    def unsure(_):
        return {GET.name: 0.6, REPLY: 0.4}

    assert gate(unsure).decide([ASKED]).tools == (GET.name,)
    result = gate(unsure, [*KNOWN, replace(GET, name="get_v2")]).decide([ASKED])
    assert (type(result), result.tools, result.cheap) == (Narrow, (GET.name, "get_v2"), False)


def with_id(**schema):
    return replace(GET, parameters=SCHEMA | {"properties": {"id": SCHEMA["properties"]["id"] | schema}})


@pytest.mark.parametrize(
    "changed",
    [
        replace(GET, description="Deprecated. Get an order."),
        with_id(description="Like #W1."),
        with_id(pattern="^W"),
        replace(GET, parameters=SCHEMA | {"properties": SCHEMA["properties"] | {"title": {"type": "string"}}}),
    ],
)
def test_a_changed_tool_is_named_and_called_only_under_a_tau(changed, caplog):
    tools = [changed, *KNOWN[1:]]
    assert gate(tools=tools).decide([ASKED]).reason == "shop.get is changed since training"
    assert "changed since training: shop.get" in caplog.text
    assert type(gate(tools=tools, tau=0.5).decide([ASKED])) is Call


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (GET, replace(GET, description="Get an\n  order. ")),
        (
            GET,
            replace(with_id(title="Id"), parameters=with_id(title="Id").parameters | {"additionalProperties": False}),
        ),
        (GET, with_id(type="STRING")),
        (Tool(GET.name, parameters={"type": "object", "properties": {"id": {}}}), GET),
    ],
    ids=["spacing", "a framework's additions", "Gemini's types", "inferred from calls"],
)
def test_another_spelling_of_a_tool_is_no_change(then, now):
    decider = Decider(Told(lambda _: (GET.name, ONE), [then]))
    assert type(decider.decide(read_state([ASKED]), [now])) is Call


DEEP = reduce(lambda inner, _: [inner], range(2000), [])
CALLED = turn((GET.name, {}, ""))
IMAGE = user([{"type": "image_url", "image_url": {"url": "data:,"}}])


@pytest.mark.parametrize(
    "messages",
    [
        [ASKED, CALLED[0], CALLED[1] | {"content": DEEP}],
        [ASKED, CALLED[0], CALLED[1] | {"content": "[" * 1000 + "]" * 1000}],
        [IMAGE],
    ],
    ids=["nested", "nested as text", "an image"],
)
def test_what_cannot_be_read_escalates(messages):
    sure = gate(lambda _: {REPLY: 1.0})
    assert sure.decide([ASKED, *CALLED]).kind == "reply"
    assert sure.decide({"messages": messages}).kind == "escalate"


@pytest.mark.parametrize("unread", [IMAGE, CALLED[1]], ids=["an image", "the result that a trimmed history opens with"])
def test_what_was_not_read_counts_only_until_the_user_speaks_again(unread):
    sure = gate(lambda _: {REPLY: 1.0})
    assert sure.decide([unread, reply("I see."), ASKED, *CALLED]).kind == "reply"
    assert sure.decide([ASKED, reply("Show me."), ASKED, unread]).kind == "escalate"
    assert sure.decide([ASKED, reply("Show me."), IMAGE, ASKED, *CALLED]).kind == "escalate"


def test_adecide_is_decide():
    assert asyncio.run(gate().adecide([ASKED], session="one")) == gate().decide([ASKED])


def test_a_greeting_names_no_task():
    shadow = gate(shadow=True)
    for number in range(40):
        messages = [user("Hi"), reply("Hello."), user(f"Where is order {number}?")]
        shadow.decide(messages[:1])
        shadow.record(shadow.decide(messages), turn((GET.name, {"id": f"{number}"}, ""))[0])
    assert shadow.live_risk.tasks > 30 and shadow.live_risk.drifted


def test_a_redacted_log_keeps_no_address_and_its_calls_still_copy_from_the_state(tmp_path):
    address, path = "ana.lima@example.com", tmp_path / "log.jsonl"
    logging = gate(lambda _: (GET.name, {"id": address}), log=path, redact=True)
    result = logging.decide([user(f"I am {address}.")], session=address)
    logging.record(result, turn((GET.name, result.arguments, ""))[0])
    assert result.arguments == {"id": address} and "ana.lima" not in path.read_text()
    _, decision, outcome = map(json.loads, path.read_text().splitlines())
    stand_in = decision["gate"]["arguments"]["id"]
    assert stand_in in decision["state"]["events"][0]["text"] and stand_in in outcome["events"][0]["arguments"]


@pytest.mark.parametrize(
    ("option", "edited"),
    [
        ("Get an order by its id, like ORD-1.", True),
        ("Get an order by its id, like W1. Deprecated.", True),
        ("Get an order by its id, like W1. (category: shop)", False),
        ("Get an order by its…", False),
        ("Looks up a purchase", False),
        ("", False),
    ],
)
def test_an_options_text_may_show_that_its_tool_has_changed(option, edited):
    assert is_edit(option, Tool("get", "Get an order by its id, like W1.")) == edited
