"""Experiment 1: success, strong calls and cost, with and without the gate."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from nextmove.bench.paper.lab import B0, Condition, Lab
from nextmove.bench.paper.outcomes import Outcome
from nextmove.bench.paper.plan import TAUS
from nextmove.bench.paper.report import PUBLISHED, Column, Findings, Row, Table, stand_in_note
from nextmove.bench.paper.statistics import mcnemar, mean, ratio, ratio_interval
from nextmove.bench.world.situation import ErrorKind

_GATED = [Condition("R1", tau, second_opinion=checked) for checked in (True, False) for tau in TAUS]
CONDITIONS = (B0, Condition("B1"), Condition("B3"), *_GATED)

_REFLEX_SIM = {
    "B0": (0.88, 4.10),
    "B3": (0.87, 2.04),
    "Jev, τ = 0.5": (0.95, 1.12),
    "Jev, τ = 0.9": (0.88, 2.18),
    "Jev, τ = 0.95": (0.88, 2.30),
}
_SAVINGS = {
    "success": Column("Success"),
    "strong_calls": Column("Strong calls", ".2f"),
    "cheap_calls": Column("Cheap calls", ".2f"),
    "gmr": Column("GMR"),
    "cost": Column("$ an episode", ".4f"),
    "cost_per_success": Column("$ a success", ".4f"),
    "strong_calls_per_success": Column("Strong calls a success", ".2f"),
}
_TESTS = {
    "difference": Column("Success less B0's", "+.3f"),
    "difference_interval": Column("95% interval", "+.3f"),
    "mcnemar": Column("McNemar's p"),
    "gmr_interval": Column("GMR, 95% interval"),
}
_APART = {
    f"{part}_{key}": Column(f"{heading}, {part}")
    for part in ("seen", "unseen")
    for key, heading in (("success", "Success"), ("gmr", "GMR"))
}
_ERRORS = {"coverage": Column("Coverage"), "risk": Column("Risk")} | {
    kind: Column(kind.replace("_", " ").capitalize(), "d") for kind in (*get_args(ErrorKind), "irreversible")
}


def savings(lab: Lab) -> Findings:
    runs = {condition.name: lab.outcomes(condition) for condition in CONDITIONS}
    base, strong, cheap = runs["B0"], lab.strong[0], lab.cheap
    published = {
        f"{name} {PUBLISHED}": {"success": success, "strong_calls": calls, "gmr": 1 - calls / _REFLEX_SIM["B0"][1]}
        for name, (success, calls) in _REFLEX_SIM.items()
    }
    scripted = stand_in_note(strong, cheap)
    legend = (
        "B0: the strong LLM alone. B1: the cheap one alone. B3: the cheap one escalates by itself. R1: the gate, with "
        "the cheap LLM's second opinion on all but its surest reads. The paper's R1 has no second opinion."
    )
    prices = "A million input and output tokens cost ${:g} and ${:g} (strong), ${:g} and ${:g} (cheap)."
    unseen = sum(task.unseen for task in lab.tasks)
    errors = {condition.name: _errors(runs[condition.name], condition.design == "R1") for condition in CONDITIONS}
    tables = {
        "savings": Table(
            "1. Success and cost, a task",
            _SAVINGS,
            {name: summary(run, base) for name, run in runs.items()} | published,
            [legend, prices.format(*strong.prices, *cheap.prices), scripted],
        ),
        "tests": Table(
            "1. Against B0",
            _TESTS,
            {name: _tests(run, base, lab.plan.seed) for name, run in runs.items() if run is not base},
            ["Intervals come from a paired bootstrap by family, with 10,000 draws.", scripted],
        ),
        "unseen": Table(
            "1. Families that training saw, and did not",
            _APART,
            {name: apart(run, base) for name, run in runs.items()},
            [f"{unseen} of the {len(lab.tasks)} tasks are from unseen families.", scripted],
        ),
        "errors": Table(
            "1. Coverage, risk, and wrong steps by kind",
            _ERRORS,
            errors | {f"Jev, τ = 0.5 {PUBLISHED}": {"risk": 1 / 251}},
            [
                "Coverage is the share of decisions made without the strong LLM, and risk the share of those whose "
                "action, as it was taken, is invalid. Wrong steps count whoever took them.",
                scripted,
            ],
        ),
    }
    return Findings(tables, [record for each in CONDITIONS for record in lab.records(each.name, each)])


def summary(outcomes: Sequence[Outcome], base: Sequence[Outcome]) -> Row:
    """`base` is B0 on the same tasks."""
    successes, cost = sum(each.success for each in outcomes), sum(each.run.cost for each in outcomes)
    calls, base_calls = (sum(each.run.strong_calls for each in run) for run in (outcomes, base))
    return {
        "success": ratio(successes, len(outcomes)),
        "strong_calls": ratio(calls, len(outcomes)),
        "cheap_calls": mean(each.run.cheap_calls for each in outcomes),
        "gmr": ratio(base_calls - calls, base_calls),
        "cost": ratio(cost, len(outcomes)),
        "cost_per_success": ratio(cost, successes),
        "strong_calls_per_success": ratio(calls, successes),
    }


def apart(outcomes: Sequence[Outcome], base: Sequence[Outcome]) -> Row:
    row: Row = {}
    for part, unseen in (("seen", False), ("unseen", True)):
        figures = summary(*([each for each in run if each.task.unseen == unseen] for run in (outcomes, base)))
        row |= {f"{part}_{key}": figures[key] for key in ("success", "gmr")}
    return row


def _tests(outcomes: Sequence[Outcome], base: Sequence[Outcome], seed: int) -> Row:
    families, pairs = [each.task.family for each in base], [*zip(outcomes, base, strict=True)]
    gains = [ours.success - theirs.success for ours, theirs in pairs]
    saved = [theirs.run.strong_calls - ours.run.strong_calls for ours, theirs in pairs]
    return {
        "difference": mean(gains),
        "difference_interval": ratio_interval(families, gains, 1, seed),
        "mcnemar": mcnemar([each.success for each in outcomes], [each.success for each in base]),
        "gmr_interval": ratio_interval(families, saved, [each.run.strong_calls for each in base], seed),
    }


def _errors(outcomes: Sequence[Outcome], gated: bool) -> Row:
    decisions = [decision for each in outcomes for decision in each.decisions]
    errors = [decision.error for decision in decisions if decision.error]
    kinds = Counter(error.kind for error in errors)
    row: Row = {kind: kinds[kind] for kind in get_args(ErrorKind)}
    if gated:
        row["coverage"] = mean(decision.autonomous for decision in decisions)
        own = [decision.error for decision in decisions if decision.autonomous]
        row["risk"] = mean(bool(each and each.kind != "wrong_argument") for each in own)
    return row | {"irreversible": sum(error.irreversible for error in errors)}
