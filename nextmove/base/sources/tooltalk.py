"""ToolTalk (microsoft/ToolTalk, MIT; written by its authors): dialogues with a personal assistant, with results."""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from nextmove.base.sources.dialogues import dialogue
from nextmove.base.sources.pool import Pool
from nextmove.base.sources.records import records
from nextmove.base.sources.schemas import schema
from nextmove.conversation.contents import as_text
from nextmove.conversation.events import Event, Tool
from nextmove.conversation.openai_chat import call_event
from nextmove.data.episodes import Episode

_TOKEN = "session_token"  # the harness passes it, and the schemas leave it out


def episodes(data: Path) -> Iterator[Episode]:
    folder, rng = data / "dialogues" / "tooltalk", Random("tooltalk")
    specs = records(folder / "tools.json")
    pool = Pool(Tool(it["name"], it["description"], schema(it["parameters"]), not it["is_action"]) for it in specs)
    for record in records(folder / "conversations.jsonl.gz"):
        events = [Event("system", as_text(_without_token(record["metadata"])))]
        for turn in record["conversation"]:
            events += map(_call, turn.get("apis", ()))
            events.append(Event("user" if turn["role"] == "user" else "reply", turn["text"]))
        yield dialogue(f"tooltalk/{record['name']}", events, pool, rng)


def _call(api: dict[str, Any]) -> Event:
    result = {"error": api["exception"]} if api["exception"] else api["response"]
    return call_event(api["request"]["api_name"], _without_token(api["request"]["parameters"]), as_text(result))


def _without_token(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key != _TOKEN}
