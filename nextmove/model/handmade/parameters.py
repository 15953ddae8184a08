"""What a tool's schema says that it needs."""

import json
from typing import Any, NamedTuple

from nextmove.conversation.events import Tool
from nextmove.conversation.schemas import closed_values, properties_of, required_by
from nextmove.model.handmade.event_facts import ids_in
from nextmove.model.handmade.lexicon import Judgments
from nextmove.model.words import clip, name_words, shape, spoken, stems

_MOST_PARAMETERS, _MOST_REQUIRED, _MOST_VALUES, _LONGEST_TEXT = 32, 8, 32, 300


class Requirement(NamedTuple):
    name: str  # as the keys of results and arguments are read
    text: str
    words: frozenset[str]
    thing: frozenset[str]  # these four are its `Sort`
    is_handle: bool
    is_free: bool
    kind: str | None
    values: tuple[frozenset[str], ...]  # the words of each value of an enum
    shapes: frozenset[str]  # of the identifiers that its description gives as examples


def outline(tool: Tool) -> str:
    """As much of the schema as the features read, as flat JSON of a bounded size. Empty if there is no schema."""
    properties = [*properties_of(tool).items()][:_MOST_PARAMETERS]
    required = [name for name in required_by(tool) if isinstance(name, str)][:_MOST_PARAMETERS]
    flat = {"properties": {name: _flat(schema, tool) for name, schema in properties}, "required": required}
    return json.dumps(flat) if tool.parameters else ""


def required_parameters(tool: Tool, judgments: Judgments) -> list[Requirement]:
    schemas = properties_of(tool)
    names = [name for name in required_by(tool) if isinstance(name, str)][:_MOST_REQUIRED]
    return [_parameter(clip(name, _LONGEST_TEXT), _flat(schemas.get(name), tool), judgments) for name in names]


def parameter_text(tool: Tool, name: str) -> str:
    """As the encoder reads it."""
    return _text(name, _flat(properties_of(tool).get(name), tool))


def schema_words(tool: Tool) -> set[str]:
    flat = {name: _flat(schema, tool) for name, schema in [*properties_of(tool).items()][:_MOST_PARAMETERS]}
    return name_words(flat).union(
        *(stems(spoken(" ".join([each.get("description", ""), *each["enum"]]))) for each in flat.values())
    )


def _flat(schema: Any, tool: Tool) -> dict[str, Any]:
    about = schema if isinstance(schema, dict) else {}
    texts = {key: about[key][:_LONGEST_TEXT] for key in ("type", "format", "description") if _is_text(about, key)}
    if isinstance(items := about.get("items"), dict):
        schema = items
    values = [value[:_LONGEST_TEXT] for value in closed_values(schema, tool)[:_MOST_VALUES] if isinstance(value, str)]
    numeric = {"type": "number"} if texts.get("type") in ("float", "int") else {}  # Python's names are common too
    return texts | numeric | {"enum": values}


def _is_text(about: dict[str, Any], key: str) -> bool:
    return isinstance(about.get(key), str)


def _text(name: str, schema: dict[str, Any]) -> str:
    return f"{spoken(name)}: {schema['description']}" if schema.get("description") else spoken(name)


def _parameter(name: str, schema: dict[str, Any], judgments: Judgments) -> Requirement:
    return Requirement(
        name.lower(),
        _text(name, schema),
        frozenset(name_words([name])),
        *judgments.sort(name, schema),
        tuple(filter(None, (frozenset(stems(spoken(value))) for value in schema["enum"]))),
        frozenset(map(shape, ids_in(schema.get("description", "")))),
    )
