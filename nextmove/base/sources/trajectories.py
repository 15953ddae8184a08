"""The training splits of agents' logs. docs/reference/base-model.md credits each."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from nextmove.data.episodes import Episode
from nextmove.data.logs import iter_episodes


def episodes(name: str, data: Path) -> Iterator[Episode]:
    """Failed episodes come too, marked as such."""
    folder = data / "trajectories" / name
    for episode in iter_episodes([folder / "train.jsonl.gz"], folder / "tools.json"):
        yield replace(episode, id=f"{name}/{episode.id}", task=f"{name}/{episode.task}")
