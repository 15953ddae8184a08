import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import nextmove
from nextmove.conversation.events import Event
from nextmove.conversation.states import State, chat_state
from nextmove.data.synthetic import TOOLS
from nextmove.model.engine import open_engine
from nextmove.model.handmade import columns
from nextmove.model.memories import Memories
from nextmove.model.scorer import options_of
from nextmove.model.textual.scorer import head_scorer
from nextmove.model.words import readable
from tests.conftest import QUESTIONS

SAID = [Event("user", f"message {number}") for number in range(12)]


class Recorder:
    """Its memory is the events themselves."""

    def __init__(self, **settings):
        self.read, self.after = [], Memories(tuple, self.advance, **settings)

    def advance(self, memory, events):
        self.read.append(len(events))
        return (*memory, *events)


def test_only_what_follows_the_longest_known_prefix_is_read():
    recorder, edited = Recorder(), [*SAID[:4], Event("user", "edited"), *SAID[5:]]
    for events in (SAID[:3], SAID[:10], SAID[:10], SAID, edited, edited[:6], []):
        assert recorder.after(events) == tuple(events)
    assert recorder.read == [3, 7, 2, 9, 3]


def test_the_memories_stay_within_their_budget():
    recorder = Recorder(budget=200_000)
    for number in range(50):
        recorder.after([Event("user", f"{number}"), *SAID])
        assert 0 < recorder.after.size <= 200_000
    recorder.after([Event("user", "49"), *SAID])
    assert len(recorder.read) == 50
    recorder.after([Event("user", "0"), *SAID])
    assert len(recorder.read) == 51


@pytest.fixture(scope="module", params=[1, 2], ids="generation {}".format)
def featurizer(request, private_cache):
    """With all the facts of a base model."""
    base = open_engine(None, "cpu")
    manifest = replace(base.manifest, generation=request.param, tools=tuple(TOOLS))
    return lambda: head_scorer(manifest).featurizer(base.folder, manifest, base.encoder)


@pytest.fixture
def events(decisions):
    """Episodes end to end, with more of each kind than the window holds."""
    last = {events[:2]: events for events, _ in decisions}
    joined = [event for events in last.values() for event in events]
    joined *= 1 + 700 // len(joined)
    return [event._replace(text=f"{event.text} on 9{place}") for place, event in enumerate(joined[:700])]


def assert_same(featurize, other, state, other_state=None):
    options = options_of(TOOLS)
    for ours, theirs in zip(featurize(state, options)[:-1], other(other_state or state, options)[:-1], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_advancing_equals_reading_afresh_through_edits_and_branches(featurizer, events):
    rng, advancing, conversations = random.Random(0), featurizer(), [(), ()]
    for _ in range(40):
        side = rng.randrange(2)
        past = [*conversations[rng.choice([side, side, 1 - side])]]  # sometimes it goes on from the other
        if past and rng.random() < 0.3:
            past[rng.randrange(len(past))] = rng.choice(events)
        conversations[side] = (*past, *events[len(past) : len(past) + rng.randint(1, 3)])
        assert_same(advancing, featurizer(), State(conversations[side], ordered=rng.random() < 0.8))


def test_what_leaves_the_window_leaves_no_trace(featurizer, events):
    advancing = featurizer()
    for count in (*range(100, 690, 45), *range(690, 700)):
        last = advancing(state := State(tuple(events[:count])), options_of(TOOLS))
    within = readable(state.events)
    assert last.truncated and len(within) < count - 50
    assert_same(advancing, featurizer(), state, State(tuple(within)))


def test_threads_that_share_a_model_get_the_answers_of_one(folder, model, decisions):
    states, shared = [chat_state(events) for events, _ in decisions[:40]], nextmove.load(folder, device="cpu")
    with ThreadPoolExecutor(4) as pool:
        together = [*pool.map(lambda state: shared.ask(state, QUESTIONS)["next"]["probabilities"], states)]
    assert together == [pytest.approx(model.ask(it, QUESTIONS)["next"]["probabilities"], abs=2e-4) for it in states]


def test_stored_heads_find_as_many_columns_as_they_read():
    tables = columns.STATE, columns.PAIR, columns.BASE_STATE, columns.BASE_PAIR
    assert [len(set(names)) for names in tables] == [*map(len, tables)] == [49, 94, 80, 235]
