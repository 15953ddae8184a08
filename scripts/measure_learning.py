"""The figures of `train --from`: does a model learn new tasks from its decision log, and keep the old ones?

python scripts/measure_learning.py MODEL OLD_FOLDER NEW_FOLDER SCRATCH_FOLDER

MODEL was trained on OLD_FOLDER's train.jsonl.gz. Each folder also has test.jsonl.gz and tools.json.
"""

import argparse
from pathlib import Path

import nextmove
from nextmove.data.files.containers import read_records
from nextmove.evaluate.run import evaluate
from nextmove.tables import print_table
from nextmove.train import Settings, train

TAU, AUDIT_RATE = 0.8, 0.3
FIGURES = ("coverage", "turns_saved", "risk")


def main(model: Path, old: Path, new: Path, scratch: Path) -> None:
    scratch.mkdir(parents=True)
    log, learned = scratch / "decisions.jsonl", scratch / "learned"
    write_decisions(log, model, new)
    train([log], learned, Settings(new / "tools.json", start=model))
    rows = []
    for data in (new, old):
        for when, folder in (("before", model), ("after", learned)):
            report = evaluate(folder, [data / "test.jsonl.gz"], data / "tools.json", "auto", TAU)
            figures = (report["accuracy"], report["ece"], *(report["gate"][name] for name in FIGURES))
            rows.append([data.name, when, *("" if each is None else f"{each:.3f}" for each in figures)])
    print_table(["Test tasks", "Model", "agreement", "ECE", *FIGURES], rows)


def write_decisions(log: Path, model: Path, data: Path) -> None:
    """The logged agent stands in for the LLM, and each run goes on as logged whatever the gate says."""
    gate = nextmove.Gate(model, data / "tools.json", tau=TAU, log=log, audit_rate=AUDIT_RATE, seed=0)
    for run in (record.value for record in read_records(data / "train.jsonl.gz") if record.value["reward"] >= 1):
        for place, message in enumerate(run["messages"]):
            if message["role"] == "assistant":
                gate.record(gate.decide(run["messages"][:place], session=f"{data.name} {run['task_id']}"), message)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "old", "new", "scratch"):
        parser.add_argument(name, type=Path)
    main(**vars(parser.parse_args()))
