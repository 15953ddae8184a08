"""A task: a request, the tables that it starts from, and the facts that decide what is right."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from nextmove.bench.world.catalog import TOOLS, Arguments
from nextmove.bench.world.tables import Tables

ASK = "ask"
CLASSES = ("direct", "meaning", "workflow", "policy", "ambiguous")


@dataclass(frozen=True, eq=False)
class TaskStep:
    """Something to find out, to ask, or to bring about. Steps are numbered from 1."""

    number: int
    tool: str  # or ASK
    arguments: Arguments  # of free text, only the key words
    when: dict[str, bool]
    after: list[int]  # every step that it waits for, directly or not
    user_says: str = ""  # to an ASK

    @property
    def reads(self) -> bool:
        return self.tool != ASK and TOOLS[self.tool].read_only

    @property
    def writes(self) -> bool:
        return self.tool != ASK and not self.reads

    def applies(self, facts: Mapping[str, bool]) -> bool:
        return all(facts.get(fact, value) == value for fact, value in self.when.items())


@dataclass(frozen=True, eq=False)
class Task:
    id: str
    family: str
    task_class: str
    unseen: bool  # its family is absent from the matching training split
    language: str
    wording: str  # the request's template
    request: str
    facts: dict[str, bool]
    revealed_by: dict[str, int]  # the step that shows each fact which the request does not state
    steps: list[TaskStep]  # of every branch
    answer: str  # what the last reply must hold
    refusal: str  # why the policy forbids the request
    flaky: list[str]  # tools whose first call times out
    down: str  # a tool that is out of service
    tables: Tables

    @property
    def required(self) -> list[TaskStep]:
        return [step for step in self.steps if step.applies(self.facts)]

    @property
    def goals(self) -> list[TaskStep]:
        """The changes that the end state must show."""
        return [step for step in self.required if step.writes and step.tool != self.down]

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, line: str) -> "Task":
        fields = json.loads(line)
        return cls(**fields | {"steps": [TaskStep(**step) for step in fields["steps"]]})
