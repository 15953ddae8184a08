"""What the blend is shown: steps of scenes and logs, each with the logits of a head that has not seen its catalog."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from nextmove.base import recipe
from nextmove.base.examples import ONLY_CALL, examples_of
from nextmove.base.scenes.material import Material
from nextmove.base.scenes.plots import scenes
from nextmove.conversation.events import REPLY, Event
from nextmove.conversation.states import State, read_state, router_state
from nextmove.data.episodes import Episode
from nextmove.model.arrays import Floats
from nextmove.model.handmade.features import Featurizer
from nextmove.model.handmade.head import Head
from nextmove.model.handmade.openings import second_look
from nextmove.model.reader.blend import TRIAGE
from nextmove.model.reader.recent import Recent
from nextmove.model.scorer import REPLIES, Logits, Offer, options_of
from nextmove.training.distractors import strangers
from nextmove.training.examples import Example

# Of each source, how many episodes are drawn, and what share of their later decisions.
PORTIONS = {"airline": (30, 0.7), "agentdojo": (100, 1), "workbench": (70, 1), "star": (30, 0.6)}
PORTIONS |= {"state-travel": (15, 0.7), "sop-bank": (50, 1), "api-bank": (50, 1), "glaive": (60, 0.7)}
PORTIONS |= {"functions": (250, 0), "metatool": (200, 0), "seal-tools": (200, 0), "toolalpaca": (100, 0)}
_AS_ROUTER, _NO_SCHEMAS = 0.25, 0.45


class Step(NamedTuple):
    source: str
    form: str
    recent: Recent
    offer: Offer
    logits: Logits
    action: int
    done: int  # -1 where it is not known, as is `reply`
    reply: int


def logged_examples(name: str, episodes: Sequence[Episode], count: int, later: float, rng: Random) -> Iterator[Example]:
    others = [stranger.tool for stranger in strangers()]
    for episode in rng.sample(episodes, min(count, len(episodes))):
        yield from examples_of(episode, name, later, others, rng)


def staged_examples(material: Material, count: int, rng: Random) -> Iterator[Example]:
    """A source of "open" marks a scene in which either answer on `done` would do."""
    staged = [*scenes(material, count, rng)]
    staged += [scene for scene in scenes(material, 2 * count, rng) if scene.kind == "outcome"]  # these teach `done`
    for scene in staged:
        state = State(scene.events, tools=scene.tools * (rng.random() > _NO_SCHEMAS))
        state = _routed(scene.events) if rng.random() < _AS_ROUTER else state
        options, source = options_of(scene.tools), "open" if scene.done is None else ONLY_CALL
        reply = REPLIES.index("cannot" if scene.kind == "unserved" else "answer") if scene.action == REPLY else -1
        yield Example(scene.kind, state, options, len(options), scene.action, bool(scene.done), source, True, reply)


def steps_of(examples: Sequence[Example], featurize: Featurizer, weights: Mapping[str, Floats]) -> Iterator[Step]:
    """One for each way in which the example's question can be put: with replying, without it, and as a triage."""
    for example in examples:
        state, portion = example.state, recipe.PORTIONS.get(example.task)
        recent = Recent().advanced(state.events)
        features = featurize(state, example.options)
        logits = Head(weights, portion.fold if portion else None)(features)
        action, opening = [name for name, _ in example.options].index(example.action), _is_opening(state.events)
        ways = {REPLIES: True, TRIAGE: opening and example.reply and len(example.options) > 1}
        ways[()] = action and len(example.options) > 2 and (example.source == ONLY_CALL or not opening)
        for replies in [replies for replies, applies in ways.items() if applies]:
            offer = Offer(tuple(example.options), state.tools, state.ordered, replies)
            done = -1 if example.source in ("open", "made up") or replies != REPLIES else example.done
            form = "router" if not state.ordered else "chat" if state.tools else "no schemas"
            seen = second_look(logits, features, replies, weights)
            yield Step(example.task, form, recent, offer, seen, action, done, example.reply)


def _routed(events: Sequence[Event]) -> State:
    return read_state(router_state(events))


def _is_opening(events: Sequence[Event]) -> bool:
    return [event.kind for event in events if event.kind != "system"] == ["user"]
