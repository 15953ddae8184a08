"""What the base model knows of a list of options before any state, beyond `OptionFacts`."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import log

import numpy as np

from nextmove.conversation.events import Tool
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.handmade.options import WordSets
from nextmove.model.handmade.parameters import required_parameters, schema_words
from nextmove.model.words import clip, name_words, stems, union

_PARAMETER_TOKENS = 16
SMALL_WORDS = frozenset(
    stems(
        "a an the of for to in on at and or by with from as is are be was it its this that these you your i me my we "
        "can could would will do does have has please what which how want need like if not all any about ?"
    )
)
# A request carries no `readOnlyHint`, but a lookup's name nearly always has one of these.
_READING = frozenset(
    stems(
        "get list search find read fetch query check look lookup locate show view retrieve info details history "
        "calculate compute describe count recent latest"
    )
)


def seems_to_read(name: str) -> bool:
    return not _READING.isdisjoint(name_words([name]))


class Schemas:
    def __init__(self, tools: Sequence[Tool], encoder: Encoder) -> None:
        self.given = np.array([bool(tool.parameters) for tool in tools])
        self.described = np.array([bool(tool.description) for tool in tools])
        self.reads = np.array([seems_to_read(tool.name) for tool in tools])

        self.required = [*map(required_parameters, tools)]
        self.spans = [slice(*ends) for ends in pairwise([0, *accumulate(map(len, self.required))])]
        texts = [parameter.text for required in self.required for parameter in required]
        self.vectors = encoder.embed([*texts, ""], _PARAMETER_TOKENS)[:-1]  # [all parameters, width], even of none

        names = [name_words([tool.name]) - SMALL_WORDS for tool in tools]
        # A lookup gives the things that its name speaks of, unless it needs them itself.
        needed = [union(parameter.words for parameter in required) for required in self.required]
        self.gives = WordSets([name - words for name, words in zip(names, needed, strict=True)])
        own = [name.union(stems(clip(tool.description))) - SMALL_WORDS for name, tool in zip(names, tools, strict=True)]
        whole = [words | (schema_words(tool) - SMALL_WORDS) for words, tool in zip(own, tools, strict=True)]
        self.own_words, self.all_words = WordSets(own), WordSets(whole)
        counts = Counter(word for words in whole for word in words)
        self.size = 2 * self.vectors.nbytes + 100 * (len(tools) + counts.total())  # bytes, about
        self.rarity = {word: 1 - log(count) / log(len(tools) + 1) for word, count in counts.items()}
