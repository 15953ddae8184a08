"""Which tools are not as the model knew them in training, so that what it has learned of them may not hold."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from nextmove.conversation.events import Tool
from nextmove.conversation.schemas import properties_of, standard, subschemas

NEW, CHANGED = "new", "changed"
# Frameworks add and drop these as they pass a schema on.
_COSMETIC = ("$schema", "$comment", "title", "additionalProperties", "strict", "propertyOrdering")
_ROUTERS_NOTE = re.compile(r" \(category: [^()]*\)$")
_EMPTY = {"required": [], "properties": {}, "description": ""}


def unfamiliar(tools: Iterable[Tool], known: Mapping[str, Tool]) -> dict[str, str]:
    """`NEW` or `CHANGED` by name. A base model knows no tool, and so none better than another."""
    if not known:
        return {}
    return {
        tool.name: CHANGED if tool.name in known else NEW
        for tool in tools
        if tool.name not in known or _differs(tool, known[tool.name])
    }


def is_edit(option: str, known: Tool) -> bool:
    """Whether an option's text is the tool's description, edited. A client may also cut it, or write its own."""
    if option == known.description:
        return False
    now, then = _ROUTERS_NOTE.sub("", option).rstrip(".… ").split(), known.description.split()
    return not " ".join(then).startswith(" ".join(now)) and 2 * len({*now} & {*then}) > len({*then})


def _differs(tool: Tool, known: Tool) -> bool:
    """What either side does not state is no change: logs may lack a tool list, and a question has no schemas."""
    now, then = tool.description, known.description
    if now and then and now != then and now.split() != then.split():
        return True
    is_stated = known.parameters and (then or any(properties_of(known).values()))  # or it was inferred from calls
    if not (is_stated and tool.parameters) or tool.parameters == known.parameters:
        return False
    return _essence(tool.parameters) != _essence(known.parameters)


def _essence(schema: dict[str, Any]) -> dict[str, Any]:
    schema = standard(schema)
    for part in subschemas(schema):
        for key in [key for key, value in part.items() if key in _COSMETIC or _EMPTY.get(key, ...) == value]:
            del part[key]
        for key in part.keys() & {"required", "enum", "type"}:
            part[key] = sorted(part[key], key=repr) if isinstance(part[key], list) else part[key]
    return schema
