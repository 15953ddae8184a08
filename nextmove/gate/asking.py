"""Arguments from a server that has no model of them: each is put to it as a choice among the values at hand."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from nextmove.conversation.contents import as_text
from nextmove.conversation.events import Event, Tool
from nextmove.conversation.schemas import closed_values, properties_of, required_by
from nextmove.model.arguments.facts import Special
from nextmove.model.arguments.filler import Filling
from nextmove.model.arguments.mentions import read_values
from nextmove.model.questions import MAX_OPTIONS
from nextmove.model.words import readable

_SPECIAL = {"(none of these)": Special.ELSEWHERE, "(leave it out)": Special.OMITTED}
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_MOST = MAX_OPTIONS - len(_SPECIAL)


def ask_for_arguments(
    ask: Callable[[dict[str, Any]], dict[str, Any]], events: Sequence[Event], tool: Tool
) -> Filling | None:
    if not tool.parameters:
        return None
    filling, questions, offers = Filling({}, {}), {}, {}
    for name, schema in properties_of(tool).items():
        about = schema if isinstance(schema, dict) else {}
        values = closed_values(schema, tool) or _copies(events, about.get("type"))
        specials = dict([*_SPECIAL.items()][: 1 if name in required_by(tool) else 2])
        offers[name] = {as_text(value): value for value in values[:_MOST]} | specials
        wording = f"The agent calls {tool.name} next. What is its argument `{name}`? {about.get('description', '')}"
        questions[name] = {"type": "choice", "instructions": wording.strip(), "criteria": dict.fromkeys(offers[name])}
    answers = ask(questions) if questions else {}
    for name, offer in offers.items():
        shares = answers[name]["probabilities"]
        value = offer[best := max(shares, key=shares.get)]
        filling.shares[name] = 0 if value is Special.ELSEWHERE else shares[best]
        if not isinstance(value, Special):
            filling.values[name] = value
    return filling


def _copies(events: Sequence[Event], kind: Any) -> list[Any]:
    """The latest first, without a message's ordinary words."""
    readings = (read_values(event).by_shape.items() for event in reversed(readable(events)))
    mentions = (each for shapes in readings for looks, found in shapes for each in found if each.key or looks != "a")
    texts = [*dict.fromkeys(mention.value for mention in mentions)]
    if kind in ("integer", "number"):
        return [float(text) if "." in text else int(text) for text in filter(_NUMBER.fullmatch, texts)]
    return texts if kind == "string" else []
