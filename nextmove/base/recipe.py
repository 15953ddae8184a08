"""How much the base model takes of each source, and which member of the ensemble never sees it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from tqdm import tqdm

from nextmove.base.examples import examples_of
from nextmove.base.written.domains import domains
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
    "agentdojo": Portion(1, 600),
    "api-bank": Portion(1, 263),
    "metatool": Portion(2, 1600, 0.15),
    "tooltalk": Portion(2, 156),
    "seal-tools": Portion(3, 1500, 0.25),
    "telecom": Portion(3, 79, 0.8),
    "toolalpaca": Portion(4, 428, 0.4),
    "functions": Portion(4, 1700, 0),
    WRITTEN: Portion(-1, 1900, 0.7),  # its domains are dealt out to all folds
}


def folds(sources: Collection[str]) -> dict[str, int]:
    """By group: a source, or a written domain."""
    public = {name: PORTIONS[name].fold for name in sources if name != WRITTEN}
    written = {f"{WRITTEN}/{domain.name}": place % FOLDS for place, domain in enumerate(domains())}
    return public | written if WRITTEN in sources else public


def examples(sources: Sources) -> Iterator[Example]:
    others = [stranger.tool for stranger in strangers()]
    for name, episodes in sources.items():
        rng, portion = Random(name), PORTIONS[name]
        drawn = rng.sample(episodes, portion.episodes, counts=[-(-portion.episodes // len(episodes))] * len(episodes))
        for episode in tqdm(sorted(drawn, key=lambda each: each.task), name, unit="episode", mininterval=1):
            group = episode.task.rpartition("/")[0] if name == WRITTEN else name
            yield from examples_of(episode, group, portion.later, others, rng, whole_catalog=name == WRITTEN)
