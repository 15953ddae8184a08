"""What someone who holds a model folder can confirm by hashing a guess."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from nextmove.conversation.events import Event
from nextmove.conversation.states import State
from nextmove.evaluate.vocabulary import fewest_tasks
from nextmove.labelled.fit import fit_classifier
from nextmove.model.answerers.classifier import Sample
from nextmove.model.engine import open_engine
from nextmove.model.folder import BASELINES, HEAD, STACK
from nextmove.model.handmade.features import Featurizer
from nextmove.model.scorer import options_of
from nextmove.model.textual.cues import Recent
from nextmove.train import train
from tests.support.logged import reply, turn, user

REGULAR, EVERYONE = "Zebulon Quarrington", "kindly check"


@pytest.mark.slow
def test_a_regular_customers_name_cannot_be_confirmed(settings, tmp_path, monkeypatch):
    def episode(task):
        name = REGULAR if task % 8 == 0 else f"Guest{task}"
        messages = [user(f"{name} {EVERYONE}"), *turn(("find", {"name": name}, name)), reply(f"Hello {name}")]
        return {"task_id": str(task), "messages": messages}

    monkeypatch.setattr("nextmove.training.handmade.fit._MIN_STEPS", 1)
    (log := tmp_path / "log.json").write_text(json.dumps([episode(task) for _ in range(2) for task in range(25)]))
    train([log], folder := tmp_path / "model", settings)
    featurize = Featurizer(open_engine(folder, "cpu").encoder, ())

    def confirmed(file, key, terms_of, guess):
        own, any_text = (terms_of((Event("user", text),)) for text in (guess, "other words"))
        return np.isin(np.setdiff1d(own, any_text), load_file(folder / file)[key]).any()

    def cues(events):
        return Recent().advanced(events).cues().terms

    def terms(events):
        return featurize(State(tuple(e._replace(text=e.text.lower()) for e in events)), options_of([])).terms

    for stored in [(BASELINES, "tfidf.features", cues), (STACK, "vocabulary", cues), (HEAD, "vocabulary", terms)]:
        assert confirmed(*stored, EVERYONE) and not confirmed(*stored, REGULAR)
    assert not any(b"quarri" in file.read_bytes().lower() for file in folder.glob("*.*"))


def test_the_spread_that_a_word_needs_grows_with_the_tasks():
    assert [*map(fewest_tasks, (5, 25, 74, 10_000))] == [3, 5, 9, 20]


def test_a_learned_question_keeps_no_term_of_one_or_two_rows():
    vectors = np.eye(6, dtype=np.float32)
    samples = [Sample(vectors[n], np.array([1, 10 + n // 3, 20 + n // 2, 30 + n]), n, False) for n in range(6)]
    classifier, *_ = fit_classifier(samples, np.arange(6) % 2, 2)
    assert classifier.vocabulary.tolist() == [1, 10, 11]
    assert classifier.rarity == pytest.approx(1 + np.log(7 / np.array([7, 4, 4, 2])))
