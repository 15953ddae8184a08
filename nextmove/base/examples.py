"""What the base model is shown: a sample of each source's decisions, disguised, and some with the right tools gone."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from random import Random

from nextmove.base.disguises import resized, reworded
from nextmove.base.sources.requests import lacks_a_value
from nextmove.base.written.phrases import phrases
from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import State, through_router
from nextmove.data.episodes import Decision, Episode
from nextmove.model.scorer import REPLIES, options_of
from nextmove.training.examples import Example

ONLY_CALL = "only call"  # the source of a first decision whose tool serves the whole request
_REWORDED, _RESIZED, _NO_SCHEMAS, _NO_SYSTEM = 0.15, 0.4, 0.2, 0.15
_AS_ROUTER, _AFTER_REPLY, _UNSERVED = 0.25, 0.08, 0.5
_FEW = 3
_APOLOGY = re.compile(r"\b(?:unable to|can(?:'|no)t|don't have|not able)\b", re.IGNORECASE)
_QUESTION = re.compile(r"\?|\b(?:please (?:provide|confirm|tell|give)|I(?:'ll| will)? need)\b", re.IGNORECASE)


def examples_of(
    episode: Episode, group: str, later: float, strangers: Sequence[Tool], rng: Random, *, whole_catalog: bool = False
) -> Iterator[Example]:
    """The first decision, and the share `later` of the others. A `whole_catalog` covers the episode's subject."""
    episode = reworded(episode, rng) if rng.random() < _REWORDED else episode
    called = {event.tool for event in episode.events if event.tool}
    unused = [tool for tool in episode.tools if tool.name not in called]
    episode = resized(episode, strangers, rng) if rng.random() < _RESIZED else episode
    with_schemas, with_system = rng.random() > _NO_SCHEMAS, rng.random() > _NO_SYSTEM

    def example(seen: int, tools: Sequence[Tool], action: str, done: bool, reply: str, source: str) -> Example:
        events = tuple(event for event in episode.events[:seen] if with_system or event.kind != "system")
        state = through_router(events) if source == "router" else State(events, tools=tuple(tools) * with_schemas)
        options, kind = options_of(tools), REPLIES.index(reply) if reply else -1
        return Example(group, state, options, len(options), action, done, source, sampled=True, reply=kind)

    for number, decision in enumerate(episode.decisions()):
        position, action, done = decision
        if number and rng.random() > later:
            continue
        if lacks_a_value(episode) and number == 0 and len(called) > 1:
            continue  # one value cut from a long request hardly shows, so the head would only learn to hedge
        form = "router" if rng.random() < _AS_ROUTER else "chat"
        if number == 0 and called == {action}:
            form = ONLY_CALL
        yield example(position, episode.tools, action, done, _kind_of_reply(episode, decision), form)
        if action == REPLY and rng.random() < _AFTER_REPLY:
            yield example(position + 1, episode.tools, action, done, "", "after reply")
        if number == 0 and action != REPLY and unused and _is_one_job(episode) and rng.random() < _UNSERVED:
            # An agent with a whole catalog for the subject would look around before it gave up.
            most = min(len(unused), _FEW) if whole_catalog else len(unused)
            left = rng.sample(unused, rng.choice((1, most, rng.randint(1, most))))
            yield example(position, left * (rng.random() > 0.03), REPLY, False, "cannot", "made up")
            # The same list with the right tool in it, or its length would tell.
            right = [tool for tool in episode.tools if tool.name == action]
            yield example(position, right + left[1:], action, False, "", "made up")


def _is_one_job(episode: Episode) -> bool:
    """In a real agent's log, another tool of the catalog might well have done for a start."""
    return all(event.kind != "system" or len(event.text) < 400 for event in episode.events)


@cache
def _refusals() -> frozenset[str]:
    return frozenset(text for each in phrases().values() for kind in ("cannot", "offer_human") for text in each[kind])


def _kind_of_reply(episode: Episode, decision: Decision) -> str:
    """Model-labelled, from the wording and from what came next. Empty for a call."""
    if decision.action != REPLY:
        return ""
    before, said = episode.events[decision.position - 1], episode.events[decision.position].text
    if said in _refusals() or (before.kind == "user" and _APOLOGY.search(said[:120])):
        return "cannot"
    following = [event.kind for event in episode.events[decision.position + 1 :][:2]]
    answered = before.kind == "user" and following == ["user", "call"] and len(said) < 200
    return "ask" if not decision.done and (_QUESTION.search(said) or answered) else "answer"
