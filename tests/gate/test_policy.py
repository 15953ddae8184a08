import json

import pytest

from nextmove import Call, Escalate, Narrow, NextmoveError, Reply
from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.gate.policy import Forecast, Policy, Thresholds
from nextmove.gate.rules import read_rules
from nextmove.gate.schemas import fits
from nextmove.model.arguments.filler import Filling

SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]}
TOOLS = {name: Tool(name, "", SCHEMA, read_only=name != "send") for name in ("search", "read", "list", "send")}
ASKED = (Event("user", "Write to Ana."),)
SURE = Filling({"to": "Ana"}, {"to": 0.95}, trained=True)
OPEN = Thresholds(read=0.8, stop=0.8)


def decide(shares, thresholds=OPEN, tau=None, done=0.9, filling=SURE, events=ASKED, rules=(), doubt=""):
    forecast = Forecast(dict.fromkeys([REPLY, *TOOLS], 0.0) | shares, done, lambda _: filling, doubt)
    return Policy(TOOLS, thresholds, read_rules(rules, TOOLS), tau).decide(events, forecast)


def test_a_confident_read_is_called_with_its_reason_and_probabilities():
    result = decide({"read": 0.9, REPLY: 0.1})
    assert (type(result), result.tool, result.arguments) == (Call, "read", {"to": "Ana"})
    assert result.confidence == pytest.approx(0.9 * 0.95)
    assert result.reason and result.probabilities["read"] == 0.9


@pytest.mark.parametrize(("share", "kind"), [(0.7, Call), (0.69, Escalate)])
def test_tau_applies_to_the_top_probability(share, kind):
    assert type(decide({"read": share, REPLY: 1 - share}, Thresholds(), tau=0.7)) is kind


@pytest.mark.parametrize("filling", [None, Filling({"to": "Ana"}, {"to": 0.3}), Filling({"to": 7}, {"to": 1.0})])
def test_what_is_not_executable_goes_to_the_cheap_llm(filling):
    result = decide({"read": 1.0}, Thresholds(), tau=0.5, filling=filling)
    assert (type(result), result.tools, result.cheap) == (Narrow, ("read",), True)


def test_a_write_needs_its_own_threshold():
    assert type(decide({"send": 1.0})) is Escalate
    assert type(decide({"send": 1.0}, Thresholds(), tau=0)) is Narrow
    assert type(decide({"send": 1.0}, Thresholds(write=0.9))) is Call
    assert type(decide({"send": 0.9, REPLY: 0.1}, Thresholds(read=0.1, write=0.9))) is Escalate


def test_thresholds_do_not_reach_beyond_what_they_were_chosen_on():
    assert type(decide({"read": 1.0}, doubt="other tools")) is Escalate
    assert type(decide({"read": 1.0}, filling=SURE._replace(trained=False))) is Escalate
    assert type(decide({"send": 1.0}, Thresholds(write=0.5), tau=0.5, doubt="other tools")) is Narrow
    assert type(decide({REPLY: 1.0}, Thresholds())) is Escalate


def test_the_done_gate_yields_to_a_read_and_never_to_a_write():
    gate = Thresholds(stop=0.6, write=0.0, done=0.5)
    early = decide({REPLY: 0.7, "read": 0.3}, gate, done=0.2)
    assert (early.tools, early.gated) == (("read",), True)
    assert type(decide({REPLY: 0.7, "read": 0.3}, gate, done=0.5)) is Reply
    assert type(decide({REPLY: 0.7, "send": 0.2, "read": 0.1}, gate, done=0.2)) is Reply
    assert type(decide({REPLY: 1.0}, gate, done=0.2)) is Reply  # rounding has left no runner-up


@pytest.mark.parametrize(
    ("mass", "tools"), [(0.4, ("read",)), (0.7, ("read", "list")), (0.9, ("read", "list", "send"))]
)
def test_a_shortlist_is_the_smallest_that_holds_the_mass(mass, tools):
    shares = {"read": 0.4, "list": 0.24, "send": 0.12, "search": 0.04, REPLY: 0.2}
    assert decide(shares, Thresholds(shortlist=mass)).tools == tools
    assert type(decide(shares, Thresholds(shortlist=0.99))) is Escalate


@pytest.mark.parametrize(
    ("result", "offered"),
    [(result, "search") for result in (None, "Error: no one", "[]", "No results found.", '{"error": "down"}')]
    + [(result, "search") for result in ('{"query": "Ana", "results": []}', '{"contacts": [], "count": 0}')]
    + [(result, "send") for result in ("ana@x.org", '{"error": null, "id": 7}', '[{"subject": "Payment failed"}]')],
)
def test_a_tool_needs_a_successful_lookup(result, offered):
    events = ASKED + ((Event("call", result, "search", "{}"),) if result else ())
    rules = [{"tool": "send", "lookup": "search"}]
    assert decide({"send": 1.0}, tau=0.5, events=events, rules=rules).tools == (offered,)
    assert decide({"send": 0.6, REPLY: 0.4}, Thresholds(shortlist=0.5), events=events, rules=rules).tools == (offered,)


@pytest.mark.parametrize(
    ("event", "offered"),
    [
        (Event("user", "It is ana@x.org."), "send"),
        (Event("call", '{"mail": "ana@x.org"}', "list"), "send"),
        (Event("call", json.dumps({"note": "Write to\nana@x.org"}), "list"), "send"),
        (Event("user", "It is jo+ana@x.org."), "search"),
        (Event("user", "It is joana@x.org."), "search"),
        (Event("user", "It is ana@x.org.br"), "search"),
        (Event("reply", "Is it ana@x.org?"), "search"),
    ],
)
def test_an_argument_must_have_appeared(event, offered):
    rules, filling = [{"tool": "send", "argument": "to", "lookup": "search"}], Filling({"to": "ana@x.org"}, {"to": 1})
    assert decide({"send": 1.0}, tau=0.5, events=(*ASKED, event), rules=rules, filling=filling).tools == (offered,)


def test_a_lookup_may_need_a_lookup_but_not_in_a_circle():
    rules = [{"tool": tool, "lookup": needs} for tool, needs in (("send", "read"), ("read", "list"), ("list", "read"))]
    assert decide({"send": 1.0}, tau=0.5, rules=rules[:2]).tools == ("list",)
    with pytest.raises(NextmoveError, match="wait for one another"):
        read_rules(rules, TOOLS)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"tool": "sned", "lookup": "search"}, "no tool 'sned'"),
        ({"tool": "read", "lookup": ["search", "send"]}, "'send' cannot be the lookup"),
        ({"tool": "send", "lookup": "search", "argument": "too"}, "no argument 'too'"),
        ({"tool": "send", "lookups": "search"}, "not a rule"),
        ({"tool": "send", "lookup": []}, "no tool"),
    ],
)
def test_a_bad_rule_names_its_file_and_its_cause(tmp_path, rule, cause):
    (tmp_path / "rules.json").write_text("\ufeff" + json.dumps([rule]), encoding="utf-8")
    with pytest.raises(NextmoveError, match=f"rules.json, line 1.*{cause}"):
        read_rules(tmp_path / "rules.json", TOOLS)


def test_an_empty_rules_file_does_not_switch_the_rules_off_in_silence(tmp_path):
    (tmp_path / "rules.json").touch()
    with pytest.raises(NextmoveError, match="no rules"):
        read_rules(tmp_path / "rules.json", TOOLS)


@pytest.mark.parametrize("schema", [{"$ref": "other.json"}, {"type": "nonsense"}, {"properties": 3}])
def test_a_schema_that_cannot_be_checked_admits_nothing(schema):
    assert not fits(Tool("tool", parameters=schema), {"to": "Ana"})
