"""The record of a run of the loop: what was said, who took each step, and what it cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from nextmove.agent.llm import Message
from nextmove.cost import Prices, Usage
from nextmove.errors import NextmoveError, first_line
from nextmove.gate.results import Result

Author = Literal["gate", "cheap", "strong"]


@dataclass(frozen=True)
class Taken:
    """One step, and who took it."""

    result: Result
    by: Author
    message: Message
    overruled: str | None = None  # why the strong LLM took the whole step though the gate did not escalate


@dataclass
class Run:
    """`messages` is the whole conversation. The other fields cover only what this run added."""

    messages: list[Message] = field(repr=False)
    steps: list[Taken] = field(default_factory=list, repr=False)
    reply: str | None = None  # None if the run stopped before the agent replied
    strong_calls: int = 0
    cheap_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    cached_tokens: int = 0  # of `input_tokens`, those that were read from a provider's cache

    @property
    def gmr(self) -> float:
        """The share of strong calls saved, against an agent that takes the same steps with a strong call for each."""
        return 1 - self.strong_calls / len(self.steps) if self.steps else 0.0


def charge(run: Run, by: Author, usage: Usage, prices: Prices) -> None:
    run.strong_calls += by == "strong"
    run.cheap_calls += by == "cheap"
    run.input_tokens += int(usage.prompt)
    run.cached_tokens += int(usage.read)
    run.output_tokens += int(usage.output)
    run.cost += prices.for_prompt(usage.prompt).cost(usage)


class RunError(NextmoveError):
    """A run stopped half-way. Its tools may have changed things, so go on from `run.messages`, not from the start."""

    def __init__(self, problem: str, run: Run) -> None:
        super().__init__(problem, run)  # both, so that the error can pass between processes
        self.run = run

    def __str__(self) -> str:
        return f"The run stopped: {self.args[0]}. The messages so far are in this error's `run`."


@contextmanager
def kept_on_error(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise RunError(first_line(error), run) from error
