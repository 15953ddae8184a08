from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics

from nextmove.evaluate.metrics import done_figures, figures, intervals


def test_figures_by_hand():
    assert figures([0.95, 1.0, 0.65, 0.3], [1, 1, 0, 1]) == pytest.approx(
        {
            "accuracy": 0.75,
            "ece": (0.05 + 0.65 + 0.7) / 4,
            "brier": (0.05**2 + 0.65**2 + 0.7**2) / 4,
            "aurc": (1 / 3 + 1 / 4) / 4,
            "aurc_random": 0.25,
            "coverage_at_5_risk": 0.5,
        }
    )


def test_a_tie_counts_as_the_mean_of_its_orders():
    orders = list(permutations([1, 0, 0]))
    mean = np.mean([figures([0.9, 0.8, 0.7, 0.6], [1, *order])["aurc"] for order in orders])
    for order in orders:
        tied = figures([0.9, 0.5, 0.5, 0.5], [1, *order])
        assert (tied["aurc"], tied["coverage_at_5_risk"]) == pytest.approx((mean, 0.25))


def test_coverage_is_the_largest_cut_within_the_risk():
    assert figures(np.linspace(1, 0.5, 20), [0] + [1] * 19)["coverage_at_5_risk"] == 1
    assert figures(np.linspace(1, 0.5, 19), [0] + [1] * 18)["coverage_at_5_risk"] == 0


def test_done_figures_match_scikit_learn():
    rng = np.random.default_rng(0)
    probability = rng.random(300).round(1)
    truth, said = rng.random(300) < probability, probability >= 0.5
    assert done_figures(probability, truth) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, said),
            "ece": figures(np.maximum(probability, 1 - probability), said == truth)["ece"],
            "brier": metrics.brier_score_loss(truth, probability),
            "precision": metrics.precision_score(truth, said),
            "recall": metrics.recall_score(truth, said),
            "auroc": metrics.roc_auc_score(truth, probability),
            "base_rate": truth.mean(),
        }
    )


def test_undefined_figures_are_none():
    scored = done_figures([0.1, 0.2], [0, 0])
    assert [name for name in scored if scored[name] is None] == ["precision", "recall", "auroc"]
    assert done_figures([], []) == dict.fromkeys(scored)
    spans = intervals(done_figures, ["a", "b"], [0.1, 0.2], [0, 0], draws=20)
    assert (spans["auroc"], spans["accuracy"]) == (None, (1, 1))
    assert intervals(figures, ["a", "a"], [0.6, 0.7], [0, 1])["accuracy"] is None


def test_intervals_draw_whole_tasks():
    tasks, correct = [str(task) for task in range(100)], [0, 1] * 50
    span = intervals(figures, tasks, [0.5] * 100, correct)["accuracy"]
    assert span == pytest.approx((0.402, 0.598), abs=0.015)  # 1.96 standard errors
    assert intervals(figures, tasks * 5, [0.5] * 500, correct * 5)["accuracy"] == span
