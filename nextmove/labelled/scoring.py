"""A learned question's temperature, and the figures of its answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from nextmove.calibration.temperatures import fit_temperature
from nextmove.evaluate.metrics import figures
from nextmove.model.arrays import Floats, Ints, softmax

MIN_CALIBRATION_ROWS = 30
_PARTS = 5


def scored(probabilities: NDArray[np.float64], labels: Ints, kind: str) -> dict[str, float]:
    chosen = probabilities.argmax(1)
    result = figures(probabilities.max(1), chosen == labels)
    result["macro_f1"] = float(f1_score(labels, chosen, labels=np.unique(labels), average="macro"))
    result["most_frequent"] = float(np.bincount(labels).max() / len(labels))
    if kind == "score":
        result["level_error"] = float(np.abs(probabilities @ np.arange(probabilities.shape[1]) - labels).mean())
    return result


def calibrated(logits: Floats, labels: Ints, kind: str) -> dict[str, Any]:
    """From the logits of rows that were not learned. Each row is scored under a temperature fitted on other rows."""

    def fitted(rows: Sequence[int] | Ints) -> float:
        return fit_temperature([*logits[rows]], labels[rows].tolist()) if len(rows) else 1.0

    parts, temperatures = np.arange(len(labels)) % _PARTS, np.ones(len(labels))
    for part in np.unique(parts):
        temperatures[parts == part] = fitted(np.flatnonzero(parts != part))
    return {
        "temperature": fitted(range(len(labels))),
        "calibrated": len(labels) >= MIN_CALIBRATION_ROWS,
        "held_out": {"rows": len(labels)} | scored(softmax(logits / temperatures[:, None]), labels, kind),
    }
