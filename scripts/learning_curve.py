"""Agreement after training on some of a log's tasks, with and without the base model as the start.

python scripts/learning_curve.py TRAIN_LOG SCORED_LOG SCRATCH_FOLDER --tasks 5 20 74
"""

import argparse
import json
from pathlib import Path
from random import Random

from nextmove.calibration.temperatures import score
from nextmove.data.files.containers import read_records
from nextmove.data.logs import iter_episodes
from nextmove.evaluate.predictions import predict
from nextmove.model.engine import open_trained
from nextmove.model.folder import task_key
from nextmove.model.shipped import default_folder
from nextmove.train import Settings, train


def main(log: Path, scored: Path, scratch: Path, tasks: list[int]) -> None:
    scratch.mkdir(parents=True, exist_ok=True)
    runs = [record.value for record in read_records(log) if record.value["reward"] >= 1]
    every = sorted({run["task_id"] for run in runs})
    order = Random(0).sample(every, len(every))
    for count in tasks:
        part = scratch / f"{count}.jsonl"
        part.write_text("".join(json.dumps(run) + "\n" for run in runs if run["task_id"] in order[:count]))
        for name, settings in (("without", Settings(scratch=True)), ("with", Settings(start=default_folder()))):
            train([part], scratch / f"{name}-{count}", settings)
            figures = measured(scratch / f"{name}-{count}", scored)
            print(
                f"{count} tasks, {name} the base model: agreement {figures['accuracy']:.3f}, ECE {figures['ece']:.3f}"
            )


def measured(folder: Path, log: Path) -> dict[str, float]:
    """On the tasks that the model has not seen."""
    engine = open_trained(folder, "auto")
    new = (
        it for it in iter_episodes([log]) if it.successful and task_key(it.task) not in engine.manifest.trained_tasks
    )
    predictions = [each for episode in new for each in predict(engine.scoring, episode)]
    return score(predictions, engine.manifest.temperatures)["choice"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("log", "scored", "scratch"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--tasks", type=int, nargs="+", required=True)
    main(**vars(parser.parse_args()))
