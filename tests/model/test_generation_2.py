"""What generation 2 reads in the place of lists of words."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.states import State
from nextmove.model.encoder.encoder import DEFAULT_ENCODER
from nextmove.model.engine import engine_of, open_engine
from nextmove.model.folder import JUDGMENTS
from nextmove.model.handmade import word_lists
from nextmove.model.handmade.features import request_passage
from nextmove.model.scorer import options_of
from nextmove.model.shipped import SHIPPED
from nextmove.model.textual.features import TextualFeaturizer
from nextmove.model.textual.judgments import LearnedJudgments
from nextmove.model.words import stems

TOOLS = [Tool(name, name.replace("_", " ")) for name in ("hire_boat", "licence_valid", "deposit_paid", "sell_bait")]
PROMPT = "hire boat:\n1. The licence must be valid.\n2. The deposit must be paid.\n\nsell bait:\nAnyone may buy it."
ASKED = (Event("system", PROMPT), Event("user", "hire boat"))


@pytest.fixture
def facts(model):
    featurize = TextualFeaturizer(engine_of(model).encoder, TOOLS)

    def named(*events):
        found = featurize(State((*ASKED, *events)), options_of(TOOLS))
        state = dict(zip(featurize.state_columns, found.state_facts, strict=True))
        return state | dict(zip(featurize.pair_columns, found.pair_facts[1:].T, strict=True))

    return named


@pytest.fixture(scope="module")
def judgments():
    return LearnedJudgments(load_file(SHIPPED[DEFAULT_ENCODER] / JUDGMENTS))


def test_a_procedure_names_its_checks_until_they_are_made(facts):
    before, after = facts(), facts(Event("call", "true", "licence_valid", "{}"))
    assert before["has procedure"].tolist() == [1, 0, 0, 1]
    assert (before["unmet in procedure"] > 0.1).tolist() == [False, True, True, False]
    assert (after["unmet in procedure"] > 0.1).tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    ("result", "verdict"), [("false", (1, 0)), ('{"valid": False}', (1, 0)), ("[]", (0, 1)), ("true", (0, 0))]
)
def test_a_result_that_is_false_or_empty_is_told(facts, result, verdict):
    found = facts(Event("call", result, "licence_valid", "{}"))
    assert (found["last false"], found["last empty"]) == verdict


def test_the_shipped_judgments_know_reads_handles_and_small_words(judgments):
    assert [*map(judgments.reads, ("get_tide_times", "listBerths", "cancel_mooring"))] == [True, True, False]
    assert [judgments.sort(name, {"type": "string"}).is_handle for name in ("berth_id", "harbour")] == [True, False]
    assert judgments.telling({*stems("please can you get me the tide")}) == {"tide"}


@pytest.mark.slow
def test_the_finder_tells_a_request_with_the_value_from_one_without(judgments):
    encoder = open_engine(None, "cpu").encoder
    requests = encoder.encode([*map(request_passage, ("What is the weather in Bergen?", "What is the weather?"))])
    city = encoder.embed(["city: The name of the city"])
    given, lacking = (judgments.nearness(city, it.tokens.codes * it.tokens.scales[:, None]) for it in requests)
    assert given > 0 > lacking


@pytest.mark.slow
def test_the_base_model_matches_none_of_generation_1s_lists(monkeypatch):
    for name in [name for name in vars(word_lists) if name.startswith("_") and name[1:].isupper()]:
        monkeypatch.setattr(word_lists, name, None)
    state = State((*ASKED, Event("reply", "Confirm?"), Event("user", "Yes, tomorrow.")), tools=tuple(TOOLS))
    assert np.isfinite(open_engine(None, "cpu").scoring(state, options_of(TOOLS)).choice).all()
