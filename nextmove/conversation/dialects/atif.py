"""Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nextmove.conversation.dialects.chat import Chat, Dialect, Message
from nextmove.conversation.json_values import first, name_in
from nextmove.conversation.openai_chat import content_text
from nextmove.conversation.transcripts import Transcript
from nextmove.data.files.containers import read_records

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}


def _speaks(step: Message) -> bool:
    return ("step_id" in step and "source" in step) or (step.get("source") in tuple(_ROLES) and "message" in step)


def _translate(step: Message, chat: Chat) -> None:
    if step["source"] not in _ROLES:
        raise ValueError(f"its source {step['source']!r} is none of {', '.join(_ROLES)}")
    weight = 0 if step.get("llm_call_count") == 0 else None
    chat.begin(_ROLES[step["source"]], weight=weight, copied=step.get("is_copied_context"))
    chat.content(step.get("message"))
    calls = step.get("tool_calls") or []
    for call in calls:
        chat.call(call.get("tool_call_id"), call["function_name"], call.get("arguments"))
    _observe(step, [call.get("tool_call_id") for call in calls], chat)


def _observe(step: Message, ids: list[Any], chat: Chat) -> None:
    """Results that name no call go to the calls that are left."""
    places: dict[Any, list[int]] = {}  # by id, the last first
    for place in reversed(range(len(ids))):
        places.setdefault(ids[place], []).append(place)
    named: dict[int, list[Any]] = {}  # by the call's place
    loose = []
    for result in first(step.get("observation"), "results") or ():
        if (name := result.get("source_call_id")) is not None and (left := places.get(name)):
            named.setdefault(left.pop() if len(left) > 1 else left[0], []).append(result.get("content"))
        else:
            loose.append(result.get("content"))
    # Every call gets a result, be it empty, as that ends the turn.
    for place, name in enumerate(ids):
        contents = named.get(place) or ([loose.pop(0)] if loose else [])
        chat.result(name, "\n".join(content_text(content, chat.skipped, is_result=True) for content in contents))
    for content in filter(None, loose):  # the environment's answer to a message
        chat.begin("system" if step["source"] == "system" else "user")
        chat.content(content)


def _unwrap(record: dict[str, Any], path: Path) -> Iterator[Transcript] | None:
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


DIALECT = Dialect("atif", "ATIF", _speaks, _translate, _unwrap)
