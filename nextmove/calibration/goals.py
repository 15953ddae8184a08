"""From held-out episodes to a goal: its head, and the least chance at which it reads."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from nextmove.console import progress
from nextmove.data.episodes import Episode
from nextmove.evaluate.replay import Rehearsal
from nextmove.gate.bill import Bill, tokens_of_tools
from nextmove.gate.goal import Goal, Stakes
from nextmove.gate.policy import Policy
from nextmove.gate.saving import is_same, saving_of, summary, typical_sizes, wanted
from nextmove.gate.wanting import PRIOR, Facts, Outlook, likeliest_reads

NEEDLESS = 1 / 3
DECISIONS = 1100  # enough for a small head and one threshold, and the time does not grow with the logs

_THRIFTS = {"cost": (1.0,), "turns": (0.0, 0.3, 1.0)}
# A read that is wanted only later could have waited, and is paid in more prompts, so the odds alone are too eager.
_WARIER = {"cost": (1.5, 2.25), "turns": ()}
_MEASURES = {"cost": "bill_saved", "turns": "turns_saved"}
_FOLDS, _PENALTY = 5, 10.0
_FLOORS, _TRIALS = ((0.1, 0.9), (0.9, 1.0)), 5  # the second range is for a cap too tight for the first
_MARGIN = 0.25  # of the way to the top of its interval, by which the share of needless reads stays under the cap


class Aim(NamedTuple):
    """What the user asks of the gate."""

    name: str  # "cost" or "turns"
    needless: float = NEEDLESS


class _Example(NamedTuple):
    fold: int
    facts: Facts
    wanted: bool


class _Trial(NamedTuple):
    goal: Goal
    found: dict[str, Any]  # a summary of savings

    @property
    def is_shown(self) -> bool:
        """Whether the bill is lower beyond chance."""
        return bool((interval := self.found["intervals"]["bill_saved"]) and interval[0] > 0)

    def is_within(self, cap: float) -> bool:
        share, interval = self.found["needless"], self.found["intervals"]["needless"]
        return bool(share + _MARGIN * ((interval[1] if interval else 1) - share) <= cap)

    def passes(self, aim: Aim) -> bool:
        return self.is_shown and self.is_within(aim.needless)


def choose_goal(aim: Aim, rehearsals: Sequence[Rehearsal], policy: Policy) -> dict[str, Any]:
    """A manifest's `gate.goal`. Each task is replayed under a head that was fitted without it."""
    folds = {task: place % _FOLDS for place, task in enumerate(sorted({each.episode.task for each in rehearsals}))}
    shown = progress(rehearsals, "Goal", len(rehearsals), "episode")
    examples = [example for each in shown for example in _examples(each, policy, folds[each.episode.task])]
    heads = {fold: _fit([each for each in examples if each.fold != fold]) for fold in set(folds.values())}
    goal = Goal(_fit(examples), stakes_in([each.episode for each in rehearsals]), 1.0, 1.0)

    def replayed(goal: Goal) -> _Trial:
        policies = {fold: replace(policy, goal=goal._replace(weights=head)) for fold, head in heads.items()}
        under = ((each.under(policies[folds[each.episode.task]]), each.episode) for each in rehearsals)
        return _Trial(goal, summary(saving_of(decide, episode, goal.stakes.results) for decide, episode in under))

    trials: list[_Trial] = []
    for thrift in _THRIFTS[aim.name]:
        trials += (latest := [*_search(replayed, goal._replace(thrift=thrift), aim.needless)])
        if all(each.is_shown or not each.is_within(aim.needless) for each in latest):
            break  # the bill held none of them back, so more thrift could only cost turns
    eager = _best(trials, aim).goal
    best = _best([*trials, *(replayed(eager._replace(thrift=thrift)) for thrift in _WARIER[aim.name])], aim)
    return aim._asdict() | {"held_out": best.found, "rule": best.goal.as_json() if best.passes(aim) else None}


def stakes_in(episodes: Sequence[Episode]) -> Stakes:
    outputs, lengths, shares = [], [], defaultdict(list)
    for episode in episodes:
        bill = Bill(episode)
        lengths.append(
            sum(at not in episode.joined and each.kind in ("call", "reply") for at, each in enumerate(episode.events))
        )
        for turn in episode.turns():
            outputs += [bill.logged(turn).output] * bool(turn.calls)
            for call in turn.calls:
                shares[call.tool].append(1 / len(turn.calls))
    return Stakes(
        catalog=round(fmean([tokens_of_tools(episode.tools) for episode in episodes] or [0])),
        output=round(fmean(outputs or [0])),
        turns_left=round(sum(length * (length - 1) / 2 for length in lengths) / max(sum(lengths), 1), 1),
        results=typical_sizes(episodes),
        turn_shares={tool: round(fmean(each), 2) for tool, each in shares.items()},
    )


def _best(trials: Sequence[_Trial], aim: Aim) -> _Trial:
    return max(trials, key=lambda each: (each.passes(aim), each.found[_MEASURES[aim.name]]))


def _search(replayed: Callable[[Goal], _Trial], goal: Goal, cap: float) -> Iterator[_Trial]:
    """Halves its way to the lowest floor that keeps to the cap, and does not raise the bill."""
    for low, top in _FLOORS:
        high = top
        for _ in range(_TRIALS):
            yield (trial := replayed(goal._replace(floor=(floor := round((low + high) / 2, 4)))))
            low, high = (low, floor) if trial.is_within(cap) and trial.found["bill_saved"] >= 0 else (floor, high)
        if high < top:
            return


def _examples(rehearsal: Rehearsal, policy: Policy, fold: int) -> Iterator[_Example]:
    """The reads that were possible before each logged call and reply."""
    episode = rehearsal.episode
    policy = replace(policy, tools={tool.name: tool for tool in episode.tools})
    reads = {tool.name for tool in episode.tools if tool.read_only}
    for turn in episode.turns():
        ahead = [*wanted(episode, turn, reads)]
        for done in range(max(len(turn.calls), 1)):
            forecast = rehearsal.forecast(events := episode.events[: turn.position + done])
            outlook = Outlook.of(events, policy.tools, forecast.probabilities)
            for tool in likeliest_reads(policy.tools, forecast.probabilities):
                if filling := policy.possible_read(tool, events, forecast, outlook):
                    made = any(is_same(tool.name, filling.values, episode.events[at]) for at in ahead[done:])
                    yield _Example(fold, outlook.facts(tool.name, filling.probability, filling.values), made)


def _fit(examples: Sequence[_Example]) -> dict[str, float]:
    """The penalty pulls towards the forecast's own probability. scikit-learn's regression takes no such offset."""
    from sklearn.feature_extraction import DictVectorizer

    if not examples:
        return {}
    columns = DictVectorizer()
    matrix = columns.fit_transform(each.facts for each in examples)
    prior, truth = np.array([(each.facts[PRIOR], each.wanted) for each in examples]).T

    def loss(weights: Any) -> tuple[float, Any]:
        logits = prior + matrix @ weights
        value = (np.logaddexp(0, logits) - truth * logits).sum() + _PENALTY * weights @ weights / 2
        return value, (expit(logits) - truth) @ matrix + _PENALTY * weights

    found = minimize(loss, np.zeros(matrix.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 150}).x
    return {
        name: round(each, 3)
        for name, each in zip(columns.feature_names_, found.tolist(), strict=True)
        if abs(each) > 0.01
    }
