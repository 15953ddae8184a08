"""How much the base model takes of each source, and which member of the ensemble never sees it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from nextmove.base.examples import examples_of
from nextmove.base.written.domains import domains
from nextmove.console import progress
from nextmove.data.episodes import Episode
from nextmove.training.distractors import strangers
from nextmove.training.examples import FOLDS, Example

WRITTEN = "written"

Sources = Mapping[str, Sequence[Episode]]


class Portion(NamedTuple):
    fold: int
    episodes: int  # drawn at random; a small source is gone through more than once, in other disguises
    later: float = 1.0  # the share of an episode's decisions that is taken, after the first


PORTIONS = {
    "airline": Portion(0, 247),
    "nestful": Portion(0, 334, 0.6),
    "glaive": Portion(0, 300, 0.7),
    "traject": Portion(0, 240, 0.6),
    "agentdojo": Portion(1, 600),
    "api-bank": Portion(1, 263),
    "clinc": Portion(1, 500, 0),
    "metatool": Portion(2, 1400, 0.15),
    "tooltalk": Portion(2, 156),
    "state-travel": Portion(2, 76),
    "livemcp": Portion(2, 106),
    "seal-tools": Portion(3, 1200, 0.25),
    "telecom": Portion(3, 79, 0.8),
    "workbench": Portion(3, 400),
    "toolalpaca": Portion(4, 428, 0.4),
    "functions": Portion(4, 1700, 0),
    "star": Portion(4, 220, 0.6),
    "sop-bank": Portion(4, 313),
    WRITTEN: Portion(-1, 1500, 0.7),  # its domains are dealt out to all folds
}


def folds(sources: Collection[str]) -> dict[str, int]:
    """By group: a source, or a written domain."""
    public = {name: PORTIONS[name].fold for name in sources if name != WRITTEN}
    written = {f"{WRITTEN}/{domain.name}": place % FOLDS for place, domain in enumerate(domains())}
    return public | written if WRITTEN in sources else public


def drawn(sources: Sources) -> Sources:
    """Each source's portion."""

    def portion(name: str, episodes: Sequence[Episode]) -> list[Episode]:
        count = PORTIONS[name].episodes
        sample = Random(name).sample(episodes, count, counts=[-(-count // len(episodes))] * len(episodes))
        return sorted(sample, key=lambda each: each.task)

    return {name: portion(name, sources[name]) for name in PORTIONS if name in sources}


def group_of(source: str, episode: Episode) -> str:
    return episode.task.rpartition("/")[0] if source == WRITTEN else source


def examples(portions: Sources) -> Iterator[Example]:
    others = [stranger.tool for stranger in strangers()]
    for name, episodes in portions.items():
        rng, later, is_whole = Random(name), PORTIONS[name].later, name == WRITTEN
        for episode in progress(episodes, name, len(episodes), "episode"):
            yield from examples_of(episode, group_of(name, episode), later, others, rng, whole_catalog=is_whole)
