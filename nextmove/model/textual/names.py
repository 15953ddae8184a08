"""A first request among tools with bare names. The head matches words and tokens, which cross languages badly."""

from nextmove.conversation.events import Tool
from nextmove.model.arrays import Floats
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.handmade.columns import IS_OPENING, IS_REPLY, SCORE_COLUMNS, SCORES
from nextmove.model.handmade.features import Features
from nextmove.model.handmade.openings import shared_anew
from nextmove.model.scorer import Offer, describe

_SHARPNESS = 15  # logits for a unit of cosine
_CROWDING = 0.5  # of its mean cosine with the others is taken off, as such a name is near every request too


def has_only_names(features: Features, offer: Offer) -> bool:
    is_bare = not offer.tools and not any(description for _, description in offer.options)
    return is_bare and len(offer.options) > 2 and bool(features.state_facts[IS_OPENING])


def ranked_by_name(choice: Floats, features: Features, offer: Offer, encoder: Encoder) -> Floats:
    tools = features.pair_facts[:, IS_REPLY] == 0
    names = encoder.embed([describe(Tool(*option)).text for option in offer.options])[tools]
    cosines = features.pair_facts[tools][:, SCORE_COLUMNS][:, SCORES.index("cosine")]
    return shared_anew(choice, tools, _SHARPNESS * (cosines - _CROWDING * names @ names.mean(0)))
