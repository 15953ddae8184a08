"""Sources and a head to the reader's weights and the blend's."""

import logging
from collections.abc import Mapping
from random import Random

from accelerate import Accelerator

from nextmove.base.reading.blending import fit_blend, rows_of
from nextmove.base.reading.course import SCENES, Wordings, course, enriched
from nextmove.base.reading.fit import fit_network
from nextmove.base.reading.outcomes import fit_outcomes
from nextmove.base.reading.steps import PORTIONS, logged_examples, staged_examples, steps_of
from nextmove.base.recipe import Sources
from nextmove.base.scenes.material import HELD_OUT, TAUGHT, material
from nextmove.model.arrays import Floats
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.handmade.features import Featurizer
from nextmove.model.reader.reader import BLOCKS, OUTCOME, TURN, Reader

logger = logging.getLogger("nextmove")

_EPOCHS = {TURN: 5, BLOCKS: 6}


def fit_reader(sources: Sources, wordings: Wordings, encoder: Encoder, accelerator: Accelerator) -> dict[str, Floats]:
    logger.info("Encoding the reader's lessons.")
    return {f"{OUTCOME}.linear": fit_outcomes(material(TAUGHT), encoder)} | {
        f"{network}.{name}": weight
        for network, lessons in course(sources, wordings, encoder).items()
        for name, weight in fit_network(lessons, _EPOCHS[network], accelerator).export().items()
    }


def blend_for(
    head: Mapping[str, Floats],
    featurize: Featurizer,
    reader: Reader,
    sources: Sources,
    wordings: Wordings,
    accelerator: Accelerator,
) -> dict[str, Floats]:
    logger.info("Fitting the blend on what the head and the reader have not seen.")
    examples = [*staged_examples(enriched(HELD_OUT, wordings), SCENES, Random(HELD_OUT))]
    for name, (count, later) in PORTIONS.items():
        examples += logged_examples(name, sources.get(name, ()), count, later, Random(name))
    steps = [*steps_of(examples, featurize, head)]
    return fit_blend(rows_of(steps, reader), accelerator)
