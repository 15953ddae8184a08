"""Score a file of probes: small requests, each with what its answers must meet."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from nextmove.data.files.containers import read_records
from nextmove.errors import NextmoveError, first_line
from nextmove.model.engine import Model, load
from nextmove.model.questions import Answer
from nextmove.tables import print_table

_CONDITIONS: dict[str, Callable[[Answer, Any], bool]] = {
    "choice_in": lambda answer, names: answer["choice"] in names,
    "choice_not_in": lambda answer, names: answer["choice"] not in names,
    "noul_above": lambda answer, bound: answer["noul"] > bound,
    "noul_below": lambda answer, bound: answer["noul"] < bound,
    "truncated_or_choice_in": lambda answer, names: answer["x_truncated"] or answer["choice"] in names,
}


def measure_probes(file: Path, folder: Path | None, device: str) -> dict[str, Any]:
    """With no folder, a probe marked `multilingual` goes to that base model."""
    model = cache(lambda multilingual: load(folder, device=device, multilingual=multilingual))
    kinds: dict[str, dict[str, Any]] = {}
    for number, probe in enumerate((record.value for record in read_records(file)), 1):
        try:
            own = kinds.setdefault(probe["kind"], {"cases": 0, "passed": 0, "failed": []})
            passed = _passes(probe, model(bool(probe.get("multilingual")) and folder is None))
        except (KeyError, TypeError, AttributeError) as error:
            cause = f"no {error} is known" if isinstance(error, KeyError) else first_line(error)
            raise NextmoveError(f"{file}, record {number}: not a probe ({cause}).") from None
        own["cases"] += 1
        own["passed"] += passed
        own["failed"] += [] if passed else [probe.get("id", number)]
    if not kinds:
        raise NextmoveError(f"{file}: it holds no probe.")
    return {key: sum(own[key] for own in kinds.values()) for key in ("cases", "passed")} | {"kinds": kinds}


def print_probes(report: Mapping[str, Any]) -> None:
    rows = {**report["kinds"], "All": report}.items()
    print_table(["Kind", "Passed", "Cases"], ([str(kind), str(own["passed"]), str(own["cases"])] for kind, own in rows))


def _passes(probe: Mapping[str, Any], model: Model) -> bool:
    answers = model.ask(probe["state"], probe["questions"])
    return all(
        _CONDITIONS[condition](answers[name], value)
        for name, conditions in probe["expect"].items()
        for condition, value in conditions.items()
    )
