"""Version 2 of the view. It also offers values that are worked out, and not copied, and it scores few."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import nlargest
from typing import Any

from nextmove.conversation.events import Event
from nextmove.model.arguments.facts import Mentions, Proposal, Special, View, overlap
from nextmove.model.arguments.mentions import Mention, Values, rough_shape
from nextmove.model.arguments.parameters import ANY_SHAPE, LIST, Form, Slot, form_of, name_stems
from nextmove.model.arguments.spellings import Spellings
from nextmove.model.words import shape

_OPENING, _LATEST = 10, 30  # events, so that a late step costs no more than an early one
_MOST = 24  # copies for one argument
_TIMES = ("", " 00:00:00", " 23:59:59", "T00:00:00", "T23:59:59")

Found = Iterator[tuple[Any, Sequence[str]]]  # values with their features


def window(events: Sequence[Event]) -> Sequence[Event]:
    return events if len(events) <= _OPENING + _LATEST else [*events[:_OPENING], *events[-_LATEST:]]


class WiderView(View):
    def __init__(self, readings: Sequence[Values], spellings: Sequence[Spellings], tool: str) -> None:
        super().__init__(readings, tool)
        self._spellings = spellings
        self._own = [call.passed for call in self._calls if call.event.tool == tool]

    def offers(self, parameter: Slot, chosen: Mapping[str, Any]) -> list[Proposal]:
        self._parameter, name = parameter, parameter.name
        kinds = parameter._replace(forms=[*{kind: (kind, ANY_SHAPE[1]) for kind, _ in parameter.forms}.values()])
        offers = {identity(each.value): each for each in super().offers(kinds, chosen)}
        for value, features in self._worked_out(parameter):
            if (key := identity(value)) in offers:
                offers[key].features.extend(features)
            elif not parameter.closed:
                offers[key] = Proposal(value, ["worked out", *features], copied=False)
        if parameter.optional:
            offers[Special.OMITTED].features.append(f"omitted after {min(len(chosen), 2)}")
        if self._own:
            last = self._own[-1]
            alike = [call for call in self._own if all(call.get(key) == value for key, value in chosen.items())]
            repeats = {identity(call.get(name, Special.OMITTED)) for call in alike}
            before, unchanged = identity(last.get(name, Special.OMITTED)), last in alike
            for key, offer in offers.items():
                offer.features.append(f"as before {key == before} {key in repeats} {unchanged} {self._moment}")
                if parameter.closed:
                    offer.features.append(f"{key} follows {before} {unchanged}")
        return [*offers.values()]

    def _worked_out(self, parameter: Slot) -> Found:
        name, forms = parameter.name, parameter.forms
        for value in parameter.habits:
            yield value, ("habit", f"is {value}", *self._closed(value).features)
        for value, source in parameter.documented:
            standing = f"{source} {min(len(parameter.documented), 3)} {str(value).isalpha()}"
            named = self._closed(value).features[1:5]
            yield value, (source, standing, f"{source} {parameter.optional}", *(f"{source} {each}" for each in named))
        for age, call in enumerate(call for call in reversed(self._calls[-6:]) if name in call.passed):
            if not call.failed:
                yield call.passed[name], (f"given {min(age, 2)} {call.event.tool == self._tool}",)
        if parameter.optional:
            yield Special.OMITTED, [f"omitted {word}" for word in sorted(self._words["request"])[:_MOST]]
        for value in parameter.closed[:_MOST]:
            if isinstance(value, str) and (found := self._latest_key(value)) is not None:
                yield value, (f"in a result {overlap(parameter.words, name_stems(found))}",)
        if not parameter.closed:
            yield from self._days(forms)
            yield from self._respelled(forms)
        if any(kind == f"{LIST}string" for kind, _ in forms):
            yield from self._plain_lists()

    def _latest_key(self, value: str) -> str | None:
        looks = rough_shape(value)
        found = (each for call in reversed(self._calls) for each in call.by_shape.get(looks, ()))
        return next((mention.key for mention in found if mention.value == value), None)

    def _days(self, forms: Iterable[Form]) -> Found:
        times = [time for time in _TIMES if form_of(f"2000-01-01{time}") in forms] or [""] * (ANY_SHAPE in forms)
        if not times:
            return
        days = [(place, day) for place, each in enumerate(self._spellings) for day in each.days]
        year = next((day.year for _, day in days if day.year), None)  # the first is most often today's
        said = [(place, day) for place, day in days if self._readings[place].event.kind in ("system", "user")]
        results = [(place, day) for place, day in days if self._readings[place].event.kind == "call"]
        for place, day in [*said[-8:], *results[-8:]]:
            if day.year or year:
                text, age = f"{day.year or year:04}-{day.month:02}-{day.day:02}", len(self._readings) - place
                facts = (f"day age {age.bit_length()}", f"day tried {text in self._tried}", *day.tags)
                named = [f"day for {word}" for word in self._parameter.words]
                yield from ((text + time, (f"time {time}", *facts, *named)) for time in times)

    def _respelled(self, forms: Sequence[Form]) -> Found:
        requests = [each for each, it in zip(self._spellings, self._readings, strict=True) if it.event.kind == "user"]
        shapes = {looks for kind, looks in forms if kind == "string"}
        for request in requests[-1:]:
            yield from (span for looks, spans in request.spans.items() if looks in shapes for span in spans)
        if ("number", "") in forms:
            for request in requests[-3:]:
                for number, tags in request.numbers.items():
                    yield int(number) if number.is_integer() else number, ("respelled", *tags)

    def _plain_lists(self) -> Found:
        pairs = zip(self._readings, self._spellings, strict=True)
        listings = [(reading.event.tool, each.lines) for reading, each in pairs if each.lines]
        for tool, lines in listings[-4:]:
            fit = overlap(self._parameter.words, name_stems(tool))
            yield lines, (f"lines {fit} {self._tried.issuperset(lines)}", f"lines of {tool}", f"lines {self._moment}")

    def _mentions(self, shapes: Sequence[str]) -> Mentions:
        """Those that are likeliest at a glance: under a fitting key, from the user, not a plain word, or recent."""
        if ANY_SHAPE[1] in shapes:  # text of all the parameter's shapes competes for the places
            shapes = [*dict.fromkeys(looks for kind, looks in self._parameter.forms if kind.endswith("string"))]
        mentions: Mentions = {}
        for place, reading in enumerate(self._readings):
            for looks in reading.by_shape if ANY_SHAPE[1] in shapes else shapes:
                for mention in reading.by_shape.get(looks, ()):
                    mentions.setdefault(mention.value, []).append((place, mention))
        if len(mentions) <= _MOST:
            return mentions
        kept = set(nlargest(_MOST, mentions, key=lambda value: self._promise(mentions[value])))
        return {value: found for value, found in mentions.items() if value in kept}

    def _promise(self, found: Sequence[tuple[int, Mention]]) -> tuple[float, int]:
        (first, mention), parameter = found[0], self._parameter
        kind, value = self._readings[first].event.kind, mention.value
        keyed = max(_fit(parameter.words, name_stems(each.key)) for _, each in (found[0], found[-1]))
        offered = kind == "user" or (kind == "call" and not mention.key)
        plain = mention.tags[0].endswith("token") and value.isalpha()
        alike = bool(parameter.examples) and rough_shape(value) in parameter.examples
        return keyed + 2.5 * offered - (2 if value.islower() else 1) * plain + 2 * alike, found[-1][0]

    def _features(self, name: str, mentions: Mentions, taken: set[str]) -> dict[str, list[str]]:
        """With those that carry over to a parameter that training never saw."""
        features, parameter = super()._features(name, mentions, taken), self._parameter
        cues = {f"{cue} {word}" for word in parameter.words for cue in ("after", "soon after")}
        examples = {shape(value.lower()) for value, _ in parameter.documented if isinstance(value, str)}
        for value, found in mentions.items():
            looks, (place, mention) = rough_shape(value), found[0]
            source = self._readings[place].event
            features[value] += [f"{word} looks {looks}" for word in parameter.words]
            features[value] += [
                f"looks {looks} {mention.tags[0] if not mention.key else 'result'}",
                f"cued {any(not cues.isdisjoint(each.tags) for _, each in found[:3])}",
                f"like the example {bool(examples)} {looks in parameter.examples} {shape(value.lower()) in examples}",
                f"key {_fit(parameter.words, name_stems(found[-1][1].key))} {value in self._tried}",
                f"promise {round(self._promise(found)[0])} {value in self._tried}",
                f"whole result {source.text == value} {overlap(parameter.words, name_stems(source.tool))}",
                f"key in tool {overlap(name_stems(mention.key), name_stems(self._tool) | parameter.words)}",
                f"described {value.lower() in parameter.description}",
            ]
        return features


def identity(value: Any) -> Any:
    """Equal for values that are the same in JSON, where 1 is 1.0 and is not true."""
    if isinstance(value, bool | list | dict):
        return (json.dumps(value, sort_keys=True),)
    return value


def _fit(name: frozenset[str], key: frozenset[str]) -> int:
    """From 0 to 3. For "order id", the key "orders" fits better than "item id"."""
    return 3 if key and key <= name else min(overlap(name, key), 1) + (name <= key)
