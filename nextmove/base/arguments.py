"""The base model's scorer of argument values. It knows no tool, and reads no encoder, so both base models share it."""

from dataclasses import replace

from nextmove.base.recipe import Sources
from nextmove.calibration.sampling import spread_over_tasks
from nextmove.model.arguments.filler import FillerWeights
from nextmove.model.arguments.parameters import Habits
from nextmove.training.arguments import fit_weights
from nextmove.training.examples import FOLDS

# Those whose calls have real arguments.
SOURCES = ("agentdojo", "airline", "api-bank", "glaive", "nestful", "seal-tools", "telecom", "toolalpaca", "tooltalk")
_DECISIONS_A_SOURCE = 600
_PENALTY = 0.05


def fit_base_arguments(sources: Sources) -> FillerWeights:
    """A source counts as one task, so that a feature is kept only if several sources have it."""
    names = [name for name in SOURCES if name in sources]
    episodes = (
        replace(episode, task=name)
        for name in names
        for episode in spread_over_tasks(sources[name], _DECISIONS_A_SOURCE)
    )
    folds = {name: place % FOLDS for place, name in enumerate(names)}
    fitted = fit_weights(episodes, Habits({}, {}, {}), folds, seed=0, penalty=_PENALTY)
    return fitted._replace(weights=fitted.weights.mean(1, keepdims=True))
