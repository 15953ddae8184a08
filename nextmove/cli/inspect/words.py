"""What `inspect` prints for people. Text from logs is printed with no markup and no control characters."""

from collections.abc import Iterable, Iterator
from textwrap import indent
from typing import Any

from nextmove.console import printable
from nextmove.data.assembly.finishing import Found
from nextmove.data.assembly.notes import Note
from nextmove.data.logs import MIN_TASKS, told_apart

_MOST_LABELS = 20


def print_summary(report: dict[str, Any]) -> None:
    print(printable("\n".join(_summary(report)).strip()))


def _summary(report: dict[str, Any]) -> Iterator[str]:
    if report["episode_count"]:
        yield from _columns(_facts(report))
    if report["tools"]:
        rows = [(tool["name"], tool["calls"], _remark(tool, report["not_in_catalog"])) for tool in report["tools"]]
        yield from ("", *_columns([("Tool", "Calls", ""), *rows]))
    if report["episode_count"] and not report["has_catalog"]:
        yield from ("", "The logs list no tools, so they are known only by their calls. Describe them with --tools.")
    if report["tool_lists"]:
        kinds = ("read-only", "destructive")
        rows = [
            (t["name"], next((k for k in kinds if t[k.replace("-", "_")]), "write"), "") for t in report["tool_lists"]
        ]
        yield from ("", "Tool lists among the logs, which are used only when given with --tools:", *_columns(rows))
    for lesson in report["labelled"]:
        yield from _lesson(lesson)
    if report["labelled"] and not (report["episode_count"] or report["skipped"]):
        return
    yield from ("", "Skipped or mended:" if report["skipped"] else "Nothing was skipped.")
    yield from (f"  {Note(*note.values())}" for note in report["skipped"])
    tasks = f"Tasks with a successful episode: {report['trainable_tasks']}; training needs {MIN_TASKS}"
    yield from ("", f"{'Enough' if report['enough_to_train'] else 'Not enough'} to train on. {tasks}.")


def _lesson(lesson: dict[str, Any]) -> Iterator[str]:
    labels = [*lesson["labels"].items()]
    facts = [("Labelled rows", f"{lesson['rows']} in {', '.join(lesson['files'])}")]
    facts += [("Question", f"{lesson['question']} ({lesson['type']})"), ("Labels", str(len(labels)))]
    rest = [(f"{len(labels) - _MOST_LABELS} more", sum(rows for _, rows in labels[_MOST_LABELS:]))]
    shown = labels if len(labels) <= _MOST_LABELS + 1 else labels[:_MOST_LABELS] + rest
    yield from ("", *_columns(facts), "", *_columns([("Label", "Rows"), *shown]))


def _facts(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    outcomes, merged = report["outcomes"], report["merged_records"]
    yield "Format", ", ".join(f"{name} ({count})" for name, count in report["formats"].items())
    yield "Files", str(report["files"])
    yield (
        "Episodes",
        f"{report['episode_count']}" + (f" (further records merged into them: {merged})" if merged else ""),
    )
    yield "Tasks", f"{report['tasks']} ({told_apart(report['tasks_named_by'])})"
    yield "Decisions", f"{report['decisions']} to learn from"
    known = f"{outcomes['successful']} successful, {outcomes['failed']} failed"
    unknown = f"{outcomes['unknown']} unknown, which are imitated" * bool(outcomes["unknown"])
    yield "Outcomes", ", ".join(filter(None, [known * any(map(outcomes.get, ("successful", "failed"))), unknown]))
    if report["open_endings"]:
        yield "Open endings", f"{report['open_endings']} (episodes that stop before the agent did)"
    if report["personal_data"]:
        yield "Personal data", f"{report['personal_data']} (episodes with an e-mail address or a home directory)"


def _remark(tool: dict[str, Any], unlisted: list[str]) -> str:
    return "not in the catalog" if tool["name"] in unlisted else "read-only" if tool["read_only"] else ""


def _columns(rows: Iterable[tuple[object, ...]]) -> Iterator[str]:
    cells = [[printable(str(cell)).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def episode_json(found: Found) -> dict[str, Any]:
    episode = found.episode
    return {
        "id": episode.id,
        "task_id": episode.task,
        "reward": found.reward,
        "tools": [tool.name for tool in episode.tools],
        "events": [event._asdict() for event in episode.events],
        "decisions": [decision._asdict() for decision in episode.decisions()],
    }


def print_episode(found: Found) -> None:
    """A decision is made on all that stands above its number."""
    episode = found.episode
    decisions = {each.position: (number, each.done) for number, each in enumerate(episode.decisions(), 1)}
    known = "outcome unknown" if found.reward is None else "successful"
    outcome = known if episode.successful else "failed, so not imitated"
    lines = [
        f"Episode {episode.id!r} ({found.format}, {outcome})",
        f"Tools: {', '.join(tool.name for tool in episode.tools)}",
    ]
    for position, event in enumerate(episode.events):
        number, done = decisions.get(position, (0, False))
        marks = [f"decision {number}" if number else "", "same turn" * (position in episode.joined), "done" * done]
        label = ", ".join(filter(None, marks))
        heading = f"call {event.tool} {event.arguments}".replace("\n", "\\n") if event.kind == "call" else event.kind
        lines += ["", (f"[{label}] " if label else "") + heading, *([indent(event.text, "    ")] if event.text else [])]
    print(printable("\n".join(lines)))
