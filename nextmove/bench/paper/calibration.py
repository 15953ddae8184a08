"""Experiment 2: calibration over every decision of R1, escalated or not, and which kinds the gate takes over."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np

from nextmove.bench.paper.backends import AS_TRAINED, LocalSubject
from nextmove.bench.paper.lab import ACTIONS, R1, Lab
from nextmove.bench.paper.outcomes import JudgedStep, probe_record
from nextmove.bench.paper.report import PUBLISHED, Column, Findings, Row, Table, stand_in_note
from nextmove.bench.paper.statistics import mean
from nextmove.bench.world.situation import DecisionKind
from nextmove.evaluate.metrics import JEV, figures, intervals

FIGURES = {
    "decisions": Column("Decisions", "d"),
    "accuracy": Column("Valid"),
    "ece": Column("ECE"),
    "brier": Column("Brier"),
    "aurc": Column("AURC"),
    "aurc_random": Column("AURC of random escalation"),
}
_TAKEN_OVER = {"tool_choice": 0.99, "completion": 0.77, "search": 0.56, "clarification": 0.28}
_KINDS = {kind: Column(kind.replace("_", " ").capitalize(), ".2f") for kind in get_args(DecisionKind)}


def calibration(lab: Lab) -> Findings:
    backend, decisions = lab.backend, gated_decisions(lab)
    guesses = defaultdict(list)
    for decision in decisions:
        assert decision.guess
        probe, own = decision.probe, {backend.name: decision.guess}
        if isinstance(backend, LocalSubject):
            for name, other in backend.other_temperatures.items():
                confidence = unscaled(decision.step.result.probabilities, backend.temperature / other)
                own[name] = decision.guess._replace(confidence=confidence)
        for name, guess in (own | backend.baselines(probe.messages, ACTIONS)).items():
            valid = guess.choice in probe.situation.valid_tools
            guesses[name].append({"model": name, **probe_record(probe), **guess._asdict(), "valid": valid})

    ours = guesses[backend.name]
    columns = ([each[key] for each in ours] for key in ("family", "confidence", "valid"))
    rows: dict[str, Row] = {
        backend.name: scored(ours),
        "95% interval, by family": intervals(figures, *columns, seed=lab.plan.seed),
        "seen families": scored([each for each in ours if not each["unseen"]]),
        "unseen families": scored([each for each in ours if each["unseen"]]),
    }
    rows |= {name: scored(records) for name, records in guesses.items()} | {f"Jev {PUBLISHED}": JEV["reflex_sim"]}
    of_kind = {kind: [each for each in decisions if each.probe.situation.kind == kind] for kind in _KINDS}
    kinds: dict[str, Row] = {
        "Share of all decisions": {kind: len(some) / len(decisions) for kind, some in of_kind.items()},
        "Top action valid": {kind: mean(each.valid for each in some) for kind, some in of_kind.items()},
        "Taken over": {kind: mean(each.autonomous for each in some) for kind, some in of_kind.items()},
        f"Taken over by Jev {PUBLISHED}": _TAKEN_OVER,
    }
    scripted = stand_in_note(lab.strong[0], lab.cheap)
    about = f"Every decision of {R1.name}, escalated or not. All rows are scored on the same states."
    if AS_TRAINED in rows:
        about += " `train` fits its temperature to the logged choice; ours is refitted to validity, on training tasks."
    tables = {
        "calibration": Table("2. Calibration", FIGURES, rows, [about, scripted]),
        "kinds": Table(f"2. Decisions by kind, in {R1.name}", _KINDS, kinds, [scripted]),
    }
    return Findings(tables, [record for records in guesses.values() for record in records])


def gated_decisions(lab: Lab) -> list[JudgedStep]:
    return [decision for outcome in lab.outcomes(R1) for decision in outcome.decisions]


def scored(records: Sequence[Row]) -> Row:
    confidences, valid = [each["confidence"] for each in records], [each["valid"] for each in records]
    return {"decisions": len(records)} | (figures(confidences, valid) if records else {})


def unscaled(probabilities: Mapping[str, float], temperature: float) -> float:
    """The top probability that the same logits give at a temperature of 1."""
    shares = np.array([*probabilities.values()])
    return float(1 / ((shares / shares.max()) ** temperature).sum())
