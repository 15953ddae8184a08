"""The figures of training, calibration and evaluation, for people."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextmove.evaluate.verdict import thresholds_in_words, verdict_in_words
from nextmove.model.folder import Manifest
from nextmove.tables import print_table

if TYPE_CHECKING:
    from nextmove.calibrate import Calibration

_CHOICE = {"accuracy": "Agreement", "ece": "ECE", "brier": "Brier", "aurc": "AURC"}
_CHOICE |= {"aurc_random": "AURC of random escalation", "coverage_at_5_risk": "Coverage at 5% risk"}
_DONE = {"accuracy": "Accuracy", "ece": "ECE", "brier": "Brier", "precision": "Precision", "recall": "Recall"}
_DONE |= {"auroc": "AUROC", "base_rate": "Share done"}
_BASELINES = {"most_frequent": "Most frequent action", "counts": "Counts", "tfidf": "TF-IDF + logistic regression"}
_JEV = {"reflex_sim": "Jev on REFLEX-Sim (other data)", "tau2_bench": "Jev on tau2-bench (other data)"}


def print_training(manifest: Manifest, out: Path) -> None:
    held_out, temperatures = manifest.held_out, manifest.temperatures
    if held_out:
        print(f"Held out, by task: {held_out['decisions']} decisions in {held_out['tasks']} tasks.")
        print_figures(_CHOICE, {"nextmove": held_out["choice"], "Counts": {"accuracy": held_out["counts_accuracy"]}})
        done = held_out["done"]
        print(f"done: accuracy {done['accuracy']:.3f}, ECE {done['ece']:.3f}, Brier {done['brier']:.3f}.")
    print(f"Temperatures: choice {temperatures.choice:.2f}, done {temperatures.done:.2f}. Saved to {out}.")
    if manifest.gate:
        print(*thresholds_in_words(manifest.gate, by_members=True), sep="\n")


def print_calibration(result: "Calibration") -> None:
    print(f"{result.decisions} decisions in {result.tasks} tasks. Left out {result.left_out} tasks that training saw.")
    print("Each task is scored under temperatures that were fitted on other tasks.")
    stages = (("before", result.old, result.before), ("after", result.new, result.after))
    rows = {
        f"{head}, {stage}": figures[head] | {"temperature": getattr(temperatures, head)}
        for head in ("choice", "done")
        for stage, temperatures, figures in stages
    }
    print_figures({"temperature": "Temperature", "ece": "ECE", "brier": "Brier"}, rows)
    for name, limit in result.limits.items():
        verdict = "MISSES" if name in result.misses else "meets"
        print(f"{_CHOICE[name]} {result.after['choice'][name]:.3f} {verdict} the limit of {limit:g}.")
    if "brier" in result.misses:
        print("A temperature cannot add accuracy, which a lower Brier score needs. Train on more tasks.")
    print("Saved the new temperatures." if result.saved else "The model is unchanged.")
    if result.gate:
        print(*thresholds_in_words(result.gate), sep="\n")


def print_evaluation(report: Mapping[str, Any]) -> None:
    print(f"{report['decisions']} decisions in {report['tasks']} tasks. Intervals are 95%, bootstrapped by task.")
    rows = {"nextmove": report, "nextmove, router's form": report["router_form"]}
    rows |= {_BASELINES[name]: figures for name, figures in report["baselines"].items()}
    rows |= {_JEV[name]: figures for name, figures in report["jev_on_other_data"].items()}
    print_figures(_CHOICE, rows)
    print_figures(_DONE, {"done": report["done"]})
    if not report["baselines"]:
        print("There are no baselines: they are fitted to a model's training logs, and this model had none.")
    print("Jev's figures come from published reviews. It was not trained for those tasks, nor run on these logs.")
    print(*verdict_in_words(report["gate"]), sep="\n")


def print_figures(columns: Mapping[str, str], rows: Mapping[str, Mapping[str, Any]]) -> None:
    cells = ([name, *(_cell(figures, key) for key in columns)] for name, figures in rows.items())
    print_table(["", *columns.values()], cells)


def _cell(figures: Mapping[str, Any], key: str) -> str:
    if figures.get(key) is None:
        return ""
    interval = figures.get("intervals", {}).get(key)
    return f"{figures[key]:.3f}" + ("\n{:.3f}-{:.3f}".format(*interval).replace("0.", ".") if interval else "")
