from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import nextmove
from nextmove import NextmoveError
from nextmove.calibrate import calibrate
from nextmove.calibration.temperatures import cross_fitted, fit_temperature
from nextmove.evaluate.metrics import DEFAULT_LIMITS
from nextmove.evaluate.predictions import Prediction
from nextmove.model.arrays import softmax
from nextmove.model.folder import Temperatures, read_manifest, write_manifest
from tests.conftest import QUESTIONS, contents, run_command


class GivenLogits(ClassifierMixin, BaseEstimator):
    def fit(self, logits, labels):
        self.classes_ = np.unique(labels)
        return self

    def decision_function(self, logits):
        return logits

    def predict(self, logits):
        return logits.argmax(1)


def sample(temperature, rows=1000):
    rng = np.random.default_rng(0)
    logits = rng.normal(scale=3, size=(rows, 6))
    return logits, (logits / temperature + rng.gumbel(size=logits.shape)).argmax(1)


@pytest.mark.parametrize("temperature", [0.6, 2.5])
def test_the_fit_matches_scikit_learn(temperature):
    logits, labels = sample(temperature)
    frozen = FrozenEstimator(GivenLogits().fit(logits, labels))
    reference = CalibratedClassifierCV(frozen, method="temperature").fit(logits, labels)
    fitted = fit_temperature(list(logits), labels)
    np.testing.assert_allclose(softmax(logits / fitted), reference.predict_proba(logits), atol=1e-4)
    assert fitted == pytest.approx(temperature, rel=0.1)


def test_no_task_is_scaled_by_a_fit_to_its_own_labels():
    logits, labels = sample(2, rows=100)
    rows = [Prediction(f"task {n % 10}", logits[n], labels[n], logits[n, 0], labels[n] == 0) for n in range(100)]
    relabelled = [row._replace(action=0, done=True) if row.task == "task 0" else row for row in rows]
    before, after = cross_fitted(rows), cross_fitted(relabelled)
    assert np.array_equal(before[0].choice, after[0].choice) and before[0].done_logit == after[0].done_logit
    assert not np.allclose(before[1].choice, after[1].choice)


def test_it_repairs_both_temperatures_and_leaves_out_training_tasks(own_folder, log, new_log, states):
    manifest = read_manifest(own_folder)
    write_manifest(own_folder, replace(manifest, temperatures=Temperatures(10, 10)))
    unsure = nextmove.load(own_folder, device="cpu")
    result = calibrate(own_folder, [log, new_log], None, "cpu", DEFAULT_LIMITS, strict=False)
    assert (result.left_out, result.decisions) == (len(manifest.trained_tasks), len(states))
    for head in ("choice", "done"):
        assert result.after[head]["ece"] < result.before[head]["ece"] / 2
    assert result.new.choice != result.new.done
    assert read_manifest(own_folder).temperatures == result.new
    repaired = nextmove.load(own_folder, device="cpu")
    assert repaired.name != unsure.name
    assert (
        repaired.ask(states[0], QUESTIONS)["next"]["confidence"]
        > unsure.ask(states[0], QUESTIONS)["next"]["confidence"]
    )


@pytest.mark.slow
def test_a_miss_is_stated_and_under_strict_changes_nothing(own_folder, new_log):
    before = contents(own_folder)
    strict = run_command("calibrate", own_folder, new_log, "--max-brier", 0, "--strict")
    assert strict.returncode == 1 and "MISSES the limit of 0." in strict.stdout
    assert contents(own_folder) == before
    lenient = run_command("calibrate", own_folder, new_log, "--max-brier", 0)
    assert lenient.returncode == 0 and "MISSES" in lenient.stdout and "meets the limit of 0.129" in lenient.stdout
    assert contents(own_folder) != before


def test_the_training_logs_are_refused(own_folder, log):
    with pytest.raises(NextmoveError, match=r"too few tasks.*leaving out \d+ that training saw"):
        calibrate(own_folder, [log], None, "cpu", DEFAULT_LIMITS, strict=False)
