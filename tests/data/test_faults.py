"""Logs as frameworks write them, each with a trap. `faults/expected.json` names it, and gives what must be read."""

import json
from pathlib import Path

import pytest

from nextmove.conversation.failures import has_failed
from nextmove.data.reading import Pass
from nextmove.data.tool_files import read_tools
from nextmove.gate.schemas import fits

FAULTS = Path(__file__).with_name("faults")
EXPECTED = json.loads((FAULTS / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_each_reads_as_expected(name):
    logs, expected = Pass([FAULTS / name]), EXPECTED[name]
    found = [*logs]
    episodes = [each.episode for each in found]
    events = [event for episode in episodes for event in episode.events]
    calls = [event for event in events if event.kind == "call"]
    read = {
        "episodes": len(episodes),
        "tool_calls": [[event.tool for event in each.events if event.kind == "call"] for each in episodes],
        "tool_calls_by_turn": [[[c.tool for c in turn.calls] for turn in e.turns() if turn.calls] for e in episodes],
        "decisions": sum(1 for episode in episodes for _ in episode.decisions()),
        "has_catalog": all(episode.tools and episode.tools[0].parameters["properties"] for episode in episodes),
        "failed": [has_failed(call.text) for call in calls],
        "results": [text for text, call in zip(expected.get("results", ()), calls, strict=False) if text in call.text],
        "user_messages": [event.text for event in events if event.kind == "user"],
        "rewards": [each.reward for each in found],
        "tasks": len({episode.task for episode in episodes}),
        "tools": [each.tool.name for each in logs.catalog],
        "read_only": [each.tool.name for each in logs.catalog if each.tool.read_only],
        "destructive_after_defaults": [each.tool.name for each in logs.catalog if each.destructive],
    }
    wanted = {key: value for key, value in expected.items() if key not in ("note", "fits")}
    assert {key: read[key] for key in wanted} == wanted
    assert all(call.text for call in calls if call.tool != "final_answer")
    assert not (episodes and [*logs.notes])


@pytest.mark.parametrize("name", [name for name, expected in EXPECTED.items() if "fits" in expected])
def test_arguments_fit_the_schemas_as_expected(name):
    tools, cases = {tool.name: tool for tool in read_tools(FAULTS / name)}, EXPECTED[name]["fits"]
    assert [fits(tools[case["tool"]], case["arguments"]) for case in cases] == [case["fits"] for case in cases]
