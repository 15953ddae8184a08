"""Files of labelled rows, told apart from agent logs and gathered by question."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from nextmove.conversation.states import State, read_state
from nextmove.data.decision_log.lines import is_decision_log
from nextmove.data.files.containers import find_files, read_records
from nextmove.data.files.records import Record
from nextmove.data.files.spreadsheets import SUFFIXES, read_table
from nextmove.data.reading import is_log
from nextmove.errors import NextmoveError
from nextmove.model.questions import MAX_OPTIONS, Question, check_state, parse_questions
from nextmove.model.routing.learned_questions import folded, wording

logger = logging.getLogger("nextmove")

_TABLES = (*SUFFIXES, ".xlsx", ".xls", ".ods")  # a workbook is refused with the remedy
_SIDES = {"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}
_FORM = "Write each row as {state, questions, answers}, with the answers under the questions' ids."


class Row(NamedTuple):
    state: State
    label: str  # one of the question's options


@dataclass(frozen=True)
class Lesson:
    """A question, and all its rows."""

    title: str
    question: Question
    rows: list[Row] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


def separate(paths: Sequence[Path]) -> tuple[list[Path], list[Lesson]]:
    """The paths that are left for the reader of logs, and the rows of the others."""
    logs: list[Path] = []
    labelled: dict[Path, Path] = {}
    for path in paths:
        found, others = find_files([path])
        tables = [file for file in others if _named(file, SUFFIXES) and not _hidden(file.relative_to(path))]
        rows = [*filter(_holds_rows, found), *filter(_reads_as_table, tables)]
        labelled |= {file.resolve(): file for file in rows}
        logs += [file for file in found if file not in rows and _holds_logs(file)] if rows else [path]

    lessons: dict[object, Lesson] = {}
    for file in labelled.values():
        for title, question, row in _table_rows(file) if _named(file, _TABLES) else _json_rows(file):
            lesson = lessons.setdefault(wording(question), Lesson(title, question))
            names = (name for name in lesson.question.options if folded(name) == folded(row.label))
            lesson.rows.append(row if row.label in lesson.question.options else row._replace(label=next(names)))
            if file not in lesson.files:
                lesson.files.append(file)
    if labelled and not lessons:
        raise NextmoveError(f"{', '.join(map(str, labelled.values()))}: no row has an answer. {_FORM}")
    return logs, _joined(list(lessons.values()))


def _named(file: Path, suffixes: tuple[str, ...]) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(suffixes)


def _hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _first(file: Path) -> Record | None:
    with suppress(NextmoveError):  # whichever reader gets the file will say what is wrong
        return next(read_records(file), None)
    return None


def _holds_rows(file: Path) -> bool:
    if is_decision_log(file):
        return False
    if (first := _first(file)) is None or not isinstance(first.value, dict):
        return _named(file, _TABLES)
    asks = not first.value.keys().isdisjoint({"questions", "answers"})
    # A row's state may be a conversation, and an episode may have such keys beside its own.
    is_row = asks and ("state" in first.value or not is_log(first)) and "messages" not in first.value
    return is_row or (_named(file, _TABLES) and not is_log(first))


def _holds_logs(file: Path) -> bool:
    return is_decision_log(file) or (first := _first(file)) is None or is_log(first)


def _reads_as_table(file: Path) -> bool:
    """A table that merely lies in a folder may be about anything."""
    try:
        read_table(file)
    except NextmoveError as error:
        logger.warning("Skipped %s", error)
        return False
    return True


def _table_rows(file: Path) -> Iterator[tuple[str, Question, Row]]:
    table = read_table(file)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cells in table.rows:
        spellings[_label_key(cells.label)][cells.label] += 1
    if len(spellings) > MAX_OPTIONS:
        raise NextmoveError(
            f"{file}: {len(spellings)} different labels, and a choice has at most {MAX_OPTIONS} options. Check that "
            "the headings stand over the right columns."
        )
    if table.question and spellings.keys() <= _SIDES.keys():
        names, question = _SIDES, Question("noul", table.question, {"true": "", "false": ""})
    else:
        names = {key: min(counts, key=lambda name: (-counts[name], name)) for key, counts in spellings.items()}
        question = Question("choice", table.question, dict.fromkeys(sorted(names.values()), ""))
    for cells in table.rows:
        yield table.question or "label", question, Row(read_state(cells.text), names[_label_key(cells.label)])


def _label_key(label: str) -> str:
    """The same for the ways in which people type one label."""
    return folded(unicodedata.normalize("NFKC", label)).removesuffix(".")


def _joined(lessons: list[Lesson]) -> list[Lesson]:
    """Tables that share most of their labels are parts of one table, though a rare label be missing from some."""
    joined: list[Lesson] = []
    for lesson in lessons:
        place = next((place for place, other in enumerate(joined) if _same_table(lesson, other)), None)
        if place is None:
            joined.append(lesson)
            continue
        other = joined[place]
        names = {folded(name): name for name in (*lesson.question.options, *other.question.options)}
        question = other.question._replace(options=dict.fromkeys(sorted(names.values()), ""))
        rows = [row._replace(label=names[folded(row.label)]) for row in other.rows + lesson.rows]
        joined[place] = Lesson(other.title, question, rows, other.files + lesson.files)
    return joined


def _same_table(one: Lesson, other: Lesson) -> bool:
    ours, theirs = ({*map(folded, lesson.question.options)} for lesson in (one, other))
    return (
        all(_named(file, _TABLES) for file in one.files + other.files)
        and one.question[:2] == other.question[:2]
        and 2 * len(ours & theirs) > min(len(ours), len(theirs))
        and len(ours | theirs) <= MAX_OPTIONS
    )


def _json_rows(file: Path) -> Iterator[tuple[str, Question, Row]]:
    for record in read_records(file):
        try:
            yield from _answered(record)
        except NextmoveError as error:
            raise NextmoveError(f"{record.where}: {str(error).rstrip('.')}. {_FORM}") from None


def _answered(record: Record) -> Iterator[tuple[str, Question, Row]]:
    for key in ("state", "questions", "answers"):
        if not isinstance(record.value, dict) or key not in record.value:
            raise NextmoveError(f"the row has no `{key}`")
    check_state(record.value["state"])
    state, questions = read_state(record.value["state"]), parse_questions(record.value["questions"])
    if not isinstance(answers := record.value["answers"], dict):
        raise NextmoveError("`answers` should be an object")
    for name, answer in answers.items():
        if name not in questions:
            raise NextmoveError(f"there is an answer to {name!r}, but no such question")
        if answer is not None:
            yield name, questions[name], Row(state, _label(name, questions[name], answer))


def _label(name: str, question: Question, answer: Any) -> str:
    """From a bare value, or from an answer as the wire gives it."""
    value = answer.get(question.type) if isinstance(answer, dict) else answer
    if isinstance(value, float) and question.type != "choice" and 0 <= value <= len(question.options) - 1:
        value = int(value + 0.5)
    if question.type == "noul":
        labels, expected = _SIDES, "true or false"
    elif question.type == "score":
        by_text = {folded(text): level for level, text in question.options.items()}
        by_number = {level: level for level in question.options}
        labels = by_number | by_text if isinstance(value, str) else by_number  # the levels may be "1" to "5"
        expected = f"a level's text, or its number from 0 to {len(question.options) - 1}"
    elif isinstance(value, str) and value in question.options:
        return value
    else:
        labels, expected = {folded(option): option for option in question.options}, "one of its options"
    if value is None or (label := labels.get(folded(str(value)))) is None:
        raise NextmoveError(f"the answer to {name!r} is {str(answer)[:60]!r}, and should be {expected}")
    return label
