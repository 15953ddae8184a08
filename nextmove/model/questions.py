"""Jev's three kinds of question, checked, and the shape of their answers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nextmove.errors import QuestionError

MAX_OPTIONS, MAX_LEVELS = 255, 10
DECIMALS = 4  # Jev's two would flatten the runner-up, which the done gate needs, to zero

LONG_CONTEXT_HEADER = "TypeSafe-Danger-Zone-Long-Context"
FILL_HEADER = "X-Nextmove-Fill"

NEXT_ACTION = "Which action should the agent take next?"
DONE = "The user's task is complete."

Answer = dict[str, Any]
Location = tuple[str | int, ...]


class Question(NamedTuple):
    type: str
    instructions: str
    options: dict[str, str]  # descriptions by option name, by level number, or by "true" and "false"
    levels: Sequence[Any] = ()  # a score's levels as they were sent


def agent_questions(options: dict[str, str]) -> dict[str, Any]:
    """The two questions that an agent asks at each step."""
    return {
        "next": {"type": "choice", "instructions": NEXT_ACTION, "criteria": options},
        "done": {"type": "noul", "instructions": DONE},
    }


def check_state(state: Any) -> None:
    if not isinstance(state, str | dict | list):
        raise QuestionError(("state",), "should be a string, an object or an array")


def parse_questions(questions: Any) -> dict[str, Question]:
    if not isinstance(questions, Mapping) or not questions:
        raise QuestionError(("questions",), "should be an object with at least one question")
    if "" in questions:
        raise QuestionError(("questions",), "a question id should not be empty")
    return {name: _question(question, ("questions", name)) for name, question in questions.items()}


def answer_to(question: Question, shares: Sequence[float]) -> Answer:
    """From a probability for each of its options, in their order."""
    probabilities = dict(zip(question.options, shares, strict=True))
    if question.type == "noul":
        return noul_answer(probabilities["true"])
    return choice_answer(probabilities) if question.type == "choice" else score_answer(probabilities, question.levels)


def noul_answer(yes: float) -> Answer:
    return {"type": "noul", "noul": round(yes, DECIMALS)}


def choice_answer(probabilities: dict[str, float]) -> Answer:
    # Ties go by name, so that the order of the options cannot decide.
    choice = min(probabilities, key=lambda name: (-round(probabilities[name], 6), name))
    count = len(probabilities)
    confidence = (count * probabilities[choice] - 1) / (count - 1) if count > 1 else 1.0
    return {"type": "choice", "choice": choice} | _spread(confidence, probabilities)


def score_answer(probabilities: dict[str, float], levels: Sequence[Any]) -> Answer:
    shares = list(probabilities.values())
    count, mode = len(shares), shares.index(max(shares))
    distance = sum(share * abs(level - mode) for level, share in enumerate(shares))
    confidence = 1 - count * distance / (count**2 // 4) if count > 1 else 1.0
    score = round(sum(level * share for level, share in enumerate(shares)), DECIMALS)
    legend = dict(zip(probabilities, levels, strict=True))
    return {"type": "score", "score": score, "legend": legend} | _spread(confidence, probabilities)


def _spread(confidence: float, probabilities: dict[str, float]) -> Answer:
    rounded = {name: round(share, DECIMALS) for name, share in probabilities.items()}
    return {"confidence": round(max(0.0, confidence), DECIMALS), "probabilities": rounded}


def _question(question: Any, where: Location) -> Question:
    if not isinstance(question, Mapping):
        raise QuestionError(where, "should be an object")
    kind, criteria = question.get("type"), question.get("criteria")
    if kind not in ("noul", "choice", "score"):
        raise QuestionError((*where, "type"), "should be 'noul', 'choice' or 'score'")
    instructions = _text(question.get("instructions"), (*where, kind, "instructions"))
    where = (*where, kind, "criteria")

    if kind == "score":
        if not isinstance(criteria, list) or not 1 <= len(criteria) <= MAX_LEVELS or None in criteria:
            raise QuestionError(where, f"should be an array of 1 to {MAX_LEVELS} levels, none of them null")
        levels = {str(number): _text(level, (*where, number)) for number, level in enumerate(criteria)}
        return Question(kind, instructions, levels, criteria)
    if kind == "choice":
        if not isinstance(criteria, Mapping) or not 1 <= len(criteria) <= MAX_OPTIONS:
            raise QuestionError(where, f"should be an object with 1 to {MAX_OPTIONS} options")
        if not all(isinstance(name, str) for name in criteria):
            raise QuestionError(where, "option names should be strings")
        return Question(kind, instructions, {name: _text(text, (*where, name)) for name, text in criteria.items()})

    if not isinstance(criteria, Mapping | None):
        raise QuestionError(where, "should be null, or an object with `true` and `false`")
    sides = {side: _text((criteria or {}).get(side), (*where, side)) for side in ("true", "false")}
    if not (instructions or any(sides.values())):
        raise QuestionError(where, "a noul needs instructions or a described side")
    return Question(kind, instructions, sides)


def _text(content: Any, where: Location) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, dict | list | None):
        raise QuestionError(where, "should be a string, an object, an array or null")
    return "" if content is None else _flat(content)


def _flat(value: Any) -> str:
    """Structured content as lines, which an encoder reads better than JSON."""
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_flat(item)}" for key, item in value.items())
    return "\n".join(map(_flat, value)) if isinstance(value, list) else str(value)
