"""Episodes from sources that give whole dialogues."""

from collections.abc import Sequence
from random import Random

from nextmove.base.sources.pool import Pool
from nextmove.base.sources.records import task_of
from nextmove.base.written.phrases import Voice
from nextmove.conversation.events import Event, Tool
from nextmove.conversation.failures import decoded
from nextmove.data.episodes import Episode


def dialogue(name: str, events: Sequence[Event], pool: Pool, rng: Random, listed: Sequence[Tool] = ()) -> Episode:
    """It offers the listed tools, those called, and others from the pool. One that stops at a result gets a reply.

    `name` starts with the source and a slash.
    """
    request = next(event.text for event in events if event.kind == "user")
    right = {tool.name: tool for tool in listed}
    right |= {it.tool: pool.tools[it.tool] for it in events if it.kind == "call" and it.tool not in right}
    if events[-1].kind in ("call", "aside"):
        voice, result = Voice("en", rng), decoded(next(it.text for it in reversed(events) if it.kind == "call"))
        facts = voice.facts(result if isinstance(result, dict) else {"result": result})
        events = [*events, Event("reply", voice.say("report", facts=facts))]
    return Episode(
        name, task_of(name.split("/")[0], request), tuple(events), pool.offer([*right.values()], request, rng)
    )
