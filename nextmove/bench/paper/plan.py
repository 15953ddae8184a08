"""What one run of the benchmark is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nextmove.bench.world import TRAINING_TASKS
from nextmove.model.encoder.encoder import DEFAULT_ENCODER

TAUS = (0.5, 0.7, 0.8, 0.9, 0.95)
TAU = TAUS[0]  # of the headline


class Sizes(NamedTuple):
    training_tasks: int = TRAINING_TASKS
    development_tasks: int = 100
    probes: int | None = None  # None is all of them
    bfcl_cases: int = 300
    tau2_tasks: int | None = None
    trials: int = 12


FULL = Sizes()
QUICK = Sizes(training_tasks=60, development_tasks=20, probes=8, bfcl_cases=10, tau2_tasks=20, trials=3)


@dataclass(frozen=True)
class Plan:
    """`strong`, `cheap` and `backend` are endpoints as the command line takes them."""

    out: Path
    model: Path | None = None
    backend: str | None = None
    strong: Sequence[str] = ()
    cheap: str | None = None
    data: Path | None = None
    only: Sequence[int] = ()
    development: bool = False
    sizes: Sizes = FULL
    seed: int = 0
    encoder: str = DEFAULT_ENCODER
    device: str = "auto"
