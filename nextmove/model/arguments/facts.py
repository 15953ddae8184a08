"""The values that one argument could take in a state, each with the features that it is scored by."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

from nextmove.model.arguments.mentions import Mention, Values
from nextmove.model.arguments.parameters import LIST, Form, Slot, name_stems
from nextmove.model.words import shape, union

Mentions = dict[str, list[tuple[int, Mention]]]  # by value, each with the place of its event

_MOST = 200  # values of one form, the latest kept


class Special(Enum):
    OMITTED = "omitted"
    ELSEWHERE = "elsewhere"  # the right value is none of those offered


class Proposal(NamedTuple):
    """A value that the argument could take."""

    value: Any
    features: list[str]
    copied: bool = True  # it stands so in the state or the schema


class View:
    """A state as it bears on one tool's arguments. Stored weights read these features, so they never change."""

    def __init__(self, readings: Sequence[Values], tool: str) -> None:
        self._readings, self._tool = readings, tool
        requests = [each for each in readings if each.event.kind == "user"]
        said = [each for each in readings if each.event.kind in ("reply", "aside")]
        calls = [each for each in readings if each.event.kind == "call"]
        self._messages = {"request": requests[-1:], "requests": requests, "said": said[-1:]}
        self._words = {name: union(e.words for e in each) for name, each in self._messages.items()}
        self._texts = {name: "\n".join(e.lowered for e in each) for name, each in self._messages.items()}
        steps = [each.event for each in readings if each.event.kind != "aside"]
        self._moment = "again" if steps and steps[-1].tool == tool else steps[-1].kind if steps else ""
        self._passed: dict[str, set[str]] = {}
        self._tried: set[str] = set()
        self._previous: set[str] = set()  # the values of this tool's latest call
        for call in calls:
            own = call.event.tool == tool
            values = [(name, text) for name, value in call.passed.items() for text in _texts(value)]
            for name, text in values:
                self._passed.setdefault(text, set()).add(f"passed {name} {own} {call.failed}")
            if own:
                self._previous = {text for _, text in values}
                self._tried |= self._previous
        self._calls = calls

    def offers(self, parameter: Slot, chosen: Mapping[str, Any]) -> list[Proposal]:
        """`chosen` holds the arguments before this one."""
        name, forms, closed, optional = parameter[:4]
        taken = {text for value in chosen.values() for text in _texts(value)}
        found = [*map(self._closed, closed)] or [each for form in forms for each in self._copies(name, form, taken)]
        fresh = sum("tried False" in each.features for each in found)
        rest = [Special.ELSEWHERE, *[Special.OMITTED] * optional]
        facts = [f"fresh {min(fresh, 3)}", self._moment, f"seen {_key_is_known(found)}"]
        return found + [Proposal(each, [each.value, *(f"{each.value} {fact}" for fact in facts)]) for each in rest]

    def _closed(self, value: Any) -> Proposal:
        text = str(value)
        words = name_stems(text)
        named = [f"named in {name} {overlap(words, held)}" for name, held in self._words.items()]
        cues = [f"{text} {word}" for word in sorted(self._words["request"])]
        return Proposal(value, [f"is {text}", f"tried {text in self._tried}", *named, *cues])

    def _copies(self, name: str, form: Form, taken: set[str]) -> Iterator[Proposal]:
        kind, looks = form[0].removeprefix(LIST), form[1]
        if form[0] == "bool":
            yield from map(self._closed, (True, False))
        elif form[0] == "NoneType":
            yield Proposal(None, ["null"])
        elif kind in ("string", "number"):
            mentions = self._mentions([looks] if kind == "string" else ["9", "99", "999", "9."])
            features = self._features(name, mentions, taken)
            for text, held in features.items():
                with suppress(ValueError):  # such as "1.2.3" for a number
                    value = text if kind == "string" else json.loads(text)
                    yield Proposal(value if kind == form[0] else [value], held)
            if form[0] == f"{LIST}string":
                yield from self._lists(name, mentions)

    def _mentions(self, shapes: Sequence[str]) -> Mentions:
        """Each value's mentions with the place of their event, in the order of first appearance."""
        mentions: Mentions = {}
        for place, reading in enumerate(self._readings):
            for looks in shapes:
                for mention in reading.by_shape.get(looks, ()):
                    mentions.setdefault(mention.value, []).append((place, mention))
        if len(mentions) > _MOST:
            by_user = {place for place, each in enumerate(self._readings) if each.event.kind == "user"}
            kept = set(sorted(mentions, key=lambda v: (mentions[v][0][0] in by_user, mentions[v][-1][0]))[-_MOST:])
            mentions = {value: found for value, found in mentions.items() if value in kept}
        return mentions

    def _features(self, name: str, mentions: Mentions, taken: set[str]) -> dict[str, list[str]]:
        wanted = name_stems(name)
        last_place = len(self._readings) - 1
        places_in_lists = self._places_in_lists(mentions)
        ranks: Counter[str] = Counter()
        features = {}
        for value, found in mentions.items():
            tried, recent = value in self._tried, [mention for _, mention in found[:2] + found[2:][-3:]]
            key = next((mention.key for mention in recent if mention.key), "")
            written = [name for name, text in self._texts.items() if value.lower() in text]
            named = {
                name: max(overlap(mention.label, held) for mention in recent) for name, held in self._words.items()
            }
            standing = f"{tried} {key} {named['requests'] > 1} {'requests' in written}"
            ranks[standing] += 1
            features[value] = [
                *{tag for mention in recent for tag in mention.tags},
                *self._passed.get(value, ()),
                f"shape {shape(value.lower())}",
                f"tried {tried}",
                f"tried {tried} {self._moment}",
                f"age {(last_place - found[-1][0]).bit_length()} {tried}",
                f"mentions {len(found).bit_length()}",
                f"key fits {overlap(wanted, name_stems(key))}",
                f"written {written} {tried}",
                f"written {written} {tried} {self._moment}",
                *(f"named in {name} {share} {tried}" for name, share in named.items()),
                f"rank {min(ranks[standing], 4)} {standing}",
                f"rank {min(ranks[standing], 2)} {tried} {bool(key)} {self._moment}",
                *(f"{fact} {self._moment}" for fact in places_in_lists.get(value, ())),
                f"chosen {value in taken} {any(not taken.isdisjoint(mention.beside) for mention in recent)}",
            ]
        self._add_order_of_asking(features, mentions)
        return features

    def _places_in_lists(self, mentions: Mentions) -> dict[str, set[str]]:
        """Where each untried value stands in a list that this tool may be walking."""
        lists: dict[tuple[int, str], list[str]] = {}
        for value, found in mentions.items():
            for source in {(place, mention.key) for place, mention in found}:
                lists.setdefault(source, []).append(value)
        facts: dict[str, set[str]] = {}
        for (place, key), values in lists.items():
            if len(values) > 1:
                written = self._readings[place].lowered
                values.sort(key=lambda value: written.find(value.lower()))
                begun = next((at for at, value in enumerate(values) if value in self._previous), -1)
                left = [value for value in values[begun + 1 :] + values[: begun + 1] if value not in self._tried]
                for rank, value in enumerate(left):
                    state = f"{bool(key)} {begun >= 0} {len(values) - len(left) > 1}"
                    facts.setdefault(value, set()).add(f"listed {min(rank, 2)} {state} {len(left) == 1}")
        return facts

    def _add_order_of_asking(self, features: dict[str, list[str]], mentions: Mentions) -> None:
        """Things tend to be served in the order in which the user named them."""
        for name in ("request", "requests"):
            text, starts = self._texts[name], {}
            for value, found in mentions.items():
                label = max(
                    (mention.label for _, mention in found[-3:]), key=lambda words: overlap(words, self._words[name])
                )
                if value not in self._tried and overlap(label, self._words[name]) > 1:
                    starts[value] = min(text.find(word) for word in label & self._words[name])
            order = sorted(set(starts.values()))
            for value, start in starts.items():
                features[value].append(f"asked in {name} {min(order.index(start), 2)} of {min(len(order), 3)}")

    def _lists(self, name: str, mentions: Mentions) -> Iterator[Proposal]:
        """Whole lists: those of a result, and those that an earlier call was given."""
        lists: dict[tuple[str, ...], list[str]] = {}
        for call in self._calls:
            for key, value in call.passed.items():
                if isinstance(value, list) and all(isinstance(each, str) and each in mentions for each in value):
                    latest = call is self._calls[-1]
                    lists.setdefault(tuple(value), []).append(f"list passed {key == name} {latest} {self._moment}")
        for reading in self._calls[-3:]:
            by_key: dict[str, dict[str, None]] = {}
            for mention in (each for found in reading.by_shape.values() for each in found if each.value in mentions):
                by_key.setdefault(mention.key, {})[mention.value] = None
            for key, listed in by_key.items():
                lists.setdefault(tuple(listed), []).append(f"list of {reading.event.tool} {key}")
        for values, features in lists.items():
            if len(values) > 1:
                yield Proposal(list(values), ["list", f"list tried {self._tried.issuperset(values)}", *features])


def _texts(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value])]


def overlap(words: frozenset[str] | set[str], held: frozenset[str] | set[str]) -> int:
    """How many of the words are held: 0 for none, 1 for some, 2 for half, 3 for all."""
    common = len(words & held)
    return 0 if not common else 3 if common == len(words) else 2 if 2 * common >= len(words) else 1


def _key_is_known(found: Sequence[Proposal]) -> bool:
    return any("key fits 3" in each.features for each in found)
