"""Check all the input, then measure each row through `Model.ask`, beside the baseline."""

import csv
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from nextmove.bench.transfer.cases import Case
from nextmove.bench.transfer.cosine import NOT_TOOLS, THRESHOLD_FILES, Cosine, Opening, openings
from nextmove.bench.transfer.files import REMEDY
from nextmove.bench.transfer.rows import ECE_TARGETS, IN_THE_RECIPE, ROWS, Row
from nextmove.bench.transfer.scoring import score
from nextmove.errors import NextmoveError
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.encoder.runtimes import choose_device, open_runtime
from nextmove.model.engine import load
from nextmove.model.folder import ENCODER
from nextmove.model.shipped import chosen_folder

logger = logging.getLogger("nextmove")


@dataclass(frozen=True)
class Plan:
    data: Path
    model: Path | None = None
    without: Mapping[str, Path] = field(default_factory=dict)  # by source, a model whose recipe left it out
    only: Sequence[str] = ()
    limit: int | None = None
    device: str = "auto"


class _Subject:
    """A model, and the baseline on the same encoder."""

    def __init__(self, folder: Path | None, device: str, training: Sequence[Opening]) -> None:
        self._model = load(folder, device=device)
        encoder = chosen_folder(folder, multilingual=False) / ENCODER
        self._cosine = Cosine(Encoder(encoder, open_runtime(encoder, choose_device(device))), training)

    def measure(self, cases: Sequence[Case]) -> dict[str, Any]:
        scores = {"nextmove": score(cases, self._ask), "cosine": score(cases, self._cosine.probabilities)}
        return {"model": self._model.name, "cases": len(cases), **scores}

    def _ask(self, case: Case) -> dict[str, float]:
        return dict(self._model.ask(case.state, {"asked": case.question})["asked"]["probabilities"])


def measure_transfer(plan: Plan) -> dict[str, Any]:
    rows = _chosen(plan)
    _check_files(plan.data, [file for row in rows.values() for file in row.files])
    cases = {name: _cases(row, plan) for name, row in rows.items()}
    training = []
    if any(NOT_TOOLS & each[0].options.keys() for each in cases.values()):
        _check_files(plan.data, THRESHOLD_FILES)
        training = openings(plan.data)
    folders = {name: plan.without.get(name, plan.model) for name, row in rows.items() if not row.taught}
    subjects = {folder: _Subject(folder, plan.device, training) for folder in dict.fromkeys(folders.values())}

    report: dict[str, Any] = {"limit": plan.limit, "ece": ECE_TARGETS, "untrained": {}, "trained": {}}
    for name, row in rows.items():
        logger.info("%s: %d cases.", name, len(cases[name]))
        about = {key: getattr(row, key) for key in ("title", "measure", "reference", "must", "aim")}
        if row.taught:
            report["trained"][name] = about | _train_and_measure(row.taught.rows(plan.data), row, cases[name], plan)
        else:
            seen = name in IN_THE_RECIPE and name not in plan.without
            report["untrained"][name] = (
                about | subjects[folders[name]].measure(cases[name]) | {"seen_in_training": seen}
            )
    return report


def _chosen(plan: Plan) -> dict[str, Row]:
    for flag, given, known in (("--only", plan.only, [*ROWS]), ("--without", [*plan.without], IN_THE_RECIPE)):
        if unknown := [name for name in given if name not in known]:
            raise NextmoveError(f"{flag}: {unknown[0]!r} is not one of {', '.join(known)}.")
    return {name: row for name, row in ROWS.items() if name in plan.only or not plan.only}


def _check_files(data: Path, files: Sequence[Path]) -> None:
    if not data.is_dir():
        raise NextmoveError(f"--data: {data} is not a folder. {REMEDY}")
    if missing := [file for file in dict.fromkeys(files) if not (data / file).is_file()]:
        more = f", nor {len(missing) - 1} more of the files needed" if missing[1:] else ""
        raise NextmoveError(f"--data: {data} has no {missing[0]}{more}. {REMEDY}")


def _cases(row: Row, plan: Plan) -> list[Case]:
    """A limit draws at random, since the files are sorted by kind. Their order stays, which suits the caches."""
    if not (cases := row.read(plan.data)):
        raise NextmoveError(f"--data: {plan.data} holds no case for {row.title!r}. {REMEDY}")
    drawn = Random(0).sample(range(len(cases)), min(len(cases), plan.limit or len(cases)))
    return [cases[number] for number in sorted(drawn)]


def _train_and_measure(texts: list[tuple[str, str]], row: Row, cases: list[Case], plan: Plan) -> dict[str, Any]:
    from nextmove.train import Settings, train

    with TemporaryDirectory(prefix="nextmove-") as scratch:
        table, out = Path(scratch, "train.csv"), Path(scratch, "model")
        with table.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *texts])
        train([table], out, Settings(encoder=row.encoder, device=plan.device))
        return _Subject(out, plan.device, ()).measure(cases)
