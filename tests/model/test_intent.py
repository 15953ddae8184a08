import re
import subprocess
import sys
import tomllib
import zlib
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, load_file, save

from nextmove.model.encoder.encoder import DEFAULT_ENCODER
from nextmove.model.folder import INTENTS
from nextmove.model.routing.intent import Intents, fit_intents
from nextmove.model.shipped import SHIPPED

TRAINING = tomllib.loads(files("nextmove.model.routing").joinpath("wordings.toml").read_text(encoding="utf-8"))
HELD_OUT = tomllib.loads(Path(__file__).with_name("held_out_wordings.toml").read_text(encoding="utf-8"))


def random_embed(texts):
    vectors = np.stack([np.random.default_rng(zlib.crc32(text.encode())).normal(size=32) for text in texts])
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(scope="module")
def intents(real_embed):
    """As the base model ships them, and every model on its encoder copies them."""
    return Intents(load_file(SHIPPED[DEFAULT_ENCODER] / INTENTS), real_embed)


def label(intents, kind, text):
    if kind == "choice":
        return "next_action" if intents.asks_next_action(text) > 0.5 else "other"
    if kind == "option":
        return "reply" if intents.means_reply(text) > 0.5 else "other"
    return intents.completion(text)


@pytest.mark.parametrize(
    ("kind", "expected", "floor"),
    [
        ("choice", "next_action", 0.78),
        ("choice", "other", 0.9),
        ("noul", "done", 0.85),
        ("noul", "not_done", 0.78),
        ("noul", "other", 0.9),
        ("option", "reply", 0.75),
        ("option", "other", 0.9),
    ],
)
def test_recall_on_held_out_wordings(intents, kind, expected, floor):
    assert np.mean([label(intents, kind, text) == expected for text in HELD_OUT[kind][expected]]) >= floor


def test_held_out_polarity_is_rarely_reversed(intents):
    opposites = {"done": "not_done", "not_done": "done"}
    reversals = [intents.completion(text) == opposites[side] for side in opposites for text in HELD_OUT["noul"][side]]
    assert np.mean(reversals) <= 0.05


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The agent's task is finished.", "done"),
        ("The agent's task isn\N{RIGHT SINGLE QUOTATION MARK}t finished.", "not_done"),
        ("The agent has steps left.", "not_done"),
        ("The agent has no steps left.", "done"),
        ("isTaskComplete", "done"),
        ("Is the task done or not?", "done"),
        ("Decide whether or not the task is complete.", "done"),
        ("True or false: the task is complete.", "done"),
        ("Yes/no: does the agent have steps left?", "not_done"),
    ],
)
def test_negation_sets_the_polarity(intents, text, expected):
    assert intents.completion(text) == expected


@pytest.mark.parametrize(
    ("point", "expected"),
    [
        ("Has the agent finished all that it was asked?", "done"),
        ("Decide whether the agent has more work ahead.", "not_done"),
        ("Was the agent polite to the customer?", "other"),
    ],
)
@pytest.mark.parametrize("layout", ["{} {} {}", "role: {}\nquestion: {}\nnote: {}"])
def test_asides_do_not_outvote_the_point(intents, layout, point, expected):
    text = layout.format("You watch over a shop's assistant.", point, "Do not count a step that failed as finished.")
    assert intents.completion(text) == expected


@pytest.mark.parametrize(
    "ending", ["was called most recently", "failed just now", "is dangerous", "must not be used", "costs the most"]
)
def test_other_questions_about_tools_score_low(intents, ending):
    assert intents.asks_next_action(f"Which tool {ending}?") < 0.2


@pytest.mark.parametrize("text", ["", "?", "lorem ipsum. " * 10_000], ids=["empty", "punctuation", "huge"])
def test_meaningless_text_matches_nothing(intents, text):
    assert {label(intents, kind, text) for kind in HELD_OUT} == {"other"}


def test_no_held_out_wording_is_trained_on():
    def bare(wordings):
        texts = (text for classes in wordings.values() for texts in classes.values() for text in texts)
        return {" ".join(re.findall(r"[^\W_]+", text.lower())) for text in texts}

    shared = bare(TRAINING) & bare(HELD_OUT)  # named, so that a failure shows these and not the rest
    assert not shared


@pytest.mark.slow
def test_fit_is_deterministic_and_small_for_any_encoder():
    stored = save(fit_intents(random_embed))
    assert stored == save(fit_intents(random_embed))
    assert len(stored) < 2_000_000
    intents = Intents(load(stored), random_embed)
    assert intents.asks_next_action("Which tool should the agent call next?") > 0.5
    assert intents.completion("Is the task done?") == "done"
    assert intents.means_reply("respond to user") > 0.5


def test_fit_embeds_one_bounded_batch():
    batches = []
    fit_intents(lambda texts: batches.append(len(texts)) or random_embed(texts))
    assert len(batches) == 1
    assert batches[0] <= 2600


@pytest.mark.xfail(strict=True, reason="with the wordings about loops, a new encoder has nearly 2,600 phrases to embed")
def test_fit_embeds_at_most_2500_phrases():
    assert len(fit_intents(random_embed)["anchors"]) <= 2500


def test_importing_needs_no_training_library():
    code = "import sys, nextmove.model.routing.intent; assert not {'sklearn', 'scipy', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
