"""The argument model, on a made-up desk whose values differ in every task."""

import json
import random

import pytest

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.schemas import closed_values
from nextmove.data.episodes import Episode
from nextmove.data.logs import read_logs
from nextmove.data.writing import episode_line
from nextmove.model.arguments.filler import Filler, FillerWeights
from nextmove.training.arguments import fit_arguments
from nextmove.training.examples import assign_folds


def tool(name, required, **properties):
    return Tool(name, "", {"type": "object", "properties": properties, "required": required})


TEXT = {"type": "string"}
FIND = tool("find", ["email"], email=TEXT, limit={"type": "integer"})
READ = tool("read", ["ticket"], ticket=TEXT)
CLOSE = tool("close", ["urgent", "why"], urgent={"type": "boolean"}, why={"enum": ["solved", "duplicate"]})
NOTE = tool("note", ["text"], text=TEXT)


def call(tool, result, **arguments):
    return Event("call", json.dumps(result), tool.name, json.dumps(arguments))


def run(number):
    rng = random.Random(number)
    mine, other = (f"p{rng.randrange(10**6)}@example.com" for _ in range(2))
    tickets = [f"T{rng.randrange(10**4, 10**5)}" for _ in range(rng.randint(2, 4))]
    urgent, why = rng.random() < 0.5, rng.choice(["solved", "duplicate"])
    parts = rng.sample([f"I am {mine} myself.", f"My boss is {other} there."], 2)
    events = [
        Event("user", f"{' '.join(parts)} Close it as {why}, {'hurry' if urgent else 'whenever'}."),
        call(FIND, {"owner": f"T{rng.randrange(10**4, 10**5)}", "tickets": tickets}, email=mine),
        *(call(READ, {"state": "open"}, ticket=ticket) for ticket in tickets),
        call(CLOSE, "ok", urgent=urgent, why=why),
        call(NOTE, "ok", text=f"A summary in my own words, {rng.random()}"),
    ]
    return Episode(str(number), str(number), tuple(events), (FIND, READ, CLOSE, NOTE))


@pytest.fixture(scope="module")
def fill(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arguments")
    (folder / "log.jsonl").write_text("".join(episode_line(run(number)) for number in range(40)))
    with read_logs([folder / "log.jsonl"]) as logs:
        fit_arguments(logs, assign_folds(logs.tasks, 0), seed=0).save(folder / "weights")
    assert b"example.com" not in (folder / "weights").read_bytes()
    return Filler(FillerWeights.load(folder / "weights"))


@pytest.mark.parametrize("tool", [FIND, READ, CLOSE], ids=["a copy", "the next of a list", "closed sets"])
def test_it_fills_new_tasks(fill, tool):
    for episode in map(run, range(100, 110)):
        for position, event in enumerate(episode.events):
            if event.tool == tool.name:
                filling = fill(episode.events[:position], tool)
                assert filling.values == json.loads(event.arguments)
                assert filling.probability > 0.6


def test_free_text_is_not_filled(fill):
    assert fill(run(100).events[:-1], NOTE).probability == 0


def test_a_value_that_only_the_assistant_wrote_is_never_used(fill):
    filling = fill([Event("user", "Find me."), Event("reply", "I am p1@example.com myself.")], FIND)
    assert "email" not in filling.values
    assert filling.probability == 0


def test_a_tool_without_schema_or_calls_is_not_filled(fill):
    assert fill(run(100).events[:1], Tool("mystery")) is None


def test_enums_are_found_as_pydantic_writes_them():
    schema = {"$defs": {"Size": {"enum": ["s", "m"]}, "Loop": {"$ref": "#/$defs/Loop"}}}
    shirt = Tool("shirt", parameters=schema)
    assert closed_values({"anyOf": [{"$ref": "#/$defs/Size"}, {"type": "null"}]}, shirt) == ["s", "m"]
    assert closed_values({"$ref": "#/$defs/Loop"}, shirt) == []
