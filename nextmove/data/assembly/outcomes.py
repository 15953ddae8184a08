"""Rewards: as a log has them, and from a file of outcomes that is joined by episode id."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from nextmove.conversation.contents import as_text
from nextmove.conversation.json_values import first, name_in, parse_json
from nextmove.data.files.containers import read_records
from nextmove.errors import NextmoveError

REWARD_NAMES = ("reward", "success", "successful", "outcome", "passed", "resolved", "task_success", "score", "result")
_ID_NAMES: tuple[str, ...] = (
    "id",
    "episode_id",
    "episode",
    "trace_id",
    "session_id",
    "conversation_id",
    "thread_id",
    "run_id",
)
_ID_NAMES += ("trajectory_id", "trial_name")
_WORDS = dict.fromkeys(("yes", "pass", "passed", "success", "successful", "succeeded", "correct"), 1.0)
_WORDS |= dict.fromkeys(("no", "fail", "failed", "failure", "incorrect"), 0.0)


def reward_of(logged: Any) -> float | None:
    """1 or more is success."""
    if logged is None:
        return None
    with suppress(ValueError, TypeError, OverflowError):
        value = parse_json(logged.lower()) if isinstance(logged, str) else logged
        if value is None or (not isinstance(value, str) and math.isfinite(value)):
            return value if value is None else float(value)
    raise NextmoveError(
        f"the reward {as_text(logged)[:40]!r} is not a number. Write 1 for success, 0 for failure, or leave it out."
    )


def verdict_of(logged: Any) -> float | None:
    """A reward as a person or a spreadsheet may write it, in a word or with a decimal comma."""
    if isinstance(logged, str):
        logged = _WORDS.get(logged.strip().lower(), logged.strip().replace(",", ".") or None)
    return reward_of(logged)


class Outcomes:
    def __init__(self, path: Path) -> None:
        self._rewards: dict[str, float] = {}
        self._used: set[str] = set()
        for name, logged, where in _rows(path):
            try:
                reward = verdict_of(logged)
            except NextmoveError as error:
                raise NextmoveError(f"{where}: {error}") from None
            if reward is not None and not name:
                raise NextmoveError(f"{where}: the outcome has no id. Name its episode, or remove the row.")
            if reward is not None and self._rewards.setdefault(name, reward) != reward:
                raise NextmoveError(f"{where}: {name!r} has another reward on an earlier line. Keep one of the two.")
        if not self._rewards:
            raise NextmoveError(
                f"{path}: no row has both an id and a reward. Write one {{id, reward}} a line, or a CSV."
            )
        self._folded: dict[str, str | None] = {}  # None where only their spelling tells two ids apart
        for name in self._rewards:
            self._folded[_fold(name)] = None if _fold(name) in self._folded else name

    def reward(self, names: Sequence[str]) -> float | None:
        """That of the first of an episode's names to have one."""
        found = [name for name in names if name in self._rewards]
        found = found or [match for name in names if (match := self._folded.get(_fold(name)))]
        self._used.update(found)
        return self._rewards[found[0]] if found else None

    @property
    def unmatched(self) -> list[str]:
        return [name for name in self._rewards if name not in self._used]


def _fold(name: str) -> str:
    """A column of numbers that has a gap gets saved with `.0` after each."""
    whole = name.removesuffix(".0")
    return whole if whole.isdecimal() else name.casefold()


def _rows(path: Path) -> Iterator[tuple[str, Any, str]]:
    if not path.is_file():
        raise NextmoveError(f"{path}: no such file. Check the path.")
    if not _holds_objects(path):
        from nextmove.data.files.spreadsheets import read_columns

        for name, reward, line in read_columns(path, _columns, ("id", "reward"))[1]:
            yield name, reward, f"{path}, line {line}"
        return
    for record in read_records(path):
        row = record.value if isinstance(record.value, dict) else {}
        ids, rewards = _columns([*row])
        if len(ids) != 1 or len(rewards) > 1:
            raise NextmoveError(f"{record.where}: an outcome needs one `id` and one `reward`. Rename or remove keys.")
        yield name_in(row, *ids).strip(), first(row, *rewards), record.where


def _holds_objects(path: Path) -> bool:
    """Whether a line of it is one. If another is broken, reading the file will say so."""
    with suppress(NextmoveError):
        for record in read_records(path, on_bad=lambda _: None):
            return isinstance(record.value, dict)
    return False


def _columns(names: list[str]) -> tuple[list[str], list[str]]:
    """An episode's id goes before a row's, and `reward` before its other names."""
    ids = _among(names, ("episode_id",)) or _among(names, ("id",)) or _among(names, _ID_NAMES)
    return ids, _among(names, ("reward",)) or _among(names, REWARD_NAMES)


def _among(names: list[str], known: Sequence[str]) -> list[str]:
    letters = {name.replace("_", "") for name in known}
    return [name for name in names if "".join(filter(str.isalnum, name.lower())) in letters]
