"""A state as short passages of prose, and the search among them for those that bear on a question."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from math import log
from typing import Any

import numpy as np

from nextmove.conversation.events import Event
from nextmove.conversation.json_values import parse_json
from nextmove.conversation.states import State
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.entailment.paths import name_of
from nextmove.model.words import spoken, stems

MAX_PASSAGES = 96  # that the encoder reads for one question
_WHOLE = 500  # characters that are read as one passage
_SHORTEST = 40
_PIECE = re.compile(r"\S.{0,299}(?=\s|$)|\S{1,300}")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_SPEAKERS = {"system": "Context", "user": "User", "reply": "Assistant", "aside": "Assistant"}
_KEYS = 2  # of a value's path, in its line
_WORD_SHARE = 0.5  # of shared words in a passage's relevance, beside its cosine

_Line = tuple[str, str]  # whose it is, and what it says


class Passages:
    """Of the whole state, or of the `parts` that a question's paths select."""

    def __init__(self, state: State, parts: dict[str, Any]) -> None:
        self.partial = state.partial and not parts
        lines: list[_Line] = []
        try:
            lines.extend(_part_lines(parts) if parts else _state_lines(state))
        except RecursionError:
            self.partial = True
        self.prose = len(lines) == 1 and not lines[0][0] and (bool(parts) or not isinstance(state.source, dict))
        whole = " ".join(_labelled(label, text.strip()) for label, text in lines)
        self.texts = [whole] if len(whole) <= _WHOLE else list(dict.fromkeys(_split(lines))) or [""]

    @property
    def truncated(self) -> bool:
        return self.partial or len(self.texts) > MAX_PASSAGES

    def nearest(self, queries: list[str], count: int, encoder: Encoder) -> dict[str, float]:
        """With their relevance, the best first. Of too many, the encoder reads those with the queries' rare words."""
        if len(self.texts) == 1:
            return {self.texts[0]: 1.0}
        shared = np.zeros(len(self.texts))
        for word in sorted(self._places.keys() & stems(" ".join(queries))):
            shared[self._places[word]] += log(1 + len(self.texts) / len(self._places[word]))
        from_an_end = np.minimum(np.arange(len(shared)), np.arange(len(shared))[::-1])
        read = np.lexsort((from_an_end, -shared))[:MAX_PASSAGES]
        cosines = (encoder.embed([self.texts[place] for place in read]) @ encoder.embed(queries).T).max(1)
        relevance = cosines + _WORD_SHARE * shared[read] / max(shared.max(), 2 * log(len(shared)))
        return {self.texts[read[row]]: float(relevance[row]) for row in np.argsort(-relevance, kind="stable")[:count]}

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, text in enumerate(self.texts):
            for word in set(stems(text)):
                places[word].append(place)
        return dict(places)


def _part_lines(parts: dict[str, Any]) -> Iterator[_Line]:
    for path, value in parts.items():
        yield from _value_lines(value, () if len(parts) == 1 and _is_prose(value) else (name_of(path),))


def _state_lines(state: State) -> Iterator[_Line]:
    if len(state.events) != 1 or state.events[0].kind != "user":
        for event in state.events:
            yield from _event_lines(event)
    else:
        yield from _value_lines(_parsed(state.events[0].text), ())


def _event_lines(event: Event) -> Iterator[_Line]:
    if event.kind == "call":
        yield "", f"The assistant called {spoken(event.tool)} {event.arguments}"
    yield from _value_lines(_parsed(event.text), (_SPEAKERS.get(event.kind, "Result"),))


def _value_lines(value: Any, keys: tuple[str, ...]) -> Iterator[_Line]:
    if isinstance(value, dict) and value:
        for key in sorted(value, key=str):
            yield from _value_lines(value[key], (*keys, spoken(str(key))[:60])[-_KEYS:])
    elif isinstance(value, list) and value:
        for item in value:
            yield from _value_lines(item, keys)
    elif isinstance(value, bool) and keys:
        yield "", " ".join([*keys[:-1], "is" if value else "is not", keys[-1]])
    else:
        yield " ".join(keys), "none" if value in (None, [], {}) else str(value)


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        if text.startswith(("{", "[")):
            return parse_json(text)
    return text


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and " " in value


def _labelled(label: str, text: str) -> str:
    return (f"{label}: {text}" if label else text) + "." * text[-1:].isalnum()


def _split(lines: list[_Line]) -> Iterator[str]:
    """A sentence each, as a small entailment model loses a fact among others. The shortest join the next."""
    waiting = ""
    for label, text in lines:
        for sentence in _SENTENCE_END.split(text):
            for piece in _PIECE.findall(sentence):
                waiting = f"{waiting} {_labelled(label, piece.strip())}".lstrip()
                if len(waiting) >= _SHORTEST:
                    yield waiting
                    waiting = ""
    if waiting:
        yield waiting
