"""Reflexion around the loop: judge a trial, have the strong LLM say why it failed, and try again with that in mind."""

import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nextmove.agent.calls import ToolCall, calls_of, text_of
from nextmove.agent.checking import check_plain, checked_count, checked_messages
from nextmove.agent.llm import Message, Tools
from nextmove.agent.loop import Agent, loop_of
from nextmove.agent.runs import Run, kept_on_error
from nextmove.conversation import openai_chat
from nextmove.conversation.events import Event
from nextmove.conversation.states import read_state
from nextmove.gate.policy import DONE_THRESHOLD

_REPEATS = 3  # the paper's
REFLECT = (
    "Below is your attempt at a task. It failed: {failure}. In a few sentences, say what went wrong and what you will "
    "do differently. The next attempt starts from the beginning, with every change undone.\n\n{transcript}"
)
_REMEMBER = "You have tried this task before and failed. Every change was undone. Your reflections, oldest first:"


@dataclass(frozen=True)
class Trial:
    run: Run  # its counts include the call that wrote the reflection
    failure: str | None = None
    reflection: str | None = None


class Reflexion:
    """`reset` must undo whatever a trial changed. `evaluator` returns True for a good run, else False or the reason."""

    def __init__(
        self,
        agent: Agent,
        reset: Callable[[], object],
        *,
        evaluator: Callable[[Run], bool | str] | None = None,
        max_trials: int = 3,
        memory: int = 3,
    ) -> None:
        self._loop, self._reset = loop_of(agent), reset
        self._evaluator = self._evaluate if evaluator is None else evaluator
        check_plain("`reset`", self._reset)
        check_plain("`evaluator`", self._evaluator)
        self._max_trials = checked_count("max_trials", max_trials)
        self._memory = checked_count("memory", memory, least=0)

    def run(self, messages: Sequence[Message], *, user: Callable[[Run], str | None] | None = None) -> list[Trial]:
        """Try until a trial succeeds or the limit is reached. The last trial's changes stand, even if it failed.

        After each reply, `user` gives the user's next message, or None to end the trial.
        """
        if user is not None:
            check_plain("`user`", user)
        trials: list[Trial] = []
        while True:
            run = Run(checked_messages(messages))
            reflections = [trial.reflection for trial in trials if trial.reflection][-self._memory :]
            advice = "\n- ".join([_REMEMBER, *reflections]) if reflections else ""
            with kept_on_error(run):
                self._converse(run, user, advice)
                failure = _failure(self._evaluator(run))
                if failure is None or len(trials) + 1 == self._max_trials:
                    return [*trials, Trial(run, failure)]
                trials.append(Trial(run, failure, self._reflect(run, failure, advice) if self._memory else None))
                self._reset()

    def _converse(self, run: Run, user: Callable[[Run], str | None] | None, advice: str) -> None:
        session = uuid.uuid4().hex
        self._loop.work(run, session, advice)
        while user and run.reply is not None and (said := user(run)) is not None:
            run.messages.append({"role": "user", "content": said})
            self._loop.work(run, session, advice)

    def _evaluate(self, run: Run) -> bool | str:
        made: Counter[ToolCall] = Counter()
        for step in run.steps:
            calls = calls_of(step.message)
            made = made + Counter(calls) if calls else Counter()  # after a reply, the user may ask for it again
            if repeated := next((call for call in calls if made[call] >= _REPEATS), None):
                return f"{repeated.tool} was called {_REPEATS} times with the same arguments"
        if run.reply is None:
            return "the step limit was reached"
        # `done` is learnt from the state before a reply. `decide` would log a decision that no step follows.
        done = self._loop.decider.decide(read_state({"messages": run.messages[:-1]})).done
        # A backend that fails is no reason to undo the work.
        return done is None or done >= DONE_THRESHOLD or "the task does not look done"

    def _reflect(self, run: Run, failure: str, advice: str) -> str:
        transcript = "\n".join(map(_line, openai_chat.events(run.messages)))
        request = {"role": "user", "content": REFLECT.format(failure=failure, transcript=transcript)}
        return text_of(self._loop.complete(run, "strong", [request], Tools(), advice).message).strip()


def _failure(verdict: bool | str) -> str | None:
    if verdict and not isinstance(verdict, str):
        return None
    return verdict or "the evaluator rejected it"


def _line(event: Event) -> str:
    if event.kind == "call":
        return f"call: {event.tool}({event.arguments}) -> {event.text}"
    return f"{event.kind if event.kind in ('system', 'user') else 'assistant'}: {event.text}"
