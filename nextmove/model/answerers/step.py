"""Answers from the scorer, for the two questions that it was trained for: the next action, and whether it is done."""

from typing import NamedTuple

import numpy as np

from nextmove.conversation.events import REPLY
from nextmove.conversation.states import State
from nextmove.model.arrays import sigmoid, softmax
from nextmove.model.folder import Manifest
from nextmove.model.questions import MAX_OPTIONS, Answer, Question, choice_answer, noul_answer
from nextmove.model.routing.language import flattened
from nextmove.model.routing.roles import ANY_TOOL, TOOL
from nextmove.model.routing.step_questions import Purpose
from nextmove.model.scorer import REPLIES, Logits, Scoring, options_of


class NextStep(NamedTuple):
    """The answer to the first question that asks for the next action, unrounded, as the gate needs it."""

    question: str
    probabilities: dict[str, float]  # with replying under its usual name
    done: float
    calibrated: bool

    def humbled(self) -> "NextStep":
        probabilities = dict(zip(self.probabilities, flattened([*self.probabilities.values()]), strict=True))
        return NextStep(self.question, probabilities, flattened([self.done, 1 - self.done])[0], calibrated=False)


class StepAnswers:
    def __init__(self, scoring: Scoring, manifest: Manifest) -> None:
        self._scoring, self._temperatures, self._is_base = scoring, manifest.temperatures, manifest.is_base
        self._known = {tool.name for tool in manifest.tools}

    def answer(
        self, state: State, questions: dict[str, Question], asked: dict[str, Purpose]
    ) -> tuple[dict[str, Answer], NextStep | None]:
        # An option's score depends on its company, so each list is scored alone. `done` comes free with any of them.
        offers = dict.fromkeys((each.options, each.replies) for each in asked.values() if each.options)
        scored = {offer: self._scoring(state, *offer) for offer in offers}
        logits = next(iter(scored.values()), None) or self._scoring(state, options_of([]))

        unreadable = state.malformed or (state.opaque and self._is_base)

        answers, forecast = {}, None
        for name, purpose in asked.items():
            if purpose.options:
                shares, actions = _shares(purpose, scored[purpose.options, purpose.replies], self._temperatures.choice)
                answer = choice_answer(dict(zip(questions[name].options, shares, strict=True)))
                if forecast is None and not purpose.pooled:
                    done = sigmoid(logits.done / self._temperatures.done)
                    forecast = NextStep(name, actions, done, purpose.calibrated and not unreadable)
            else:
                answer = noul_answer(sigmoid(purpose.sign * logits.done / self._temperatures.done))
            calibrated = not unreadable and (purpose.calibrated if purpose.options else not self._is_foreign(state))
            unlisted = purpose.pooled and len(state.tools) > MAX_OPTIONS
            answers[name] = answer | {"x_calibrated": calibrated, "x_truncated": logits.truncated or unlisted}
        return answers, forecast

    def _is_foreign(self, state: State) -> bool:
        """Whether it is another agent's run, whose end only the base model can judge."""
        if not self._known or any(event.tool in self._known for event in state.events):
            return False
        return any(event.kind == "call" for event in state.events)


def _shares(purpose: Purpose, logits: Logits, temperature: float) -> tuple[list[float], dict[str, float]]:
    """The probability of each option of the question, and of each action that those stand for."""
    offered = np.array([role in purpose.roles for role in REPLIES])
    names, choice = [name for name, _ in purpose.options], logits.choice
    if not purpose.replies:  # replying was scored only as company
        names, choice = names[1:], choice[1:]
    elif purpose.pooled and ANY_TOOL not in purpose.roles:  # and here the tools were
        names, choice = names[:1], choice[:1]
    actions = dict(zip(names, softmax(choice / temperature).tolist(), strict=True))
    if not purpose.roles:
        return [*actions.values()], actions
    tools = [share for name, share in actions.items() if name != REPLY]
    named = purpose.roles.count(TOOL)
    by_role = {ANY_TOOL: sum(tools[named:])}
    if offered.any() and logits.reply is not None:
        kinds = softmax(logits.reply)
        if offered[0]:  # a plain reply is also every kind that has no option of its own
            kinds[0] += kinds[~offered].sum()
        by_role |= zip(REPLIES, (actions[REPLY] * kinds / kinds[offered].sum()).tolist(), strict=True)
    own = iter(tools)
    return [next(own) if role == TOOL else by_role[role] for role in purpose.roles], actions
