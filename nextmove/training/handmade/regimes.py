"""How the head is trained, by what it starts from."""

from typing import NamedTuple


class Regime(NamedTuple):
    rate: float
    decay: float
    epochs: int = 8
    dropout: float | None = None  # None goes by the number of tasks
    pair_hidden: int = 32  # a start has its own


FRESH = Regime(rate=3e-3, decay=0.05)
RESUMED = Regime(rate=1e-3, decay=10.0)
FROM_BASE = Regime(rate=3e-3, decay=1.0)
# Many catalogs leave little to memorise, and rules that hold across them need a wider head.
BASE = Regime(rate=1e-2, decay=0.2, epochs=6, dropout=0.1, pair_hidden=64)
