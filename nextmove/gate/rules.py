"""Lookup rules: what must have happened before a tool is called, so that no LLM is left to invent an address."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.failures import decoded, found_something, scalars
from nextmove.conversation.schemas import closed_values, properties_of
from nextmove.data.files.containers import read_records
from nextmove.errors import NextmoveError

_FORM = 'Write {"tool": NAME, "lookup": NAME or [NAMES], "argument": NAME (optional)}.'


@dataclass(frozen=True)
class Rule:
    """`tool` needs one of the `lookup`s to have succeeded, or with `argument`, that argument to be in the state."""

    tool: str
    lookup: tuple[str, ...]
    argument: str | None = None

    def holds(self, events: Sequence[Event], arguments: Mapping[str, Any]) -> bool:
        """Until the argument is known, only a lookup can show that its value is there."""
        if self.argument is None or self.argument not in arguments:
            return any(event.tool in self.lookup and _found(event) for event in events)
        sources = evidence(events)
        return all(_appears(value, sources) for value in scalars(arguments[self.argument]))


def evidence(events: Sequence[Event]) -> list[str]:
    """Where a value may come from. The assistant's own words are left out, and so is an error that quotes them."""
    texts = [event.text for event in events if event.kind in ("system", "user") or _found(event)]
    return texts + ["\n".join(scalars(decoded(text), keys=True)) for text in texts if "\\" in text]  # unescaped


def strays(arguments: Mapping[str, Any], events: Sequence[Event], tool: Tool) -> list[str]:
    """The arguments whose values stand neither in the evidence nor in the schema."""
    sources, schemas = "\n".join(evidence(events)), properties_of(tool)
    return [
        name
        for name, value in arguments.items()
        if not (isinstance(value, bool) or value in closed_values(schemas.get(name), tool))
        and not all(text in sources for text in scalars(value))
    ]


def missing_lookup(
    rules: Sequence[Rule], tool: str, arguments: Mapping[str, Any], events: Sequence[Event], odds: Mapping[str, float]
) -> str | None:
    """The likeliest lookup of the tool's first unmet rule, or whatever that lookup needs in its turn."""
    chain = [tool]
    while rule := next((each for each in rules if each.tool == chain[-1] and not each.holds(events, arguments)), None):
        if (lookup := max(rule.lookup, key=lambda name: odds.get(name, -1))) in chain:
            break
        chain, arguments = [*chain, lookup], {}
    return chain[-1] if len(chain) > 1 else None


def read_rules(source: Any, tools: Mapping[str, Tool]) -> tuple[Rule, ...]:
    """Read a list of rules, or a JSON file of one, and check it against the tools."""
    if isinstance(source, str | os.PathLike):
        entries = [(record.where, record.value) for record in read_records(Path(source))]
        if not entries:
            raise NextmoveError(f"{source}: there are no rules in this file. {_FORM}")
    elif isinstance(source, list | tuple):
        entries = [(f"rule {number}", entry) for number, entry in enumerate(source, 1)]
    else:
        raise NextmoveError(f"The rules are neither a list nor a file's path. {_FORM}")
    rules = tuple(_rule(entry, tools, where) for where, entry in entries)
    _check_for_circles(rules)
    return rules


def _rule(entry: Any, tools: Mapping[str, Tool], where: str) -> Rule:
    if not isinstance(entry, dict) or not {"tool", "lookup"} <= entry.keys() <= {"tool", "lookup", "argument"}:
        raise NextmoveError(f"{where}: {str(entry)[:80]} is not a rule. {_FORM}")
    tool, lookup, argument = entry["tool"], entry["lookup"], entry.get("argument")
    lookups = tuple(lookup) if isinstance(lookup, list | tuple) and lookup else (lookup,)
    for name in (tool, *lookups):
        if not isinstance(name, str) or name not in tools:
            raise NextmoveError(f"{where}: there is no tool {name!r}. Check its spelling against the tool list.")
    for name in lookups:
        if name == tool or not tools[name].read_only:
            raise NextmoveError(f"{where}: {name!r} cannot be the lookup. Name another tool, with a `readOnlyHint`.")
    if argument is not None and argument not in [*tools[tool].parameters.get("properties", ())]:
        raise NextmoveError(f"{where}: {tool!r} has no argument {argument!r}. Check its spelling against the schema.")
    return Rule(tool, lookups, argument)


def _check_for_circles(rules: Sequence[Rule]) -> None:
    """A rule on an argument is left out, as the user can supply the value."""
    unmet = [rule for rule in rules if rule.argument is None]
    while unmet:
        waiting = {rule.tool for rule in unmet}
        before, unmet = unmet, [rule for rule in unmet if waiting.issuperset(rule.lookup)]
        if unmet == before:
            raise NextmoveError(f"The rules for {', '.join(sorted(waiting))} wait for one another. Remove one.")


def _found(event: Event) -> bool:
    return event.kind == "call" and found_something(event.text)


def _appears(value: str, texts: Sequence[str]) -> bool:
    """As a whole: "ana@example.com" is in neither "joana@example.com" nor "jo+ana@example.com"."""
    whole = re.compile(rf"(?<!\w)(?<!\w[.@+'-]){re.escape(value)}(?![.@-]?\w)", re.IGNORECASE)
    return any(map(whole.search, texts))
