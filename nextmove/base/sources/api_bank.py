"""API-Bank (AlibabaResearch/DAMO-ConvAI, Apache-2.0; labelled by its annotators): dialogues with results."""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from nextmove.base.sources.dialogues import dialogue
from nextmove.base.sources.pool import Pool
from nextmove.base.sources.records import records
from nextmove.base.sources.schemas import schema
from nextmove.conversation.contents import as_text
from nextmove.conversation.events import Event, Kind, Tool
from nextmove.conversation.openai_chat import call_event
from nextmove.data.episodes import Episode

_SEARCHER = "ToolSearcher"  # it finds tools that are not on offer, and here the right ones always are


def episodes(data: Path) -> Iterator[Episode]:
    folder, rng = data / "dialogues" / "api-bank", Random("api-bank")
    dialogues = records(folder / "dialogues.jsonl.gz")
    calls = [turn for record in dialogues for turn in record["turns"] if turn["role"] == "API"]
    pool = Pool(_tool(spec, calls) for spec in records(folder / "tools.json") if spec["name"] != _SEARCHER)
    for number, record in enumerate(dialogues):
        if any(turn["role"] == "User" for turn in record["turns"]):
            yield dialogue(f"api-bank/{number}", _events(record["turns"]), pool, rng)


def _tool(spec: dict[str, Any], calls: list[dict[str, Any]]) -> Tool:
    """The source does not say what is required, so that is whatever every call passes."""
    passed = [call["param_dict"] for call in calls if call["api_name"] == spec["name"]]
    required = [name for name in spec["input_parameters"] if all(name in each for each in passed)]
    return Tool(spec["name"], spec["description"], schema(spec["input_parameters"], required))


def _events(turns: list[dict[str, Any]]) -> list[Event]:
    """What the assistant says on its way to a call is an aside, since it does not wait for the user."""
    events: list[Event] = []
    said: list[str] = []
    for turn in turns:
        if turn["role"] == "AI":
            said.append(turn["text"])
        elif turn["role"] == "User":
            events += [*_spoken(said, "reply"), Event("user", turn["text"])]
            said = []
        elif turn["api_name"] != _SEARCHER:
            outcome = turn["result"]
            result = {"error": outcome["exception"]} if outcome.get("exception") else outcome["output"]
            events += [call_event(turn["api_name"], turn["param_dict"], as_text(result)), *_spoken(said, "aside")]
            said = []
    return events + _spoken(said, "reply")


def _spoken(said: list[str], kind: Kind) -> list[Event]:
    return [Event(kind, " ".join(said))] if said else []
