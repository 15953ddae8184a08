"""The world's 100 tools: what an agent is shown of each, and what each does to the tables."""

import re
from dataclasses import dataclass, field
from typing import Any

from nextmove.bench.world.notation import parse_line, read_data
from nextmove.conversation.events import Tool
from nextmove.data.writing import tool_entry

Arguments = dict[str, Any]

_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}
_FORMATS = {"date": r"\d{4}-\d\d-\d\d", "email": r"\S+@\S+"}


@dataclass(frozen=True)
class Parameter:
    name: str
    schema: dict[str, Any] = field(default_factory=dict)
    table: str = ""
    prose: str = ""
    guess: Any = "unknown_1"

    @property
    def choices(self) -> list[Any]:
        return [True, False] if self.schema.get("type") == "boolean" else self.schema.get("enum", [])

    @property
    def is_handle(self) -> bool:
        """Whether it names a record or a recipient, and so must never be guessed."""
        return bool(self.table) or self.name in ("to", "phone")

    def accepts(self, value: Any) -> bool:
        pattern = self.schema.get("pattern") or _FORMATS.get(self.schema.get("format", ""))
        return (
            type(value) in _TYPES[self.schema.get("type", "string")]
            and (not self.choices or value in self.choices)
            and (not pattern or bool(re.fullmatch(pattern, value)))
            and (type(value) not in (int, float) or value > 0)
        )


@dataclass(frozen=True)
class WorldTool:
    name: str
    category: str
    description: str
    operation: str  # find, add, set or remove
    table: str
    parameters: tuple[str, ...]
    constants: Arguments
    hides: str = ""
    debits: bool = False

    @property
    def read_only(self) -> bool:
        return self.operation == "find"

    @property
    def irreversible(self) -> bool:
        if self.operation == "add":
            return not tools_for("remove", self.table)
        return self.operation == "remove" or "status" in self.constants  # no tool sets a status back

    @property
    def shown(self) -> Tool:
        properties = {name: {"type": "string"} | PARAMETERS[name].schema for name in self.parameters}
        schema = {"type": "object", "properties": properties, "required": [*self.parameters]}
        return Tool(self.name, self.description, schema, self.read_only)

    def column(self, parameter: str) -> str:
        return "id" if PARAMETERS[parameter].table == self.table and self.operation != "add" else parameter

    def columns(self, arguments: Arguments) -> Arguments:
        """What a call looks for in a row, or writes to it."""
        return {self.column(name): value for name, value in arguments.items()} | self.constants


def tools_for(operation: str, table: str) -> list[WorldTool]:
    return [tool for tool in TOOLS.values() if (tool.operation, tool.table) == (operation, table)]


def look_alikes(name: str) -> set[str]:
    return {other for pair in LOOK_ALIKES if name in pair for other in pair} - {name}


def _tool(name: str, category: str, signature: str, description: str, options: Arguments | None = None) -> WorldTool:
    operation, _, call = signature.partition(" ")
    line = parse_line(call)
    constants = {key: value for key, value in line.values.items() if value != f"{{{key}}}"}
    parameters = tuple(key for key in line.values if key not in constants)
    return WorldTool(name, category, description, operation, line.name, parameters, constants, **options or {})


_DATA = read_data("tools")
PARAMETERS = {name: Parameter(name, **entry) for name, entry in _DATA["parameters"].items()}
TOOLS = {
    name: _tool(name, category, *entry) for category, tools in _DATA["tools"].items() for name, entry in tools.items()
}
CATALOG = tuple(tool.shown for tool in TOOLS.values())
TOOL_LIST = [*map(tool_entry, CATALOG)]  # as a gate and `--tools` take it
LOOK_ALIKES: list[list[str]] = _DATA["look_alikes"]
ROW_PATTERNS: dict[str, str] = _DATA["tables"]
ONE_ROW_TABLES = [table for table, pattern in ROW_PATTERNS.items() if pattern.startswith("id=main")]
