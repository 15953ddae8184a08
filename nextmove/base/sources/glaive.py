"""Glaive's function-calling dialogues (by way of hiyouga/LLaMA-Factory, Apache-2.0; model-labelled)."""

import json
from collections.abc import Iterator
from pathlib import Path
from random import Random

from nextmove.base.sources.dialogues import dialogue
from nextmove.base.sources.pool import Pool
from nextmove.base.sources.records import records
from nextmove.conversation.events import Event
from nextmove.conversation.openai_chat import call_event
from nextmove.conversation.tools import parse_tools
from nextmove.data.episodes import Episode


def episodes(data: Path) -> Iterator[Episode]:
    dialogues, rng = records(data / "dialogues" / "glaive" / "en.jsonl.gz"), Random("glaive")
    pool = Pool(tool for record in dialogues for tool in parse_tools(record["tools"]))
    for number, record in enumerate(dialogues):
        events: list[Event] = []
        for turn in record["conversations"]:
            if turn["from"] == "function_call":
                call = json.loads(turn["value"])
                events.append(call_event(call["name"], call["arguments"]))
            elif turn["from"] == "observation":
                events[-1] = events[-1]._replace(text=turn["value"])
            else:
                events.append(Event("user" if turn["from"] == "human" else "reply", turn["value"]))
        yield dialogue(f"glaive/{number}", events, pool, rng, parse_tools(record["tools"]))
