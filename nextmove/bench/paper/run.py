"""Check the set-up, run the chosen experiments, and write what they found."""

import json
import logging
import time
from pathlib import Path
from typing import Any

from nextmove.bench.paper import bfcl, tau2
from nextmove.bench.paper.calibration import calibration, scored
from nextmove.bench.paper.lab import AS_TRAINED_R1, B0, CONTROL, PLAIN_R1, R1, Condition, Lab
from nextmove.bench.paper.matched import matched
from nextmove.bench.paper.plan import FULL, Plan
from nextmove.bench.paper.plots import draw_plots
from nextmove.bench.paper.reflexion import reflexion
from nextmove.bench.paper.report import PUBLISHED, Column, Findings, Row, Table, markdown, print_tables, stand_in_note
from nextmove.bench.paper.rf5c import rf5c
from nextmove.bench.paper.router import router
from nextmove.bench.paper.savings import savings, summary
from nextmove.bench.paper.strong_models import strong_models
from nextmove.errors import NextmoveError
from nextmove.evaluate.metrics import JEV

logger = logging.getLogger("nextmove")

EXPERIMENTS = dict(
    enumerate((savings, calibration, rf5c, matched, strong_models, bfcl.bfcl, tau2.tau2, router, reflexion), 1)
)
_ON_REAL_DATA = {7: (tau2.FILES, tau2.check_tau2), 6: (bfcl.FILES, bfcl.check_bfcl)}
_HEADLINE = {
    "gmr": Column("GMR"),
    "success": Column("Success"),
    "success_b0": Column("Success, B0"),
    "ece": Column("ECE"),
    "brier": Column("Brier"),
    "aurc": Column("AURC"),
}
_AS_PUBLISHED, _CONTROL = "with no second opinion", "no model, with the second opinion"
_JEV = JEV["reflex_sim"] | {"gmr": 0.727, "success": 0.95, "success_b0": 0.88}


def run_paper(plan: Plan, show: bool = False) -> dict[str, Any]:
    """The object that `bench paper --json` prints. With `show`, the tables are printed."""
    chosen = sorted({*plan.only} or EXPERIMENTS)
    if unknown := [number for number in chosen if number not in EXPERIMENTS]:
        raise NextmoveError(f"--only: there is no experiment {unknown[0]}. Give numbers from 1 to {len(EXPERIMENTS)}.")
    not_run = {number: "it needs --data" for number in chosen if number in _ON_REAL_DATA and not plan.data}
    if plan.data:
        _check_data(plan.data, chosen)
    lab = Lab(plan)
    plan.out.mkdir(parents=True, exist_ok=True)
    (plan.out / "summary.md").write_text("This run has not finished.\n")  # also shows that the folder can be written

    findings: dict[int, Findings] = {}
    for number in (number for number in chosen if number not in not_run):
        began = time.monotonic()
        findings[number] = EXPERIMENTS[number](lab)
        logger.info("Experiment %d took %.0f s.", number, time.monotonic() - began)

    headline = _headline(lab) if findings.keys() & {1, 2} else None
    real_first = sorted(findings, key=lambda number: number not in _ON_REAL_DATA)
    tables = [table for number in real_first for table in findings[number].tables.values()]
    tables += [headline] if headline else []
    setting = _setting(lab)
    preamble = [setting, *(f"Experiment {number} was not run: {why}." for number, why in not_run.items())]
    report = {
        "headline": headline and headline.rows[lab.backend.name],
        "as_published": headline and headline.rows[_AS_PUBLISHED],
        "headline_rows": headline and headline.to_json(),
        "split": lab.split,
        "tasks": len(lab.tasks),
        "seed": plan.seed,
        "stand_ins": [player.name for player in (*lab.strong, lab.cheap) if player.scripted],
        "notes": preamble,
        "not_run": {str(number): why for number, why in not_run.items()},
        "experiments": {
            str(number): {name: table.to_json() for name, table in found.tables.items()}
            for number, found in findings.items()
        },
    }
    with (plan.out / "decisions.jsonl").open("w", encoding="utf-8") as file:
        for number, found in findings.items():
            file.writelines(json.dumps({"experiment": number} | record) + "\n" for record in found.decisions)
    (plan.out / "report.json").write_text(json.dumps(report, indent=1) + "\n")
    plots = draw_plots(findings, plan.out, setting, stand_in_note(lab.strong[0], lab.cheap))
    (plan.out / "summary.md").write_text(markdown(preamble, tables, plots), encoding="utf-8")
    if show:
        print_tables(preamble, tables)
    logger.info("The summary, the raw decisions and the plots are in %s.", plan.out)
    return report


def _check_data(data: Path, chosen: list[int]) -> None:
    needed = [_ON_REAL_DATA[number] for number in chosen if number in _ON_REAL_DATA]
    remedy = "docs/paper.md gives the layout, and where to get the data."
    if not data.is_dir():
        raise NextmoveError(f"--data: {data} is not a folder. {remedy}")
    if missing := [name for names, _ in needed for name in names if not (data / name).is_file()]:
        raise NextmoveError(f"--data: {data} has no {missing[0]}. {remedy}")
    for _, check in needed:
        check(data)


def _setting(lab: Lab) -> str:
    plan = lab.plan
    tasks = "development tasks, not its frozen test tasks" if plan.development else "frozen test tasks"
    parts = [f"The simulated world's {len(lab.tasks)} {tasks}, with seed {plan.seed}."]
    parts += [] if plan.backend else ["nextmove is trained for this world, while Jev was not trained for the paper's."]
    parts += ["R1 takes the cheap LLM's second opinion, which the paper's R1 does not."]
    if not plan.backend:
        refitted = "refitted to the validity of actions in training tasks, which ordinary logs do not give"
        parts += [f"The temperature is {refitted if not plan.model or lab.backend.as_trained else 'as it was saved'}."]
    parts += [] if plan.sizes == FULL else ["This run is not of the full size, so do not quote its figures."]
    return " ".join(parts)


def _headline(lab: Lab) -> Table:
    def row(condition: Condition) -> Row:
        gated, base = lab.outcomes(condition), lab.outcomes(B0)
        guessed = [each.record() for outcome in gated for each in outcome.decisions if each.guess]
        figures = summary(gated, base) | scored(guessed) | {"success_b0": summary(base, base)["success"]}
        return {key: figures.get(key) for key in _HEADLINE}

    rows = {_AS_PUBLISHED: row(PLAIN_R1), f"Jev {PUBLISHED}": _JEV, lab.backend.name: row(R1)}
    rows |= {"at train's temperature": row(AS_TRAINED_R1)} if lab.backend.as_trained else {}
    rows |= {_CONTROL: row(CONTROL)}
    about = (
        f"The first row is the paper's own protocol, and the one to hold against Jev's. The row {lab.backend.name!r} "
        "adds the cheap LLM's second opinion, and the last shows how far that goes with no model at all."
    )
    return Table(f"Headline: {R1.name}", _HEADLINE, rows, [about, stand_in_note(lab.strong[0], lab.cheap)])
