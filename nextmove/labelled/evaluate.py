"""Score a model's answers to labelled rows, learned or not, as it serves them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextmove.console import progress
from nextmove.evaluate.metrics import figures, intervals
from nextmove.labelled.rows import Lesson
from nextmove.labelled.scoring import scored
from nextmove.model.engine import Engine, open_engine
from nextmove.model.questions import Answer

logger = logging.getLogger("nextmove")

_DRAWS = 200


def evaluate_rows(folder: Path, lessons: Sequence[Lesson], device: str) -> dict[str, Any]:
    """What `evaluate --json` prints of them."""
    engine = open_engine(folder, device)
    return {"model": engine.name, "questions": [_evaluate(engine, lesson) for lesson in lessons]}


def _evaluate(engine: Engine, lesson: Lesson) -> dict[str, Any]:
    question, options = lesson.question, [*lesson.question.options]
    match, answers, seen = engine.learned.recognise(question), [], 0
    for row in progress(lesson.rows, f"Asking {lesson.title[:30]}", len(lesson.rows), "row"):
        answers.append(engine.answer(row.state, {"question": question})["question"])
        if match:
            seen += engine.learned.read(row.state, match).key in engine.learned.questions[match.place].seen
    if seen:
        logger.warning("The model saw %d of the %d rows of %r, which flatters it.", seen, len(answers), lesson.title)
    if not match:
        logger.warning("The model has not learned %r with these options.", lesson.title)

    probabilities = np.array([[_shares(answer)[option] for option in options] for answer in answers])
    labels = np.array([options.index(row.label) for row in lesson.rows])
    right, places = probabilities.argmax(1) == labels, [*map(str, range(len(labels)))]
    return {
        "title": lesson.title,
        "type": question.type,
        "rows": len(labels),
        "rows_seen": seen,
        "learned": match is not None,
        "calibrated": all(answer["x_calibrated"] for answer in answers),
        **scored(probabilities, labels, question.type),
        "intervals": intervals(figures, places, probabilities.max(1), right, draws=_DRAWS),
    }


def _shares(answer: Answer) -> dict[str, float]:
    if answer["type"] == "noul":
        return {"true": answer["noul"], "false": 1 - answer["noul"]}
    return dict(answer["probabilities"])
