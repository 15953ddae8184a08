"""Harbor's trajectory files, which lean on the files beside them: a trial's result, and their own continuation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nextmove.conversation.json_values import first, name_in
from nextmove.conversation.transcripts import Transcript
from nextmove.data.files.containers import read_records


def trajectories_in(record: dict[str, Any], path: Path) -> Iterator[Transcript] | None:
    is_own = str(record.get("schema_version")).upper().startswith("ATIF")
    return _trajectories(record, path, _trial(path), "") if is_own else None


def _trajectories(record: dict[str, Any], path: Path, trial: dict[str, Any], parent: str) -> Iterator[Transcript]:
    name = name_in(record, "trajectory_id", "session_id")
    sequel = path.parent / ref if (ref := record.get("continued_trajectory_ref")) else None
    if sequel and not sequel.resolve().is_relative_to(path.parent.resolve()):
        raise ValueError(f"its continuation {ref!r} lies outside its folder")
    extra = record.get("extra")
    reward = first(first(trial.get("verifier_result"), "rewards"), "reward")
    request = next((step.get("message") for step in record["steps"] if step.get("source") == "user"), "")
    task = name_in(trial, "task_name") or name_in(record, "task_id") or name_in(extra, "task_id") or parent
    yield Transcript(
        record["steps"],
        tools=first(record.get("agent"), "tool_definitions"),
        reward=first(record, "reward") if reward is None else reward,
        id=name,
        task=task,
        aliases=[name_in(record, "session_id"), name_in(trial, "trial_name")],
        is_whole=True,
        call=str(sequel.resolve()) if sequel else "",
        previous="" if parent else str(path.resolve()),
        sequel=sequel,
        unfinished=bool(sequel),
        failed=bool(trial.get("exception_info")),
    )
    for inner in record.get("subagent_trajectories") or ():
        yield from _trajectories(inner, path, trial, task or (request if isinstance(request, str) else "") or name)


def _trial(path: Path) -> dict[str, Any]:
    """Harbor keeps the reward in the trial's `result.json`, beside the `agent` folder."""
    folder = path.resolve().parent
    file = (folder.parent if folder.name == "agent" else folder) / "result.json"
    result = next((record.value for record in read_records(file)), None) if file.is_file() else None
    return result if isinstance(result, dict) and "verifier_result" in result else {}
