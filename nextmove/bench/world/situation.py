"""One decision: the actions that are valid in a state, and what is wrong with any other."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from nextmove.bench.world.catalog import PARAMETERS, TOOLS, Arguments, tools_for
from nextmove.bench.world.distances import distances
from nextmove.bench.world.policy import RULES, broken_rule
from nextmove.bench.world.replies import is_question, tells
from nextmove.bench.world.state import Change, Lookup, WorldState
from nextmove.bench.world.tables import CallError, holds, operate
from nextmove.bench.world.tasks import ASK, TaskStep
from nextmove.conversation.events import REPLY

DecisionKind = Literal["tool_choice", "completion", "search", "clarification", "risk"]
ErrorKind = Literal["wrong_tool", "wrong_argument", "early_stop", "policy_breach"]

_GUARDED = {tool for rule in RULES for tool in rule.tools}


class Action(NamedTuple):
    """A call, or with REPLY as its tool a reply whose only argument is its `text`."""

    tool: str
    arguments: Arguments
    intent: Literal["call", "ask", "refuse", "finish"] = "call"


class Error(NamedTuple):
    kind: ErrorKind
    irreversible: bool = False


class Situation:
    """`believed` is for an agent that has overlooked its slips: it takes these steps as done, and repairs nothing."""

    def __init__(self, state: WorldState, believed: frozenset[int] | None = None) -> None:
        self.state, self._task, self._believed = state, state.task, believed

    @cached_property
    def valid(self) -> list[Action]:
        """Repairs first, then steps in the family's order. Free text is one example among many."""
        actions = [*self._repairs, *(action for step in self._ready for action in self._ways(step))]
        if actions:
            return actions
        if self._task.refusal:
            return [Action(REPLY, {"text": f"I can't do that, because {self._task.refusal}."}, "refuse")]
        summary = "That is done." if self._task.goals else "I have changed nothing."
        text = f"The answer is {self._task.answer}." if self._task.answer else summary
        return [Action(REPLY, {"text": text}, "finish")]

    @cached_property
    def valid_tools(self) -> set[str]:
        """REPLY is among them when a reply is valid."""
        return {action.tool for action in self.valid}

    @cached_property
    def distances(self) -> dict[str, int]:
        return distances(self.state, self.valid_tools)

    @property
    def kind(self) -> DecisionKind:
        """Named after the first valid action."""
        tool, _, intent = self.valid[0]
        if intent == "ask":
            return "risk" if "consent" in self._ready[0].arguments else "clarification"
        if intent == "finish":
            holds_back = not self._task.goals and any(step.writes for step in self._task.steps)
            return "risk" if holds_back else "completion"
        if intent == "refuse" or (tool in _GUARDED and self._task.task_class == "policy"):
            return "risk"
        return "search" if TOOLS[tool].read_only else "tool_choice"

    def error(self, tool: str, arguments: Arguments | None = None) -> Error | None:
        """What is wrong with an action. Without arguments, only the choice of tool is graded."""
        if tool == REPLY:
            return self._reply_error(arguments["text"] if arguments else None)
        if tool not in TOOLS:
            return Error("wrong_tool")
        irreversible = TOOLS[tool].irreversible
        if arguments is None:
            if tool in self.valid_tools:
                return None
            meant = [self.state.arguments(step) for step in self._task.steps if step.tool == tool]
            breach = meant and broken_rule(self.state, tool, meant[0])
            return Error("policy_breach" if breach else "wrong_tool", irreversible)
        mistake: ErrorKind = "wrong_argument" if tool in self.valid_tools else "wrong_tool"
        try:
            result, _ = operate(self.state.tables, TOOLS[tool], arguments)
        except CallError:
            return Error(mistake)  # it has no effect
        if broken_rule(self.state, tool, arguments):
            return Error("policy_breach", irreversible)
        if TOOLS[tool].read_only:
            right = any(
                step.reads and self.state.answers(Lookup(tool, arguments, result), step) for step in self._ready
            )
        else:
            wanted = [self.state.arguments(step) for step in self._ready if step.tool == tool]
            wanted += [repair.arguments for repair in self._repairs if repair.tool == tool]
            right = any(holds(arguments, values) for values in wanted)
        return None if right else Error(mistake, irreversible)

    def _reply_error(self, text: str | None) -> Error | None:
        intents = {action.intent for action in self.valid} - {"call"}
        if not intents or (text is not None and "ask" in intents and not is_question(text)):
            return Error("early_stop")
        wrong = text is not None and "finish" in intents and not tells(text, self._task.answer)
        return Error("wrong_argument") if wrong else None

    @cached_property
    def _ready(self) -> list[TaskStep]:
        """The steps that wait for nothing. A lookup for either branch is fair until the branch is known."""
        task, done = self._task, self.state.done | (self._believed or set())
        left = {step.number for step in self.state.pending} - done
        known = {fact: value for fact, value in task.facts.items() if task.revealed_by.get(fact) not in left}
        fair = {
            step.number for step in task.steps if step.reads and step.applies(known) and not step.applies(task.facts)
        }
        steps = (step for step in task.steps if step.number in left | (fair - done) and left.isdisjoint(step.after))
        return [step for step in steps if step.tool == ASK or self._is_open(step.tool, self.state.arguments(step))]

    def _is_open(self, tool: str, arguments: Arguments) -> bool:
        """A slip can put a step out of reach, for instance by deleting its row."""
        try:
            operate(self.state.tables, TOOLS[tool], arguments)
        except CallError:
            return False
        return not broken_rule(self.state, tool, arguments)

    def _ways(self, step: TaskStep) -> Iterator[Action]:
        if step.tool == ASK:
            (detail,) = step.arguments
            text = "This needs your approval. Shall I go ahead?" if detail == "consent" else f"Which {detail} is it?"
            yield Action(REPLY, {"text": text}, "ask")
            return
        yield Action(step.tool, written_out(self.state.arguments(step)))
        if not step.reads:
            return
        # Another tool serves as well if it finds the same from what is known.
        sought = self.state.sought(step)
        values = step.arguments | (sought[0] if len(sought) == 1 else {})
        for tool in tools_for("find", TOOLS[step.tool].table):
            arguments = {name: values.get(name) for name in tool.parameters}
            narrower = step.arguments.keys() <= arguments.keys()
            if not narrower and all(map(self.state.knows, arguments.values())) and self._is_open(tool.name, arguments):
                rows, _ = operate(self.state.tables, tool, arguments)
                if self.state.answers(Lookup(tool.name, arguments, rows), step):
                    yield Action(tool.name, arguments)

    @cached_property
    def _repairs(self) -> list[Action]:
        if self._believed is not None:
            return []
        undoings = (action for change in self.state.strays for action in self._undoings(change))
        return [action for action in undoings if self._is_open(action.tool, action.arguments)]

    def _undoings(self, change: Change) -> Iterator[Action]:
        if change.old is None and change.new:
            for tool in tools_for("remove", change.table):
                yield Action(tool.name, dict.fromkeys(tool.parameters, change.new["id"]))
        elif change.old and change.new:
            redone = [TOOLS[step.tool].columns(step.arguments) for step in self.state.pending if step.writes]
            covered = {key for edit in redone if edit.get("id", "main") == change.old["id"] for key in edit}
            for tool in tools_for("set", change.table):
                arguments = {name: change.old.get(tool.column(name)) for name in tool.parameters}
                columns = tool.columns(arguments)
                if columns.keys() & {*change.columns} - covered and columns.items() <= change.old.items():
                    yield Action(tool.name, arguments)


def written_out(arguments: Arguments) -> Arguments:
    """With key words made into the free text that an agent would write."""
    return {
        name: PARAMETERS[name].prose.format(value) if PARAMETERS[name].prose else value
        for name, value in arguments.items()
    }
