"""A user's words among others that ask for nothing: a harness's blocks, quoted text, or a long story."""

from random import Random

from nextmove.base.scenes.material import Material
from nextmove.base.scenes.stage import Stage


class Surroundings:
    def __init__(self, material: Material, rng: Random, size: int) -> None:
        """`size` blocks and sentences are few enough to encode, and their combinations are still all new."""
        self._rng, stages = rng, [Stage(material, rng) for _ in range(size)]
        self._stage = stages[0]
        self._blocks = [*map(foreign_block, stages)]
        self._filler = [stage.line("filler") for stage in stages * 3]

    def around(self, own: str) -> str:
        rng = self._rng
        if own and rng.random() < 0.25:
            sentences = rng.sample(self._filler, rng.randint(4, 24))
            sentences.insert(rng.randint(0, len(sentences)), own + "." * own[-1].isalnum())
            return "".join(sentence + rng.choice((" ", " ", " ", " ", "\n\n")) for sentence in sentences).strip()
        parts = rng.sample(self._blocks, rng.choice((1, 1, 1, 2, 3)))
        parts.insert(
            rng.randint(0, len(parts)), self._stage.line("wrapper", text=own) if own and rng.random() < 0.15 else own
        )
        apart = ("\n\n", "\n\n", "\n", " ") if all(part[:1] == "<" for part in parts if part != own) else ("\n\n",)
        return rng.choice(apart).join(filter(None, parts))


def foreign_block(stage: Stage) -> str:
    if stage.chance(0.15):
        return stage.line("pasted", text=stage.request(stage.job))
    notices = [stage.line("notice") for _ in range(stage.rng.choice((1, 1, 2, 3)))]
    return stage.line("block", text=stage.rng.choice(" \n").join(notices))
