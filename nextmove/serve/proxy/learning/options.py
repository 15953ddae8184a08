"""How the proxy learns, audits and keeps its records."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nextmove.cost import Prices, listed_prices
from nextmove.data.tool_files import ToolFiles


@dataclass(frozen=True)
class Options:
    folder: Path | None = None  # without one nothing is trained, and the ledger is in memory
    model: Path | None = None  # answers from the start
    tools: ToolFiles = None
    mode: str = "on"
    allow_writes: bool = False
    tau: float | None = None  # in place of the thresholds of `model`
    audit_rate: float = 0.0
    holdout: float = 0.0
    min_tasks: int = 32
    keep_days: float = 30
    keep_mb: float = 1000
    redact: bool = False
    prices: Prices | None = None  # in place of each LLM's listed ones
    trainer: Sequence[str] = (sys.executable, "-m", "nextmove", "train", "--goal", "cost")

    @property
    def learns(self) -> bool:
        return self.folder is not None and self.mode != "off"

    @property
    def trial_tasks(self) -> int:
        """The fewest that a model is judged on. So many of `min_tasks` are kept from its training."""
        return self.min_tasks // 4

    def prices_of(self, llm: str) -> Prices | None:
        return self.prices or listed_prices(llm)
