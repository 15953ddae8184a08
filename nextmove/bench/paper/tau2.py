"""Experiment 7: real logs of τ²-bench, trained on and replayed with the ordinary `train` and `evaluate`."""

from collections.abc import Iterator
from pathlib import Path

from nextmove.bench.paper.backends import BASELINE_NAMES, Guess, ServedSubject, options_among
from nextmove.bench.paper.calibration import FIGURES, scored
from nextmove.bench.paper.lab import Lab
from nextmove.bench.paper.ours import train_model
from nextmove.bench.paper.plan import TAU, Plan
from nextmove.bench.paper.report import PUBLISHED, Column, Findings, Row, Table
from nextmove.calibration.temperatures import require_tasks
from nextmove.conversation.states import chat_state
from nextmove.data.logs import iter_episodes, read_logs
from nextmove.data.writing import episode_line
from nextmove.evaluate.metrics import JEV
from nextmove.evaluate.run import evaluate

DOMAINS = ("retail", "airline")
_FOLDER, _TOOLS = Path("trajectories"), "tools.json"
FILES = [_FOLDER / domain / name for domain in DOMAINS for name in ("train.jsonl.gz", "test.jsonl.gz", _TOOLS)]

_FIGURES = FIGURES | {"accuracy": Column("Agreement"), "coverage_at_5_risk": Column("Coverage at 5% risk")}
_GATE = {
    "turns": Column("Turns", "d"),
    "coverage": Column("Turns with a call by the gate"),
    "risk": Column("Its calls that differ from the log"),
    "turns_saved": Column("Turns saved"),
}
_SOURCE = "The logs are runs of τ²-bench (sierra-research/tau2-bench; MIT). A replay measures agreement, not success."


def check_tau2(data: Path) -> None:
    for file in (data / name for name in FILES if name.name != _TOOLS):
        with read_logs([file], file.with_name(_TOOLS)) as logs:
            if file.name.startswith("train"):
                require_tasks(len(logs.tasks), [file])


def tau2(lab: Lab) -> Findings:
    plan, rows, gates, records = lab.plan, dict[str, Row](), dict[str, Row](), list[Row]()
    assert plan.data
    for domain in DOMAINS:
        folder = plan.data / _FOLDER / domain
        test, tools = _logs(folder, "test", plan), folder / _TOOLS
        if plan.backend and isinstance(lab.backend, ServedSubject):
            replayed = [{"domain": domain} | record for record in _replay(lab.backend, test, tools)]
            rows[f"{domain}: {ServedSubject.name}"] = scored(replayed)
            records += replayed
            continue
        model = train_model(_logs(folder, "train", plan), plan.out / f"model-{domain}", plan, tools)
        report = evaluate(model, [test], tools, plan.device, TAU)
        rows[f"{domain}: nextmove"] = {key: report[key] for key in _FIGURES}
        rows[f"{domain}: 95% interval, by task"] = report["intervals"]
        rows |= {f"{domain}: {name}": report["baselines"][key] for key, name in BASELINE_NAMES.items()}
        gates[domain] = report["gate"]
    rows[f"Jev, retail and airline {PUBLISHED}"] = JEV["tau2_bench"]
    trained = "nextmove is trained on each domain's training tasks, while Jev was not." if gates else ""
    tables = {"tau2": Table("7. τ²-bench: real logs of held-out tasks", _FIGURES, rows, [_SOURCE, trained])}
    if gates:
        live = (
            "In live episodes, reviews of the paper give Jev's gate 0.850 success at $0.0572, B0 0.900 at $0.2111 and "
            "B3 0.917 at $0.0411. A replay has no such figures."
        )
        tables["tau2_gate"] = Table(f"7. τ²-bench: the gate replayed at τ = {TAU}", _GATE, gates, [_SOURCE, live])
    return Findings(tables, records)


def _logs(folder: Path, part: str, plan: Plan) -> Path:
    """The file itself, or for a quick run a copy with one successful episode of each of its first tasks."""
    file = folder / f"{part}.jsonl.gz"
    if plan.sizes.tau2_tasks is None:
        return file
    by_task = {episode.task: episode for episode in iter_episodes([file], folder / _TOOLS) if episode.successful}
    copy = plan.out / f"{folder.name}-{part}.jsonl"
    copy.write_text("".join(map(episode_line, [*by_task.values()][: plan.sizes.tau2_tasks])), encoding="utf-8")
    return copy


def _replay(server: ServedSubject, logs: Path, tools: Path) -> Iterator[Row]:
    for episode in (each for each in iter_episodes([logs], tools) if each.successful):
        for position, action, _ in episode.decisions():
            messages = chat_state(episode.events[:position])["messages"]
            guess = Guess.top(server.probabilities(messages, options_among(*episode.tools)))
            yield {"episode": episode.id, "position": position, **guess._asdict(), "valid": guess.choice == action}
