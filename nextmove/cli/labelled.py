"""What the commands do with labelled rows, around what they do with logs, and what they print of them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nextmove.cli.figures import print_figures
from nextmove.errors import NextmoveError
from nextmove.labelled.rows import separate

_FIGURES = {"accuracy": "Accuracy", "most_frequent": "Most frequent answer", "macro_f1": "Macro-F1", "ece": "ECE"}
_FIGURES |= {"brier": "Brier", "coverage_at_5_risk": "Coverage at 5% risk", "level_error": "Error in levels"}


def calibrate_both(
    folder: Path,
    paths: Sequence[Path],
    device: str,
    limits: dict[str, float],
    strict: bool,
    on_logs: Callable[[list[Path]], None],
    gated: bool = False,
) -> None:
    """The rows' temperatures are saved last, so that a failure on either side changes nothing."""
    logs, lessons = separate(paths)
    if gated and not logs:
        raise NextmoveError("The gate's flags need agent logs. Add some, or leave them out.")
    if not lessons:
        on_logs(logs)
        return
    from nextmove.labelled.calibrate import refit

    result, table = refit(folder, lessons, device), {}
    for place, new in result.records.items():
        old, title = result.old.learned[place], _title(place, new, new["held_out"]["rows"])
        table[f"{title}, before"] = result.before[place] | {"temperature": old["temperature"]}
        table[f"{title}, after"] = new["held_out"] | {"temperature": new["temperature"]}
    print(f"Left out {result.left_out} rows that training saw or that repeat.")
    print_figures({"temperature": "Temperature", "ece": "ECE", "brier": "Brier"}, table)
    print(*result.misses(limits) or ["Every question meets the limits."], sep="\n")
    if strict and result.misses(limits):
        raise NextmoveError("Calibration missed a limit under --strict. Raise the limit, or train on more rows.")
    if logs:
        on_logs(logs)
    result.save()
    print("Saved the learned questions' new temperatures.")


def print_learned(records: Sequence[Mapping[str, Any]]) -> None:
    if records:
        print("Learned questions, on held-out rows:")
        _print({_title(place, each, each["held_out"]["rows"]): each["held_out"] for place, each in enumerate(records)})


def print_answered(reports: Sequence[Mapping[str, Any]]) -> None:
    if reports:
        print("Labelled rows. Intervals are 95%, bootstrapped by row.")
        _print({_title(place, each, each["rows"]): each for place, each in enumerate(reports)})


def _title(place: int, question: Mapping[str, Any], rows: int) -> str:
    return f"{place + 1}. {question['title'][:40]} ({question['type']}, {rows} rows)"


def _print(rows: Mapping[str, Mapping[str, Any]]) -> None:
    print_figures({key: name for key, name in _FIGURES.items() if any(key in row for row in rows.values())}, rows)
