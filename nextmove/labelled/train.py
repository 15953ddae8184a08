"""Lessons to the learned questions of a model folder."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextmove.console import progress
from nextmove.errors import NextmoveError
from nextmove.labelled.fit import fit_classifier
from nextmove.labelled.rows import Lesson
from nextmove.labelled.scoring import MIN_CALIBRATION_ROWS, calibrated
from nextmove.model.answerers.classifier import read_sample
from nextmove.model.answerers.learned import Learned, load_learned, save_learned
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.folder import ENGLISH, LEARNED, checksum, read_manifest
from nextmove.model.routing.language import English
from nextmove.model.routing.learned_questions import options_tell, replaces

logger = logging.getLogger("nextmove")

MIN_ROWS = 10
_ENGLISH_ROWS = 0.95  # the share from which the rows teach nothing of another language


def learnable(lessons: Sequence[Lesson]) -> list[Lesson]:
    """Those with enough rows and more than one answer. Rows that teach nothing at all are an error."""
    kept, dropped = list[Lesson](), list[Lesson]()
    for lesson in lessons:
        enough = _states(lesson) >= MIN_ROWS and len({row.label for row in lesson.rows}) > 1
        (kept if enough else dropped).append(lesson)
    if dropped:
        first = max(dropped, key=lambda lesson: len(lesson.rows))
        problem = (
            f"{first.files[0]}: a question needs at least {MIN_ROWS} different states and two answers, and "
            f"{first.title!r} has {_states(first)} and {len({row.label for row in first.rows})}. Add rows, with the "
            "same instructions and options in each."
        )
        if not kept:
            raise NextmoveError(problem)
        logger.warning("%s Questions left out: %d.", problem, len(dropped))
    return kept


def learn(lessons: Sequence[Lesson], encoder: Encoder, folder: Path, start: Path | None) -> list[dict[str, Any]]:
    """Write the learned questions, with those of a `start`, into a new folder. Gives their records for its manifest."""
    is_english = English(folder / ENGLISH) if (folder / ENGLISH).exists() else None
    questions = [_learn(lesson, encoder, is_english) for lesson in lessons]
    if start and (records := read_manifest(start).learned):
        for old, record in zip(load_learned(start / LEARNED), records, strict=True):
            if not any(replaces(lesson.question, old.question) for lesson in lessons):
                questions.append((old, record))
    if questions:
        save_learned([learned for learned, _ in questions], folder / LEARNED)
    return [record for _, record in questions]


def _learn(lesson: Lesson, encoder: Encoder, is_english: English | None) -> tuple[Learned, dict[str, Any]]:
    question, options = lesson.question, [*lesson.question.options]
    if question.type == "choice" and not question.instructions and not options_tell(question):
        logger.warning(
            "%s: the labels do not say what is asked, so every choice among them will get this answer. Give the "
            "question, as the label column's heading or as `instructions`.",
            lesson.files[0],
        )
    shown = progress(lesson.rows, f"Encoding {lesson.title[:30]}", len(lesson.rows), "row")
    samples = [read_sample(row.state, question, encoder) for row in shown]
    labels = np.array([options.index(row.label) for row in lesson.rows])
    classifier, logits, answers = fit_classifier(samples, labels, len(options))
    record: dict[str, Any] = {
        "title": lesson.title,
        "type": question.type,
        "rows": len(samples),
        "files": [{"name": file.name, "sha256": checksum(file)} for file in lesson.files],
    } | calibrated(logits, answers, question.type)
    if is_english:
        record["english"] = sum(is_english(row.state) for row in lesson.rows) >= _ENGLISH_ROWS * len(lesson.rows)
    if not record["calibrated"]:
        logger.warning("%r is not calibrated: that takes %d different rows.", lesson.title, MIN_CALIBRATION_ROWS)
    elif record["held_out"]["accuracy"] <= record["held_out"]["most_frequent"]:
        logger.warning("%r does not beat its most frequent answer on held-out rows. Check the labels.", lesson.title)
    return Learned(question, classifier, np.unique([sample.key for sample in samples])), record


def _states(lesson: Lesson) -> int:
    return len({row.state.events for row in lesson.rows})
