from functools import cache
from pathlib import Path

import numpy as np
import pytest

from nextmove.calibration.risk import (
    DOUBT,
    Acts,
    doubts,
    fewest_tasks,
    lowest_threshold,
    p_value,
    smallest_shortlist,
    tasks_needed,
)


def world(rng, tasks, overconfidence=1.0):
    """Tasks differ in length and in luck, and all the steps of one share its luck."""
    owners = np.repeat(np.arange(tasks), rng.integers(1, 40, tasks))
    confidence = rng.beta(4, 1, len(owners))
    luck = rng.gamma(0.5, 2, tasks)[owners]
    return Acts(owners, confidence, rng.random(len(owners)) < overconfidence * luck * (1 - confidence))


def risk_of(acts, threshold):
    wrong, made = acts.above(threshold)
    return wrong.sum() / made.sum()


@pytest.mark.parametrize("overconfidence", [1, 2.5])
def test_the_promise_is_broken_no_more_often_than_it_allows(overconfidence):
    rng = np.random.default_rng(0)
    population = world(rng, 20_000, overconfidence)
    chosen = [lowest_threshold(world(rng, 80, overconfidence), 0.1) for _ in range(200)]
    risks = {threshold: risk_of(population, threshold) for threshold in set(chosen) - {None}}
    assert sum(risks.get(threshold, 0) > 0.1 for threshold in chosen) <= 20
    assert chosen.count(None) < (40 if overconfidence == 1 else 200)  # so that never acting cannot pass


def with_busy_tasks(rng, tasks):
    """One task in thirty makes fifty times the calls of another, and errs in half of them however sure it is."""
    busy = rng.random(tasks) < 1 / 30
    owners = np.repeat(np.arange(tasks), np.where(busy, 200, 4))
    confidence = rng.beta(4, 1, len(owners))
    return Acts(owners, confidence, rng.random(len(owners)) < np.where(busy[owners], 0.5, 0.7 * (1 - confidence)))


def at_the_edge(rng, tasks):
    """Each task is all right or all wrong, a little too often at any threshold: the hardest case for the bound."""
    owners = np.repeat(np.arange(tasks), 2)
    return Acts(owners, rng.beta(5, 3, len(owners)), (rng.random(tasks) < 0.11)[owners])


def modest(rng, tasks):
    acts = world(rng, tasks, overconfidence=0.5)
    return acts._replace(confidence=0.88 * acts.confidence)


@pytest.mark.parametrize("draw", [with_busy_tasks, at_the_edge, modest])
def test_all_kinds_together_break_the_promise_no_more_often_than_it_allows(draw):
    rng = np.random.default_rng(0)
    population = draw(rng, 20_000)

    @cache
    def breaks(threshold):
        return threshold is not None and np.mean(np.divide(*population.above(threshold))) > 0.1

    chosen = [[lowest_threshold(draw(rng, 90), 0.1, doubt) for doubt in doubts(False).values()] for _ in range(200)]
    assert sum(any(map(breaks, thresholds)) for thresholds in chosen) <= 200 * DOUBT
    assert breaks(0) or draw is modest  # so that a careless threshold fails
    assert draw is at_the_edge or any(calls is not None for calls, _ in chosen)  # and never acting cannot pass


@pytest.mark.parametrize("writes", [False, True])
def test_the_kinds_share_the_doubt(writes):
    assert sum(doubts(writes).values()) == pytest.approx(DOUBT)


def test_a_model_that_is_never_very_sure_still_gets_a_threshold():
    rng = np.random.default_rng(0)
    assert sum(lowest_threshold(modest(rng, 80), 0.1) is not None for _ in range(20)) >= 16


def of_tasks(acts, tasks):
    rows = [np.flatnonzero(acts.tasks == task) for task in tasks]
    owners, kept = np.repeat(np.arange(len(rows)), [*map(len, rows)]), np.concatenate(rows)
    return Acts(owners, acts.confidence[kept], acts.wrong[kept])


def test_the_promise_holds_over_resplits_of_real_predictions():
    """The file is from scripts/save_calls.py."""
    tasks, confidence, wrong = np.loadtxt(Path(__file__).with_name("retail-calls.csv.gz"), delimiter=",").T
    acts, rng, risks = Acts(tasks.astype(int), confidence, wrong > 0), np.random.default_rng(0), []
    assert risk_of(acts, 0) > 0.15  # so that a careless threshold breaks it
    for _ in range(200):
        shuffled = rng.permutation(np.unique(acts.tasks))
        if threshold := lowest_threshold(of_tasks(acts, shuffled[:49]), 0.1):
            risks.append(risk_of(of_tasks(acts, shuffled[49:]), threshold))
    assert len(risks) > 150
    assert sum(risk > 0.1 for risk in risks) <= 20


def test_many_steps_of_a_few_tasks_prove_nothing():
    def flawless(tasks):
        return Acts(np.arange(5000) % tasks, np.full(5000, 0.99), np.zeros(5000, bool))

    assert lowest_threshold(flawless(fewest_tasks(0.1) - 1), 0.1) is None
    needed = tasks_needed(flawless(10), 10, 0.1)
    assert 25 <= needed <= 40
    assert lowest_threshold(flawless(needed), 0.1) is not None


def test_a_few_busy_tasks_cannot_hide_their_errors():
    made, wrong = np.r_[np.ones(97), [100] * 3], np.r_[np.zeros(97), [50] * 3]
    assert np.mean(wrong / made) < 0.02
    assert p_value(wrong, made, 0.1) > 0.5


def test_no_number_of_tasks_helps_a_gate_that_errs_too_often():
    assert tasks_needed(Acts(np.arange(100), np.full(100, 0.99), np.arange(100) < 20), 100, 0.1) is None


def test_a_shortlist_holds_the_tool_at_its_rate_and_is_no_longer_than_that_needs():
    rng = np.random.default_rng(0)
    masses = [smallest_shortlist([rng.random(rng.integers(1, 9)) for _ in range(60)], 0.9) for _ in range(200)]
    assert 0.9 <= np.mean(masses) < 0.93  # what is needed is uniform, so the mass is the rate
    assert smallest_shortlist([np.zeros(3)] * 5, 0.9) is None
