"""What the base model learns from. Each source takes the folder of public data, and always gives the same episodes."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from nextmove.base.sources import (
    api_bank,
    clinc,
    glaive,
    metatool,
    nestful,
    seal_tools,
    toolalpaca,
    tooltalk,
    trajectories,
)
from nextmove.base.written.functions import function_episodes
from nextmove.base.written.generate import written_episodes
from nextmove.data.episodes import Episode

_LOGS: tuple[str, ...] = (
    "airline",
    "telecom",
    "agentdojo",
    "star",
    "workbench",
    "sop-bank",
    "state-travel",
    "state-shopping_assistant",
)
_LOGS += ("livemcp", "traject")

SOURCES: dict[str, Callable[[Path], Iterator[Episode]]] = {
    "metatool": metatool.episodes,
    "seal-tools": seal_tools.episodes,
    "toolalpaca": toolalpaca.episodes,
    "nestful": nestful.episodes,
    "tooltalk": tooltalk.episodes,
    "api-bank": api_bank.episodes,
    "glaive": glaive.episodes,
    **{name: partial(trajectories.episodes, name) for name in _LOGS},
    "clinc": clinc.episodes,
    "written": lambda _: written_episodes(),
    "functions": lambda _: function_episodes(),
}
