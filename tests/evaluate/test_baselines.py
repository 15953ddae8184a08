from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load, save

from nextmove.conversation.events import Event, Tool
from nextmove.data.episodes import Episode
from nextmove.evaluate import baselines
from nextmove.evaluate.baselines import Baselines, counts_agreement, fit_baselines

pytestmark = pytest.mark.filterwarnings("error")


def run(task, request, *calls, tools="ab", successful=True):
    events = (Event("user", request), *(Event("call", "ok", tool, "{}") for tool in calls))
    return Episode(str(task), str(task), events, tuple(map(Tool, tools)), successful)


def fitted(episodes):
    return Baselines(load(save(fit_baselines(episodes))))


def test_counts_by_hand():
    model = fitted([run(1, "x", "a", "b"), run(2, "x", "a"), run(3, "x", "b", "b", successful=False)])
    predicted = model.predict(run(4, "x", "a", "b"))
    prior = (2 + 1 / 3) / 4
    assert predicted["most_frequent"] == [(pytest.approx(prior), True), (pytest.approx(prior), False)]
    assert predicted["counts"] == [(pytest.approx(1 - (1 - prior) / 27), True), (pytest.approx(1 - 2 / 3 / 8), True)]
    assert model.predict(run(4, "x", "b", "a"))["counts"][1] == (pytest.approx(prior), True)  # backs off to nothing


def test_asides_and_system_messages_are_not_steps():
    plain = run(1, "x", "a", "b")
    user, a, b = plain.events
    model = fitted([plain])
    noisy = replace(plain, events=(Event("system", "s"), user, a, Event("aside", "hm"), b))
    assert model.predict(noisy) == model.predict(plain)


@pytest.mark.parametrize("tools", ["ab", "abc"])
def test_tfidf_reads_words_and_stores_none(tools):
    episodes = [run(f"{tool}{n}", f"secret{tool} \ud83d", tool, tools=tools) for tool in tools for n in range(5)]
    model = fitted(episodes)
    assert all(model.predict(episode)["tfidf"][0][1] for episode in episodes)
    assert b"secret" not in save(fit_baselines(episodes))


def test_only_offered_actions_are_chosen():
    model = fitted([run(1, "x", "a"), run(2, "x", "a"), run(3, "y", "b")])
    assert all(rows[0][1] for rows in model.predict(run(4, "x", "b", tools="b")).values())
    assert all(rows[0][0] == 0.5 for rows in model.predict(run(4, "x", "z\ud83d", tools=["z\ud83d"])).values())


@pytest.mark.parametrize("actions", ["", "a", "ab", "abcdefghijklmnopqrstuvwxyz"])
def test_tiny_logs(actions):
    predicted = fitted([run(action, "", action) for action in actions]).predict(run(0, "new", "a", "b"))
    assert [len(rows) for rows in predicted.values()] == [2, 2, 2]
    assert all(0 < top <= 1 for rows in predicted.values() for top, _ in rows)


def test_the_sample_is_bounded_fixed_and_drawn_from_the_whole_log(monkeypatch):
    monkeypatch.setattr(baselines, "_DECISIONS", 100)
    episodes = [run(n, "x", "ab"[n >= 500]) for n in range(1000)]
    weights = fit_baselines(iter(episodes))
    assert save(weights) == save(fit_baselines(episodes))
    assert weights["counts"][:, 2].sum() == 4 * 100
    assert np.abs(weights["counts"][:, 2] - 50).max() < 15


def test_counts_agreement_never_sees_the_scored_fold():
    episodes = [run(0, "x", "a"), run(1, "x", "a"), run(1, "x", "a"), run(2, "x", "b")]
    episodes += [run(2, "x", "b", successful=False)] * 5
    assert [counts_agreement(episodes, int, scored) for scored in ({0}, {2}, {0, 2}, ())] == [1, 0, 0.5, 0]
    assert counts_agreement([run(0, "x", "a"), run(1, "x", "b")], int, {0, 1}) == 0
