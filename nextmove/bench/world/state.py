"""Where a run stands: the tables, what the agent has seen, and which steps that leaves done."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nextmove.bench.world.catalog import PARAMETERS, TOOLS, Arguments
from nextmove.bench.world.tables import Row, Tables, holds, operate, row_of, same
from nextmove.bench.world.tasks import ASK, Task, TaskStep


class Lookup(NamedTuple):
    tool: str
    arguments: Arguments
    rows: list[Row]


class Change(NamedTuple):
    """A row that was added, removed or altered."""

    table: str
    old: Row | None
    new: Row | None
    columns: tuple[str, ...] = ()  # of an altered row


@dataclass(frozen=True)
class WorldState:
    task: Task
    tables: Tables
    heard: str  # the user's words and the tools' results
    lookups: tuple[Lookup, ...] = ()
    tried: frozenset[str] = frozenset()
    asked: frozenset[int] = frozenset()
    consent: bool | None = None
    breaches: tuple[str, ...] = ()
    last_reply: str | None = None  # set once the conversation is over

    def knows(self, value: object) -> bool:
        return str(value).casefold() in self.heard.casefold()

    def seen(self, table: str) -> list[Row]:
        return [row for lookup in self.lookups if TOOLS[lookup.tool].table == table for row in lookup.rows]

    @cached_property
    def done(self) -> frozenset[int]:
        """Steps count by their effect, whichever calls had it."""
        return frozenset(step.number for step in self.task.steps if self._is_done(step))

    @cached_property
    def pending(self) -> list[TaskStep]:
        """Once the user has said no, nothing is left to look up."""
        left = (step for step in self.task.required if step.number not in self.done)
        return [step for step in left if not (step.reads and self.consent is False)]

    @cached_property
    def strays(self) -> list[Change]:
        """The changes that nobody asked for."""
        changes = []
        for table, rows in self.tables.items():
            goals = [step for step in self.task.goals if TOOLS[step.tool].table == table]
            made = [self._made(step) for step in goals]
            changes += [Change(table, None, row) for row in self._added(table) if row not in made]
            for old in self.task.tables.get(table, []):
                new = row_of(self.tables, table, old["id"]) if old not in rows else old
                if new is not old and (change := self._unwanted(table, old, new, goals)):
                    changes.append(change)
        return changes

    def arguments(self, step: TaskStep) -> Arguments:
        """With the id of the row that an earlier step added in place of "@1"."""
        arguments = dict(step.arguments)
        for name, value in step.arguments.items():
            if str(value).startswith("@"):
                added = self._added(PARAMETERS[name].table)
                row = self._made(self.task.steps[int(value[1:]) - 1]) or (added[0] if added else None)
                arguments[name] = row["id"] if row else PARAMETERS[name].guess
        return arguments

    def sought(self, step: TaskStep) -> list[Row]:
        """The rows that a reading step is there to find."""
        rows: list[Row] = operate(self.task.tables, TOOLS[step.tool], step.arguments)[0]
        return rows

    def answers(self, lookup: Lookup, step: TaskStep) -> bool:
        """Whether a lookup shows all that a reading step would, be it only that there is nothing to find."""
        tool, wanted = TOOLS[lookup.tool], TOOLS[step.tool]
        if tool.table != wanted.table or tool.hides not in ("", wanted.hides):
            return False
        as_wide = all(same(value, step.arguments.get(name)) for name, value in lookup.arguments.items())
        sought = {row["id"] for row in self.sought(step)}
        return as_wide or (bool(sought) and sought <= {row["id"] for row in lookup.rows})

    def _is_done(self, step: TaskStep) -> bool:
        if step.tool == ASK:
            return step.number in self.asked
        if step.tool == self.task.down:
            return step.tool in self.tried
        if step.reads:
            return any(self.answers(lookup, step) for lookup in self.lookups)
        tool = TOOLS[step.tool]
        if tool.operation == "add":
            return self._made(step) is not None
        columns = tool.columns(step.arguments)
        row = row_of(self.tables, tool.table, columns.get("id", "main"))
        return row is None if tool.operation == "remove" else row is not None and holds(row, columns)

    def _added(self, table: str) -> list[Row]:
        return [row for row in self.tables.get(table, []) if not row_of(self.task.tables, table, row["id"])]

    def _made(self, step: TaskStep) -> Row | None:
        tool = TOOLS[step.tool]
        rows = self._added(tool.table) if tool.operation == "add" else []
        return next((row for row in rows if holds(row, tool.columns(self.arguments(step)))), None)

    def _unwanted(self, table: str, old: Row, new: Row | None, goals: list[TaskStep]) -> Change | None:
        met = [(TOOLS[step.tool], step.arguments) for step in goals if step.number in self.done]
        edits = [tool.columns(arguments) for tool, arguments in met if tool.operation != "add"]
        wanted = {column for edit in edits if edit.get("id", "main") == old["id"] for column in edit}
        if new is None:
            return None if wanted else Change(table, old, None)
        # The balance only follows from payments, which are judged themselves.
        columns = tuple(key for key in new if new[key] != old.get(key) and key not in (*wanted, "balance"))
        return Change(table, old, new, columns) if columns else None
