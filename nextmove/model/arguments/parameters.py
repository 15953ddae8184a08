"""What a tool's schema and the logs say of each of its parameters."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from nextmove.conversation.events import Tool
from nextmove.conversation.schemas import closed_values, properties_of, required_by
from nextmove.model.arguments.mentions import rough_shape
from nextmove.model.words import spoken, stems

Form = tuple[str, str]  # a JSON type, or "list of" one, and a rough shape

LIST = "list of "
ANY_SHAPE = ("string", "*")
_FORMS = {"string": ANY_SHAPE, "integer": ("number", ""), "number": ("number", "")}
_QUOTED = re.compile(r"""(?<!\w)['"`]([^'"`\n]{1,40})['"`](?!\w)""")
_MOST_FIELDS, _MOST_QUOTED, _LONGEST_DESCRIPTION = 8, 16, 1000


class Habits(NamedTuple):
    """What the logs show of the arguments."""

    parameters: dict[str, list[str]]  # by tool
    forms: dict[str, list[Form]]  # by parameter
    # By tool and parameter, the values that the agent brings by itself to many tasks. Version 1 has none.
    values: dict[str, dict[str, list[Any]]] | None = None


class Slot(NamedTuple):
    name: str
    forms: Sequence[Form]
    closed: Sequence[Any]  # the schema's list of values, if it has one
    optional: bool
    within: str = ""  # the object that it is a field of
    habits: Sequence[Any] = ()
    documented: Sequence[tuple[Any, str]] = ()  # values in the schema, each with where it stands
    description: str = ""
    examples: frozenset[str] = frozenset()  # the rough shapes of the documented values

    @property
    def words(self) -> frozenset[str]:
        return name_stems(self.name)

    def given(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """The part of a call's arguments that would hold it."""
        holder = arguments.get(self.within) if self.within else arguments
        return holder if isinstance(holder, Mapping) else {}


def parameters_of(tool: Tool, habits: Habits) -> Iterator[Slot]:
    """From version 2, a small object stands for its fields."""
    schemas = properties_of(tool)
    for name in dict.fromkeys([*schemas, *habits.parameters.get(tool.name, ())]):
        schema, optional = schemas.get(name), name not in required_by(tool)
        if habits.values is None:
            yield Slot(name, habits.forms.get(name, ()), closed_values(schema, tool), optional)
        elif fields := properties_of(inner := small_object(schema, tool)):
            for field, its in fields.items():
                yield _described(field, its, tool, habits, optional or field not in required_by(inner), name)
        else:
            yield _described(name, schema, tool, habits, optional)


def small_object(schema: Any, tool: Tool) -> Tool:
    """An object's schema in the form of a tool's, with no parameters if it is no object or a large one."""
    inner = Tool("", parameters=_resolved(schema, tool))
    return inner if len(properties_of(inner)) <= _MOST_FIELDS else Tool("")


def form_of(value: Any) -> Form:
    if isinstance(value, list) and value:
        kind, looks = form_of(value[0])
        return LIST + kind, looks
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return type(value).__name__, ""
    return ("string", rough_shape(value)) if isinstance(value, str) else ("number", "")


@lru_cache(4096)
def name_stems(name: str) -> frozenset[str]:
    return frozenset(stems(spoken(name)))


def _described(name: str, schema: Any, tool: Tool, habits: Habits, optional: bool, within: str = "") -> Slot:
    about = _resolved(schema, tool)
    description = str(about.get("description", ""))[:_LONGEST_DESCRIPTION]
    documented = [(value, "quoted in the schema") for value in _QUOTED.findall(description)[:_MOST_QUOTED]]
    documented += [(about["default"], "default")] if "default" in about else []
    forms = habits.forms.get(name) or _forms(about, tool)
    own = (habits.values or {}).get(tool.name, {}).get(name, ())
    examples = frozenset(rough_shape(value) for value, _ in documented if isinstance(value, str))
    closed = closed_values(schema, tool)
    return Slot(name, forms, closed, optional, within, own, documented, description.lower(), examples)


def _forms(schema: dict[str, Any], tool: Tool) -> list[Form]:
    """For a parameter that the logs do not show."""
    listed = schema.get("type") == "array"
    kinds = (_resolved(schema.get("items"), tool) if listed else schema).get("type", "string")
    forms = [form for kind, form in _FORMS.items() if kind in (kinds if isinstance(kinds, list) else [kinds])]
    return [(LIST * listed + kind, looks) for kind, looks in forms[:1]]


def _resolved(schema: Any, tool: Tool) -> dict[str, Any]:
    """With the first of `anyOf` and what `$ref` names, as pydantic writes an optional value and an object."""
    about = schema if isinstance(schema, dict) else {}
    if isinstance(parts := about.get("anyOf"), list) and parts and isinstance(parts[0], dict):
        about = parts[0] | about
    name, definitions = about.get("$ref"), tool.parameters.get("$defs")
    named = isinstance(name, str) and isinstance(definitions, dict) and definitions.get(name.removeprefix("#/$defs/"))
    return named | about if isinstance(named, dict) else about
