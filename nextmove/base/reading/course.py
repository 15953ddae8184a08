"""How much the reader takes of scenes and of each source."""

from collections.abc import Mapping, Sequence
from random import Random

from nextmove.base.reading.lessons import Lesson, block_lessons, real_turns, staged_turn, turn_lessons
from nextmove.base.recipe import Sources
from nextmove.base.scenes.material import SIXTHS, TAUGHT, Material, dealt, material
from nextmove.base.scenes.plots import scenes
from nextmove.base.scenes.surroundings import Surroundings
from nextmove.data.episodes import Episode
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.reader.reader import BLOCKS, TURN

# How many of a source's real turns are read.
TURNS = {"star": 700, "airline": 220, "telecom": 40, "state-travel": 60, "state-shopping_assistant": 40}
TURNS |= {"sop-bank": 20, "workbench": 60, "tooltalk": 60, "api-bank": 80, "glaive": 60, "metatool": 120}
TURNS |= {"functions": 100, "clinc": 600}
SCENES, _MESSAGES = 2000, 450  # for each sixth of the material
_LONGER_MESSAGES, _LONGER = 15, 150  # of each source, and in characters

Wordings = Mapping[str, Sequence[str]]


def enriched(part: int, wordings: Wordings) -> Material:
    """A part of the written material, with its share of other people's wordings."""
    catalogs, own = material(part)
    return Material(catalogs, own | {kind: own[kind] + dealt(texts, part) for kind, texts in wordings.items()})


def course(sources: Sources, wordings: Wordings, encoder: Encoder) -> dict[str, list[Lesson]]:
    """The lessons, by network."""
    rng, own, times = Random(TAUGHT), enriched(TAUGHT, wordings), SIXTHS[TAUGHT]
    turns = [staged_turn(scene) for scene in scenes(own, SCENES * times, rng) if scene.kind != "outcome"]
    said = [case.turn.user for case in turns[: _MESSAGES * times]]
    said += [rng.choice(("\n", "\n\n")).join(rng.sample(said, 2)) for _ in said[::8]] + [""] * (len(said) // 25)
    around = Surroundings(own, rng, len(said) // 2).around
    messages = {around(text) if rng.random() < 0.9 else text: text for text in said}
    for name in [name for name in TURNS if name in sources]:
        turns += real_turns(name, sources[name], TURNS[name], own, rng)
        for text in _longer_messages(sources[name], rng):
            messages[around(text) if rng.random() < 0.4 else text] = text
    return {
        TURN: [*turn_lessons(turns, encoder)],
        BLOCKS: [*block_lessons("blocks", messages, encoder)],
    }


def _longer_messages(episodes: Sequence[Episode], rng: Random) -> list[str]:
    texts = {event.text.strip() for episode in episodes for event in episode.events if event.kind == "user"}
    longer = sorted(text for text in texts if len(text) > _LONGER)
    return rng.sample(longer, min(_LONGER_MESSAGES, len(longer)))
