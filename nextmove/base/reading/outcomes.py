"""Fit the reader's judgment of outcomes. It is linear: attention learned these few wordings by heart."""

from random import Random

import numpy as np
from sklearn.linear_model import LogisticRegression

from nextmove.base.scenes.material import Material
from nextmove.base.scenes.plots import outcome
from nextmove.base.scenes.stage import Stage
from nextmove.model.arrays import Floats
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.reader.inputs import outcome_facts

_EACH = 1000
_FREEDOM = 1.0


def outcomes(material: Material, count: int = _EACH) -> dict[str, bool]:
    """Texts, and whether each tells of a failure."""
    rng = Random(0)
    told = {outcome(Stage(material, rng), failed): failed for failed in (True, False) * count}
    return told | {Stage(material, rng).line(kind): False for kind in ("answer", "filler") * (count // 10)}


def fit_outcomes(material: Material, encoder: Encoder) -> Floats:
    failed = outcomes(material)
    fitted = LogisticRegression(C=_FREEDOM, fit_intercept=False).fit(
        outcome_facts([*failed], encoder), [*failed.values()]
    )
    return np.asarray(fitted.coef_[0], np.float32)
