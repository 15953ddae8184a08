"""What a tool's JSON Schema says of its parameters."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nextmove.conversation.events import Tool

_DEEPEST_SCHEMA = 4
_DATA = ("enum", "const", "default", "example", "examples")
_NAME_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_WHOLE = re.compile(r"-?\d{1,19}")
_CAMEL = {"any_of": "anyOf"} | {f"{key[:3]}_{key[3:].lower()}": key for key in _COUNTS}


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


def standard(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy in JSON Schema's own words.

    Gemini has upper-case types, `nullable` and numbers as text, and its SDK has snake case and null for what is unset.
    """
    copy: dict[str, Any] = json.loads(json.dumps(schema, default=str))
    for part in subschemas(copy):
        for key in [key for key, value in part.items() if value is None and key not in ("const", "default")]:
            del part[key]
        part.update({_CAMEL[key]: part.pop(key) for key in _CAMEL if key in part})
        if isinstance(kind := part.get("type"), str):
            part["type"] = kind.lower()
        if kind == "INTEGER" and isinstance(values := part.get("enum"), list):
            part["enum"] = [int(each) if _WHOLE.fullmatch(str(each)) else each for each in values]
        if part.get("type") == "type_unspecified":
            del part["type"]
        for key in _COUNTS:
            if isinstance(count := part.get(key), str) and count.isdecimal():
                part[key] = int(count)
        if part.pop("nullable", None) is True:
            if isinstance(part.get("type"), str):
                part["type"] = [part["type"], "null"]
            for key, null in (("enum", None), ("anyOf", {"type": "null"})):
                if isinstance(part.get(key), list) and null not in part[key]:
                    part[key].append(null)
    return copy


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema and all within it, each before its own parts are looked for. A property may be named `type`."""
    waiting = [schema]
    while waiting:
        if isinstance(part := waiting.pop(), list):
            waiting += part
        elif isinstance(part, dict):
            yield part
            for key, value in part.items():
                if key not in _DATA:
                    waiting.append([*value.values()] if key in _NAME_SCHEMAS and isinstance(value, dict) else value)
