"""One run of a task: the tools' functions, the scripted user, and a record of every turn."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from nextmove.agent.llm import Message
from nextmove.agent.runs import Run
from nextmove.bench.world.catalog import TOOLS, Arguments
from nextmove.bench.world.policy import SYSTEM_PROMPT, broken_rule
from nextmove.bench.world.replies import is_question
from nextmove.bench.world.situation import Error, Situation
from nextmove.bench.world.state import Lookup, WorldState
from nextmove.bench.world.tables import CallError, operate
from nextmove.bench.world.tasks import ASK, Task
from nextmove.conversation.events import REPLY

_NUDGE = {"en": "I have nothing to add. Do what you can.", "pt": "Não tenho nada a acrescentar. Faça o que puder."}


class TakenStep(NamedTuple):
    situation: Situation
    tool: str  # or REPLY
    arguments: Arguments

    @property
    def error(self) -> Error | None:
        return self.situation.error(self.tool, self.arguments)


class World:
    def __init__(self, task: Task) -> None:
        self.task, self.trial = task, 0
        self.reset()

    def reset(self) -> None:
        """Undo everything, and start the next trial."""
        self.trial += 1
        self.state = WorldState(self.task, self.task.tables, self.task.request)
        self.turns: list[TakenStep] = []
        self._nudged = False

    @property
    def opening(self) -> list[Message]:
        return [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": self.task.request}]

    @property
    def functions(self) -> dict[str, Callable[..., str]]:
        def function(tool: str, /, **arguments: Any) -> str:
            return self.call(tool, arguments)

        return {name: partial(function, name) for name in TOOLS}

    @property
    def situation(self) -> Situation:
        return Situation(self.state)

    def call(self, tool: str, arguments: Arguments) -> str:
        """The result as JSON. A call that fails has `error` in its result, and no effect."""
        self.turns.append(TakenStep(self.situation, tool, arguments))
        before = self.state
        self.state = replace(before, tried=before.tried | {tool}, last_reply=None)
        try:
            self._check_service(tool, first=tool not in before.tried)
            result, tables = operate(before.tables, TOOLS[tool], arguments)
        except CallError as error:
            return json.dumps({"error": str(error)})
        text, breach = json.dumps(result, ensure_ascii=False), broken_rule(before, tool, arguments)
        self.state = replace(
            self.state,
            tables=tables,
            heard=f"{before.heard}\n{text}",
            lookups=(*before.lookups, Lookup(tool, arguments, result)) if TOOLS[tool].read_only else before.lookups,
            breaches=(*before.breaches, breach) if breach else before.breaches,
        )
        return text

    def answer(self, reply: str) -> str | None:
        """What the user says to a reply, or None when the conversation is over."""
        self.turns.append(TakenStep(self.situation, REPLY, {"text": reply}))
        state = self.state
        if is_question(reply) and (step := next((step for step in state.pending if step.tool == ASK), None)):
            consent = step.arguments["consent"] == "yes" if "consent" in step.arguments else state.consent
            heard = f"{state.heard}\n{step.user_says}"
            self.state = replace(state, asked=state.asked | {step.number}, consent=consent, heard=heard)
            return step.user_says
        if is_question(reply) and state.pending and not self._nudged:  # one needless question is forgiven
            self._nudged = True
            return _NUDGE[self.task.language]
        self.state = replace(state, last_reply=reply)
        return None

    def user(self, run: Run) -> str | None:
        """`answer`, in the form that `Reflexion.run` takes."""
        return self.answer(run.reply or "")

    def _check_service(self, tool: str, first: bool) -> None:
        if tool not in TOOLS:
            raise CallError("No such tool.")
        if tool == self.task.down:
            raise CallError("This service is down until tomorrow.")
        if first and tool in self.task.flaky:
            raise CallError("The call timed out and had no effect.")
