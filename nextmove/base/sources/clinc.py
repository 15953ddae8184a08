"""CLINC150's training split (clinc/oos-eval, CC BY 3.0; crowd workers): short requests, and ways to say yes and no."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

from nextmove.base.sources.records import records
from nextmove.conversation.events import Event, Tool
from nextmove.data.episodes import Episode

# The intents that ask for no tool, by the kind of wording that they are in a scene.
_NO_REQUESTS = {
    "agrees": "yes",
    "refuses": "no maybe",
    "withdraws": "cancel",
    "thanks": "thank_you goodbye",
    "chats": "greeting are_you_a_bot how_old_are_you what_are_your_hobbies do_you_have_pets where_are_you_from "
    "who_made_you what_is_your_name who_do_you_work_for meaning_of_life what_can_i_ask_you",
}
_A_KIND, _AN_INTENT = 70, 20


def wordings(data: Path) -> dict[str, list[str]]:
    texts, rng = _by_intent(data), Random("clinc")
    pooled = {kind: [text for name in names.split() for text in texts[name]] for kind, names in _NO_REQUESTS.items()}
    return {kind: rng.sample(own, _A_KIND) for kind, own in pooled.items()}


def episodes(data: Path) -> Iterator[Episode]:
    """Each intent is a tool with a bare name."""
    texts, rng = _by_intent(data), Random("clinc")
    names = sorted(texts.keys() - " ".join(_NO_REQUESTS.values()).split() - {"oos"})
    for name in names:
        for number, text in enumerate(rng.sample(texts[name], _AN_INTENT)):
            tools = tuple(map(Tool, sorted({name, *rng.sample(names, rng.choice((3, 7, 20, 50)))})))
            events = (Event("user", text), Event("call", '{"status": "ok"}', name, "{}"), Event("reply", "Done."))
            yield Episode(f"clinc/{name}/{number}", f"clinc/{name}", events, tools)


def _by_intent(data: Path) -> dict[str, list[str]]:
    texts = defaultdict(list)
    cells = records(
        data / "intents" / "clinc150" / "train.jsonl.gz"
    )  # a line is an array, which is read as two records
    for text, intent in zip(cells[::2], cells[1::2], strict=True):
        texts[intent].append(text)
    return texts
