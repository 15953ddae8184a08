"""Refit the temperatures of learned questions on new rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nextmove.errors import NextmoveError
from nextmove.labelled.rows import Lesson
from nextmove.labelled.scoring import MIN_CALIBRATION_ROWS, calibrated, scored
from nextmove.model.arrays import Floats, softmax
from nextmove.model.engine import open_engine
from nextmove.model.folder import Manifest, read_manifest, write_manifest


@dataclass(frozen=True)
class Refit:
    """New temperatures that are not saved yet."""

    folder: Path
    old: Manifest
    records: dict[int, dict[str, Any]]  # by the question's place in the model
    before: dict[int, dict[str, float]]
    left_out: int  # rows that training saw, and repeats

    def misses(self, limits: dict[str, float]) -> list[str]:
        return [
            f"{record['title']}: {name} {record['held_out'][name]:.3f} MISSES the limit of {limit:g}."
            for record in self.records.values()
            for name, limit in limits.items()
            if record["held_out"][name] > limit
        ]

    def save(self) -> None:
        manifest = read_manifest(self.folder)
        if manifest.files != self.old.files:
            raise NextmoveError(f"{self.folder}: the model was replaced during calibration. Run calibrate again.")
        learned = [self.records.get(place, record) for place, record in enumerate(manifest.learned)]
        write_manifest(self.folder, replace(manifest, learned=learned))


def refit(folder: Path, lessons: Sequence[Lesson], device: str) -> Refit:
    engine = open_engine(folder, device)
    rows: dict[int, dict[tuple[int, int], Floats]] = defaultdict(dict)
    for lesson in lessons:
        if (match := engine.learned.recognise(lesson.question)) is None:
            raise NextmoveError(
                f"{lesson.files[0]}: the model has not learned the question {lesson.title!r} with these options. "
                f"Teach it with `nextmove train ROWS --from {folder} --out MODEL`, or leave its rows out."
            )
        learned, new = engine.learned.questions[match.place], rows[match.place]
        for row in lesson.rows:
            sample = engine.learned.read(row.state, match)
            if sample.key not in learned.seen:
                new[sample.key, match.columns[row.label]] = learned.classifier.logits([sample])[0]

    records, before = {}, {}
    for place, new in rows.items():
        record = engine.manifest.learned[place]
        if len(new) < MIN_CALIBRATION_ROWS:
            raise NextmoveError(
                f"Too few rows to calibrate {record['title']!r} on: {len(new)}, without repeats and those that "
                f"training saw. Give at least {MIN_CALIBRATION_ROWS}."
            )
        logits, labels = np.stack([*new.values()]), np.array([label for _, label in new])
        before[place] = scored(softmax(logits / record["temperature"]), labels, record["type"])
        records[place] = record | calibrated(logits, labels, record["type"])
    left_out = sum(len(lesson.rows) for lesson in lessons) - sum(map(len, rows.values()))
    return Refit(folder, engine.manifest, records, before, left_out)
