"""What the base model knows of a list of options before any state, beyond `OptionFacts`."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import log

import numpy as np

from nextmove.conversation.events import Tool
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.handmade.lexicon import Judgments
from nextmove.model.handmade.options import WordSets
from nextmove.model.handmade.parameters import required_parameters, schema_words
from nextmove.model.words import clip, name_words, stems, union

PARAMETER_TOKENS = 16


class Schemas:
    def __init__(self, tools: Sequence[Tool], encoder: Encoder, judgments: Judgments) -> None:
        self.given = np.array([bool(tool.parameters) for tool in tools])
        self.described = np.array([bool(tool.description) for tool in tools])
        self.reads = np.array([judgments.reads(tool.name) for tool in tools])

        self.required = [required_parameters(tool, judgments) for tool in tools]
        self.spans = [slice(*ends) for ends in pairwise([0, *accumulate(map(len, self.required))])]
        texts = [parameter.text for required in self.required for parameter in required]
        self.vectors = encoder.embed([*texts, ""], PARAMETER_TOKENS)[:-1]  # [all parameters, width], even of none

        names = [{*judgments.telling(name_words([tool.name]))} for tool in tools]
        # A lookup gives the things that its name speaks of, unless it needs them itself.
        needed = [union(parameter.words for parameter in required) for required in self.required]
        self.gives = WordSets([name - words for name, words in zip(names, needed, strict=True)])
        described = (judgments.telling({*stems(clip(tool.description))}) for tool in tools)
        own = [name.union(words) for name, words in zip(names, described, strict=True)]
        whole = [words.union(judgments.telling(schema_words(tool))) for words, tool in zip(own, tools, strict=True)]
        self.own_words, self.all_words = WordSets(own), WordSets(whole)
        counts = Counter(word for words in whole for word in words)
        self.size = 2 * self.vectors.nbytes + 100 * (len(tools) + counts.total())  # bytes, about
        self.rarity = {word: 1 - log(count) / log(len(tools) + 1) for word, count in counts.items()}
