"""What the reader's two networks are shown. A label of -1 is not known."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from nextmove.base.scenes.material import Material
from nextmove.base.scenes.plots import consent, refusal
from nextmove.base.scenes.stage import Scene, Stage
from nextmove.conversation.events import Tool
from nextmove.conversation.states import SAID_CHARACTERS
from nextmove.data.episodes import Episode
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.reader.blocks import MAX_BLOCKS, blocks_of
from nextmove.model.reader.inputs import SHORTLIST, Turn, blocks_text, offer, text_of
from nextmove.model.reader.network import Offer, Text
from nextmove.model.reader.reader import ACTS
from nextmove.model.reader.recent import Recent

_BEFORE_A_CALL = ("asks", "agrees", "more", "informs")


class Labelled(NamedTuple):
    kind: str
    turn: Turn
    tools: Sequence[Tool]
    acts: Sequence[str]  # those that the turn may be
    verdicts: Sequence[tuple[int, int]]  # whether it wants each tool, and whether it rules it out


class Lesson(NamedTuple):
    kind: str
    text: Text
    labels: np.ndarray  # of a turn [tools, 2], and otherwise [tokens]
    offer: Offer | None = None
    acts: np.ndarray | None = None  # [ACTS]


def staged_turn(scene: Scene) -> Labelled:
    verdicts = [(int(tool.name in scene.wanted), int(tool.name in scene.ruled_out)) for tool in scene.tools]
    return Labelled(scene.kind, Recent().advanced(scene.events).asked, scene.tools, [scene.act], verdicts)


def real_turns(
    source: str, episodes: Sequence[Episode], count: int, material: Material, rng: Random
) -> Iterator[Labelled]:
    """Turns that a call followed. Where it wrote, also the same turn with a refusal or a consent in its place."""
    turns = {
        Recent().advanced(episode.events[:at]).asked: (episode, at)
        for episode in episodes
        for at, _, _ in episode.decisions()
        if episode.events[at - 1].kind == "user" and episode.events[at].kind == "call"
    }
    for turn, (episode, at) in rng.sample([*turns.items()], min(count, len(turns))):
        until = next((end for end, event in enumerate(episode.events) if end > at and event.kind == "user"), None)
        called = {event.tool for event in episode.events[at:until] if event.tool}
        tools = sorted(episode.tools, key=lambda tool: (tool.name not in called, rng.random()))[: rng.choice((3, 5, 8))]
        alone = len(called) == 1 and not turn.earlier and until is None  # so the request was for this very tool
        of_called, of_others = ((1, 0), (0, 0)) if alone else ((-1, 0), (-1, -1))
        verdicts = [of_called if tool.name in called else of_others for tool in tools]
        turn = turn._replace(said=turn.said[: SAID_CHARACTERS if rng.random() < 0.15 else None])
        yield Labelled(source, turn, tools, _BEFORE_A_CALL if turn.earlier else ["asks"], verdicts)
        if turn.said and not tools[0].read_only:
            stage = Stage(material, rng, named=tools[0])
            yield Labelled(
                f"{source} refused", turn._replace(user=refusal(stage)), tools, ["declines"], [(0, 1)] * len(tools)
            )
            if rng.random() < 0.4:
                yield Labelled(f"{source} agreed", turn._replace(user=consent(stage)), tools, ["agrees"], verdicts)


def turn_lessons(cases: Sequence[Labelled], encoder: Encoder) -> Iterator[Lesson]:
    for kind, turn, tools, acts, verdicts in cases:
        text, missing = text_of(turn.passages(), encoder), SHORTLIST - len(tools)
        filled = [*range(len(tools)), *[0] * missing]  # repeating a tool changes no maximum
        offered = Offer(*(array[:, filled].astype(np.float16) for array in offer(text, tools, encoder)))
        labels = np.array([*verdicts, *[(-1, -1)] * missing], np.float32)
        yield Lesson(kind, _halved(text), labels, offered, np.isin(ACTS, acts))


def block_lessons(kind: str, own_words: Mapping[str, str], encoder: Encoder) -> Iterator[Lesson]:
    """From the user's own words in each message."""
    split = [(blocks, own) for message, own in own_words.items() if 0 < len(blocks := blocks_of(message)) <= MAX_BLOCKS]
    for blocks, own in split:
        ends = [line.lower() for line in own.splitlines()[:1] + own.splitlines()[-1:]]
        labels = [block.text.rstrip(".") in own or any(line in block.text.lower() for line in ends) for block in blocks]
        yield Lesson(kind, _halved(blocks_text(blocks, encoder)), np.array(labels, np.float32))


def _halved(text: Text) -> Text:
    return text._replace(vectors=text.vectors.astype(np.float16))
