"""What a tool's JSON Schema says of its parameters."""

from typing import Any

from nextmove.conversation.events import Tool

_DEEPEST_SCHEMA = 4


def properties_of(tool: Tool) -> dict[str, Any]:
    properties = tool.parameters.get("properties")
    return properties if isinstance(properties, dict) else {}


def required_by(tool: Tool) -> list[Any]:
    required = tool.parameters.get("required")
    return required if isinstance(required, list) else []


def closed_values(schema: Any, tool: Tool) -> list[Any]:
    """The values of an enum or a boolean, also behind `anyOf` and `$ref`, as pydantic writes them."""
    return _closed_values(schema, tool, _DEEPEST_SCHEMA, set())


def _closed_values(schema: Any, tool: Tool, depth: int, followed: set[str]) -> list[Any]:
    """Each reference is followed once, or a schema in a request could cost the square of its size."""
    if not isinstance(schema, dict) or not depth:
        return []
    if isinstance(listed := schema.get("enum", [schema["const"]] if "const" in schema else None), list):
        return listed
    if schema.get("type") in ("boolean", ["boolean", "null"]):
        return [True, False]
    parts = [part for key in ("anyOf", "oneOf", "allOf") if isinstance(schema.get(key), list) for part in schema[key]]
    name, definitions = schema.get("$ref"), tool.parameters.get("$defs")
    if isinstance(name, str) and isinstance(definitions, dict) and name not in followed:
        followed.add(name)
        parts.append(definitions.get(name.removeprefix("#/$defs/")))
    return [value for part in parts for value in _closed_values(part, tool, depth - 1, followed)]
