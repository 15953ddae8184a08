"""The routing table. A question goes to the first row that takes it."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from nextmove.conversation.events import REPLY
from nextmove.conversation.states import State
from nextmove.model.questions import DONE, NEXT_ACTION, Question
from nextmove.model.routing.intent import Repetition
from nextmove.model.routing.learned_questions import Recogniser, Recognition
from nextmove.model.routing.step_questions import Purpose, Purposes

# What answers a question: a classifier, the scorer, a count of repeats, the entailment model, or plain similarity.
Route = Recognition | Purpose | Repetition | Literal["entailment", "similarity"]


class _Asked(NamedTuple):
    question: Question
    state: State
    can_entail: Callable[[Question], bool] = lambda _: False


_Row = Callable[[_Asked], Route | None]


class Router:
    """`purposes` is None for a model with no scorer."""

    def __init__(self, learned: Recogniser, purposes: Purposes | None) -> None:
        # What was taught in these very words outranks the scorer, but no rewording can take the agent's questions.
        self._quick: tuple[_Row, ...] = (
            lambda asked: learned.by_wording(asked.question),
            lambda asked: purposes.of(asked.question, asked.state.tools) if purposes else None,
            lambda asked: "similarity" if _is_a_step(asked.question) else None,
        )
        # These may load and run the entailment model. Similarity takes what they leave.
        self._slow: tuple[_Row, ...] = (
            lambda asked: learned.by_meaning(asked.question),
            lambda asked: purposes.repetition(asked.question) if purposes else None,
            lambda asked: "entailment" if asked.can_entail(asked.question) else None,
        )

    def route(
        self, state: State, questions: Mapping[str, Question], can_entail: Callable[[Question], bool]
    ) -> dict[str, Route]:
        rows = self._quick + self._slow
        return {name: _first(rows, _Asked(each, state, can_entail)) or "similarity" for name, each in questions.items()}

    def needs_entailment(self, state: State, questions: Mapping[str, Question]) -> bool:
        return not all(_first(self._quick, _Asked(question, state)) for question in questions.values())


def _first(rows: tuple[_Row, ...], asked: _Asked) -> Route | None:
    return next(filter(None, (row(asked) for row in rows)), None)


def _is_a_step(question: Question) -> bool:
    """Without a scorer to recognise them, the agent's two questions are known only in their usual form."""
    if question.type == "noul":
        return question.instructions == DONE and not any(question.options.values())
    return question.type == "choice" and (question.instructions == NEXT_ACTION or REPLY in question.options)
