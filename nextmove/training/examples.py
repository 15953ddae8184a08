"""What the head is shown: each logged decision, in both forms of state, and some made-up ones about unseen tools."""

import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.conversation.failures import decoded, scalars
from nextmove.conversation.states import State, through_router
from nextmove.data.episodes import Episode
from nextmove.data.logs import Logs
from nextmove.model.arrays import Floats
from nextmove.model.handmade.features import Featurizer, request_passage
from nextmove.model.scorer import Option, describe, options_of
from nextmove.model.words import literals, readable, stems, without_literals
from nextmove.training.distractors import Stranger, strangers

FOLDS = 5
MANY_TASKS = 150  # fewer are quickly memorised
_DISTRACTORS, _SHORT_LIST = 4, 10
_ROUTER_SHARE = 0.5
_NO_SYSTEM_SHARE = 0.2  # many clients leave the system prompt out of the state
_AFTER_REPLY_SHARE = 0.25
_STRAY_SHARE = 0.25
_DETOURS = 400
_SAME_JOB = 0.4  # of the way from the usual cosine of two tools to 1


class Example(NamedTuple):
    task: str
    state: State
    options: list[Option]  # the episode's own, and then distractors
    own_options: int
    action: str
    done: bool
    source: str  # "chat", "router", "after reply", "stray" or "made up"
    sampled: bool  # part of a fair sample of the agent's work
    reply: int = -1  # its place in REPLIES, where that is known


def assign_folds(tasks: set[str], seed: int) -> dict[str, int]:
    shuffled = random.Random(seed).sample(sorted(tasks), len(tasks))
    return {task: place % FOLDS for place, task in enumerate(shuffled)}


def value_stems(episodes: Iterable[Episode]) -> set[str]:
    """The words of all that calls were given, and of the names, addresses and quotations that users wrote."""
    found = set[str]()
    for episode in episodes:
        for event in readable(episode.events):
            if event.kind == "call":
                found.update(stems(" ".join(scalars(decoded(event.arguments)))))
            elif event.kind == "user":
                found.update(stems(" ".join(value for _, value in literals(event.text))))
    return found


class Examples:
    def __init__(self, logs: Logs, featurize: Featurizer, rng: random.Random) -> None:
        self._encoder, self._tools, self._rng = featurize.encoder, featurize.tools, rng
        self._detour_share = _DETOURS / (logs.decisions / 3)  # about a third of the decisions are replies
        # With few tasks, strays teach the head to overlook calls that matter.
        self._stray_share = _STRAY_SHARE if len(logs.tasks) >= MANY_TASKS else 0
        self._reads: dict[str, Event] = {}  # the latest call of each tool that only reads
        # A stranger that does what a known tool does would be a wrong label, not a distractor.
        others, known = strangers(), self._vectors(self._tools.values())
        vectors = self._vectors(other.tool for other in others)
        usual = np.median(known @ vectors.T)  # encoders differ in how near unrelated texts lie
        self._strangers = [
            (other, vector)
            for other, vector in zip(others, vectors, strict=True)
            if other.tool.name not in self._tools and (known @ vector).max() < usual + _SAME_JOB * (1 - usual)
        ]

    def of(self, episode: Episode) -> Iterator[Example]:
        rng, others, own = self._rng, self._distractors(episode), options_of(episode.tools)
        if len(own) < _SHORT_LIST and rng.random() < 0.5:  # or the head would never see such a list as it is served
            others = []
        options = own + [(other.tool.name, other.tool.description) for other in others]
        keep_system, strays = rng.random() > _NO_SYSTEM_SHARE, self._strays(episode)
        for position, action, done in episode.decisions():
            events = tuple(event for event in episode.events[:position] if keep_system or event.kind != "system")
            sampled = position not in episode.unsampled
            example = Example(episode.task, State(events), options, len(own), action, done, "chat", sampled)
            yield example
            if rng.random() < _ROUTER_SHARE:
                yield example._replace(state=through_router(events), source="router")
            if strays and self._stray_share and rng.random() < self._stray_share:
                yield _after_stray(example, rng.choice(strays), rng)
            if action == REPLY and rng.random() < _AFTER_REPLY_SHARE:
                yield _after_reply(example, episode.events[position], rng)
            if others and action == REPLY and rng.random() < self._detour_share:
                yield from _detour(example, others[0], rng)

    def _distractors(self, episode: Episode) -> list[Stranger]:
        """One at random, and those nearest to the user's words: in a large catalog it is they that take probability."""
        texts = (event.text for event in readable(episode.events) if event.kind == "user")
        requests = [request_passage(without_literals(text)) for text in texts]
        if not self._strangers or not requests:
            return []
        pool, vectors = zip(*self._rng.sample(self._strangers, len(self._strangers)), strict=True)
        asked = np.stack([each.vector for each in self._encoder.encode(requests)])
        nearness = (np.stack(vectors)[1:] @ asked.T).max(1)
        return [pool[0], *(pool[1 + place] for place in np.argsort(-nearness)[: _DISTRACTORS - 1])]

    def _strays(self, episode: Episode) -> list[Event]:
        """Reads from other episodes that this one is offered and has no use for."""
        calls = {event.tool: event for event in episode.events if event.kind == "call"}
        self._reads |= {
            name: call for name, call in calls.items() if name in self._tools and self._tools[name].read_only
        }
        return [self._reads[tool.name] for tool in episode.tools if tool.name in self._reads and tool.name not in calls]

    def _vectors(self, tools: Iterable[Tool]) -> Floats:
        return np.stack([each.vector for each in self._encoder.encode([*map(describe, tools)])])


def _after_stray(example: Example, stray: Event, rng: random.Random) -> Example:
    """A gate makes needless lookups that the logged agent never did, and the task must go on after one."""
    events = example.state.events
    asked = max(place for place, event in enumerate(events) if event.kind == "user")
    place = rng.choice([asked + 1, len(events)])
    stray = stray._replace(text=rng.choice([stray.text, "[]"]))
    return example._replace(state=State((*events[:place], stray, *events[place:])), source="stray")


def _after_reply(example: Example, reply: Event, rng: random.Random) -> Example:
    """People also ask whether the task is done once the agent has replied, which is no decision of the log."""
    events = (*example.state.events, reply)
    state = through_router(events) if rng.random() < _ROUTER_SHARE / 2 else State(events)
    return example._replace(state=state, source="after reply")


def _detour(example: Example, other: Stranger, rng: random.Random) -> Iterator[Example]:
    """The user asks for what only an unseen tool does. Logs alone never show that such a tool can be right."""
    events = example.state.events
    asked = [place for place, event in enumerate(events) if event.kind == "user"]
    events = (*events[: rng.choice([asked[0], asked[-1]])], Event("user", rng.choice(other.requests)))
    answered = (*events, Event("call", other.result, other.tool.name, "{}"))
    without = [option for option in example.options if option[0] != other.tool.name]
    as_router = rng.random() < _ROUTER_SHARE / 2
    for seen, options, action in (
        (events, example.options, other.tool.name),
        (events, without, REPLY),  # so that the tool's presence decides, and not the request's words
        (answered, example.options, REPLY),
    ):
        state = through_router(seen) if as_router else State(seen)
        yield example._replace(state=state, options=options, action=action, source="made up")
