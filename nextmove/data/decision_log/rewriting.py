"""A decision log written again without some of its steps, while its writers go on."""

import gzip
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from nextmove.data.decision_log.appender import lock_of
from nextmove.data.decision_log.lines import DECISION, FIRST_LINE, OUTCOME, TOOLS, line, parsed_line, torn_step
from nextmove.data.decision_log.reader import LONGEST_STATE, located
from nextmove.data.files.containers import stop
from nextmove.errors import NextmoveError

_PATIENCE = 60  # seconds that a lock is waited for
_Items = list[dict[str, Any] | int]  # the events of a state: each written out, or as its place in the base


class Sieve:
    """Passes the lines of one log that are to stay. It adds to `steps` those that it finds to be theirs."""

    def __init__(self, steps: set[str], sessions: Collection[str], surveyed: Collection[str]) -> None:
        self._steps, self._sessions, self._surveyed = steps, sessions, surveyed
        self._states: dict[str, tuple[str | None, _Items]] = {}  # of the removed steps, each on a base that stays
        self._catalogs: dict[str, bytes] = {}  # each waits for a decision that stays and uses it
        self._read = self._read_shift = self._written = self._written_shift = 0
        self.decisions = self.outcomes = self.torn_lines = 0

    def passed(self, text: bytes, path: Path) -> bytes:
        self._read += 1
        where, kept = f"{path}, line {self._read}", b""
        if text.strip():
            with located(where, stop):
                kept = self._sifted(parsed_line(text), text.rstrip(b"\r\n") + b"\n")
        self._written += kept.count(b"\n")
        return kept

    def _sifted(self, value: dict[str, Any] | None, text: bytes) -> bytes:
        if value is None:
            self._steps.add(torn_step(text))
            self.torn_lines += 1
        elif value["kind"] == DECISION:
            return self._decision(value, text)
        elif value["kind"] == TOOLS:
            self._catalogs[value["id"]] = text
        elif value.get("id") in self._steps:  # so too for a kind that a later release adds
            self.outcomes += value["kind"] == OUTCOME
        else:
            return text
        return b""

    def _decision(self, value: dict[str, Any], text: bytes) -> bytes:
        step, state, session = value["id"], value["state"], value["sessionId"]
        self._read_shift = max(self._read_shift, value.get(FIRST_LINE, 0) - self._read)
        leans = state.get("base") in self._states
        goes_on = leans and step not in self._surveyed  # it was written meanwhile
        if step in self._steps or goes_on or (session is not None and str(session) in self._sessions):
            self._steps.add(step)
            self._states[step] = self._standing(state)
            self.decisions += 1
            return b""
        catalog, changes = self._catalogs.pop(value["catalog"], b""), dict[str, Any]()
        if leans:
            base, items = self._standing(state)
            parts = [*_in_runs(items)]
            leaning = {"base": base} if any(isinstance(part, list) for part in parts) else {}
            changes["state"] = {key: each for key, each in state.items() if key != "base"} | leaning | {"events": parts}
        first, place = self._read + self._read_shift, self._written + 1 + bool(catalog)
        if first > place + self._written_shift:
            changes[FIRST_LINE], self._written_shift = first, first - place
        return catalog + (line(DECISION, value | changes) if changes else text)

    def _standing(self, state: dict[str, Any]) -> tuple[str | None, _Items]:
        """The state, leaning on no line that is removed."""
        base = state.get("base")
        base, held = self._states.get(base, (base, range(LONGEST_STATE))) if base else (None, range(0))
        items: _Items = []
        for part in state["events"]:
            items += [part] if isinstance(part, dict) else held[slice(*part)]
        return base, items


def _in_runs(items: Iterable[dict[str, Any] | int]) -> Iterator[Any]:
    run: list[int] = []
    for item in items:
        if run and item == run[1]:
            run[1] += 1
            continue
        yield from [run] if run else ()
        run = [item, item + 1] if isinstance(item, int) else []
        yield from () if run else [item]
    yield from [run] if run else ()


def rewrite(log: Path, sieve: Sieve) -> None:
    """A draft takes the log's place once it is whole. Writers wait only for the lines that came while it was made."""
    from filelock import Timeout

    path = log.resolve()
    draft = path.with_name(f".{path.name}.draft")  # one name, so that the next run removes what a killed one left
    try:
        with lock_of(draft, _PATIENCE), path.open("rb") as old:
            try:
                draft.unlink(missing_ok=True)
                _replace(old, path, draft, sieve)
            finally:
                draft.unlink(missing_ok=True)
    except Timeout as error:
        raise NextmoveError(f"{log}: another process holds {error.lock_file}. Stop it, and try again.") from None


def _replace(old: IO[bytes], path: Path, draft: Path, sieve: Sieve) -> None:
    is_packed = old.read(2) == b"\x1f\x8b"
    old.seek(0)
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        source: Any = gzip.GzipFile(fileobj=old) if is_packed else old
        with gzip.GzipFile(path.name, "wb", fileobj=file) if is_packed else nullcontext(file) as new:
            while (text := source.readline()).endswith(b"\n") or (text and is_packed):
                new.write(sieve.passed(text, path))
        _flush(file)
        with lock_of(path, _PATIENCE):
            if not is_packed:
                old.seek(-len(text), os.SEEK_CUR)  # that line may have been half written
                file.writelines(sieve.passed(text, path) for text in old)
            if not os.path.samestat(now := path.stat(), os.fstat(old.fileno())) or now.st_size < old.tell():
                raise NextmoveError(f"{path}: the log was rotated meanwhile, and is unchanged. Give all of its files.")
            if sieve.decisions or sieve.outcomes or sieve.torn_lines:
                _flush(file)
                shutil.copymode(path, draft)
                with suppress(PermissionError, AttributeError):  # run as root, it must stay the writer's own
                    os.chown(draft, now.st_uid, now.st_gid)
                draft.replace(path)


def _flush(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
