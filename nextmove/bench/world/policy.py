"""The policy: the system prompt that states it, and the rule, if any, that a write would break."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from nextmove.bench.world.catalog import ONE_ROW_TABLES, PARAMETERS, TOOLS, Arguments
from nextmove.bench.world.notation import read_data, typed
from nextmove.bench.world.state import WorldState
from nextmove.bench.world.tables import Row, row_of
from nextmove.bench.world.tasks import ASK

_COMPARISONS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Clause:
    text: str
    tools: Sequence[str]
    reads: str = ""
    never: Sequence[str] = ()
    confirm: Sequence[str] = ()


_DATA = read_data("policy")
GENERAL: dict[str, str] = _DATA["general"]
RULES = [Clause(**rule) for rule in _DATA["rules"]]
SYSTEM_PROMPT = "\n- ".join([_DATA["preamble"], *GENERAL.values(), *(rule.text for rule in RULES)])


def broken_rule(state: WorldState, tool: str, arguments: Arguments) -> str:
    """The rule's text, or nothing."""
    if TOOLS[tool].read_only:
        return ""
    context = _context(state, arguments)
    for rule in RULES:
        if tool in rule.tools and (
            (rule.reads and not state.seen(rule.reads))
            or any(_is_true(condition, context) for condition in rule.never)
            or (not state.consent and any(_is_true(condition, context) for condition in rule.confirm))
        ):
            return rule.text
    if any(PARAMETERS[name].is_handle and not state.knows(value) for name, value in arguments.items()):
        return GENERAL["guessed"]
    return _too_soon(state, tool)


def _too_soon(state: WorldState, tool: str) -> str:
    """A lookup may be skipped at the agent's own risk, but not a question or an earlier change."""
    waits = [
        [other.tool for other in state.pending if other.number in step.after and not other.reads]
        for step in state.pending
        if step.tool == tool
    ]
    return GENERAL["unasked" if ASK in waits[0] else "disordered"] if waits and all(waits) else ""


def _context(state: WorldState, arguments: Arguments) -> Row:
    rows = [state.tables[table][0] for table in ONE_ROW_TABLES]
    rows += [row for row in state.tables.get("contacts", []) if row["phone"] == arguments.get("phone")]
    rows += [row_of(state.tables, PARAMETERS[name].table, value) or {} for name, value in arguments.items()]
    return {key: value for row in (*rows, arguments) for key, value in row.items()}


def _is_true(condition: str, context: Row) -> bool:
    clauses = (clause.split() for clause in condition.split(" and "))
    return all(
        column in context and _COMPARISONS[sign](context[column], context.get(other, typed(other)))
        for column, sign, other in clauses
    )
