"""Lessons to the learned questions of a model folder."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from nextmove.calibration.promise import NO_WISHES
from nextmove.data.reading import DEFAULTS
from nextmove.errors import NextmoveError
from nextmove.labelled.fit import fit_classifier
from nextmove.labelled.rows import Lesson
from nextmove.labelled.scoring import MIN_CALIBRATION_ROWS, calibrated
from nextmove.model.answerers.classifier import read_sample
from nextmove.model.answerers.learned import Learned, load_learned, save_learned
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, Encoder
from nextmove.model.encoder.pretrained import load_pretrained
from nextmove.model.encoder.runtimes import choose_device, open_runtime
from nextmove.model.folder import ENCODER, ENGLISH, LEARNED, Manifest, checksum, read_manifest, seal, staged
from nextmove.model.routing.language import English
from nextmove.model.routing.learned_questions import options_tell, replaces
from nextmove.model.shipped import default_folder

if TYPE_CHECKING:
    from nextmove.train import Settings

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


def train_on_rows(lessons: Sequence[Lesson], out: Path, settings: "Settings") -> Manifest:
    """With no logs. A model to go on from keeps all that it knows of the agent, its thresholds included."""
    if settings.tools or settings.options != DEFAULTS or settings.tune_encoder or settings.wishes != NO_WISHES:
        raise NextmoveError(
            "--tools, --format, --outcomes, --skip-bad, --tune-encoder and the gate's flags need agent logs. Add some, "
            "or leave them out."
        )
    if settings.start and settings.encoder:
        raise NextmoveError("--from keeps the model's encoder. Leave out one of --from and --encoder.")
    with staged(out) as folder:
        manifest = _copied(settings.start, folder) if settings.start else _new(settings, folder)
        encoder = Encoder(folder / ENCODER, open_runtime(folder / ENCODER, choose_device(settings.device)))
        learned = learn(lessons, encoder, folder, settings)
        return seal(folder, replace(manifest, created=date.today().isoformat(), learned=learned))


def learn(lessons: Sequence[Lesson], encoder: Encoder, folder: Path, settings: "Settings") -> list[dict[str, Any]]:
    """Write the learned questions into a new folder, and give their records for its manifest."""
    is_english = English(folder / ENGLISH) if (folder / ENGLISH).exists() else None
    questions = [_learn(lesson, encoder, is_english) for lesson in lessons]
    if settings.start and (records := read_manifest(settings.start).learned):
        for old, record in zip(load_learned(settings.start / LEARNED), records, strict=True):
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
    shown = tqdm(lesson.rows, f"Encoding {lesson.title[:30]}", unit="row", mininterval=1)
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


def _new(settings: "Settings", folder: Path) -> Manifest:
    if settings.base_encoder and not settings.scratch:  # so that it still answers the agent's questions
        return _copied(default_folder(settings.base_encoder), folder)
    name = settings.encoder or DEFAULT_ENCODER
    logger.info("Preparing the encoder %s.", name)
    load_pretrained(name).save(folder / ENCODER)
    return Manifest(Path(name).resolve().name if Path(name).is_dir() else name, seed=settings.seed)


def _copied(start: Path, folder: Path) -> Manifest:
    manifest = read_manifest(start)
    for name, expected in manifest.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(start / name, folder / name)
        if checksum(folder / name) != expected:
            raise NextmoveError(f"{start}: the model was replaced during training. Train again.")
    return manifest
