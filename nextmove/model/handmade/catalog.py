"""The tools that training saw, and what is known of each list of options that is offered."""

import json
import marshal
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nextmove.conversation.events import REPLY, Tool
from nextmove.model.arrays import Ints
from nextmove.model.cache import Cache
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.handmade.lexicon import Judgments, Lexicon
from nextmove.model.handmade.options import OptionFacts
from nextmove.model.handmade.parameters import outline
from nextmove.model.handmade.schemas import Schemas
from nextmove.model.scorer import REPLY_TOOL, Option
from nextmove.model.words import clip

STRANGER = 0  # the identity of every tool that training never saw. The others count from 1, replying first.
_OPTIONS_BYTES, _OUTLINES_BYTES = 8 << 20, 2 << 20

_Listed = tuple[tuple[str, str, str], ...]  # options, each with the outline of the schema that the state gives for it


class Catalog:
    def __init__(self, tools: Iterable[Tool], encoder: Encoder, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self.tools, self._encoder = {tool.name: tool for tool in (REPLY_TOOL, *tools)}, encoder
        self._identities = {name: identity for identity, name in enumerate(self.tools, STRANGER + 1)}
        self._options = Cache[_Listed, OptionFacts](None, _options_size, _OPTIONS_BYTES)
        self._schemas = Cache[int, Schemas](None, lambda _, schemas: schemas.size, _OPTIONS_BYTES)
        self._outlines = Cache[bytes, list[str]](None, lambda key, _: 500 + 2 * len(key), _OUTLINES_BYTES)

    def tool(self, name: str, description: str = "", schema: str = "") -> Tool:
        """A request may carry no schema and no description, so the training logs fill those in."""
        known = self.tools.get(name) or Tool(name)
        known = replace(known, parameters=json.loads(schema)) if schema else known
        # However a client describes replying, it is the same action.
        return replace(known, description=clip(description)) if description and name != REPLY else known

    def identities(self, names: Sequence[str]) -> Ints:
        return np.array([self._identities.get(name, STRANGER) for name in names])

    def facts(self, options: Sequence[Option], tools: Sequence[Tool]) -> OptionFacts:
        """`tools` have the schemas that the state gives."""
        outlines = dict(zip([tool.name for tool in tools], self._outlined(tools), strict=True)) if tools else {}
        listed = tuple([(name, description, outlines.get(name, "")) for name, description in options])
        return self._options.one(
            listed, lambda _: OptionFacts([self.tool(*each) for each in listed], self._encoder, self._lexicon)
        )

    def schemas(self, options: OptionFacts, judgments: Judgments) -> Schemas:
        return self._schemas.one(options.serial, lambda _: Schemas(options.tools, self._encoder, judgments))

    def _outlined(self, tools: Sequence[Tool]) -> list[str]:
        try:
            key = marshal.dumps([tool.parameters for tool in tools], 2)  # only a key, and far quicker than JSON
        except ValueError:  # too deep, or not quite JSON
            return [*map(outline, tools)]
        return self._outlines.one(key, lambda _: [*map(outline, tools)])


def _options_size(listed: _Listed, options: OptionFacts) -> int:
    texts = sum(len(text) for option in listed for text in option)
    return 2 * options.vectors.nbytes + options.texts.tokens.codes.nbytes + 10 * texts
