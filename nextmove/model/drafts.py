"""A folder is written as a hidden draft beside its place, and takes that place only when it is whole."""

import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from nextmove.model.card import CARD

_DRAFT = re.compile(r"(?P<draft>\.(?P<place>.+)\.[0-9a-f]{8})(?:\.old)?")

Owned = Callable[[Path], Collection[str]]  # the entries of an old folder that are not its user's


@contextmanager
def drafted(place: Path, owned: Owned) -> Iterator[Path]:
    """Give an empty folder, which takes `place` if the block succeeds. What the user kept there stays."""
    place.parent.mkdir(parents=True, exist_ok=True)
    _sweep(place, owned)
    draft = place.with_name(f".{place.name}.{uuid.uuid4().hex[:8]}")
    with _claimed(draft, place, owned):
        draft.mkdir()
        yield draft
        if place.exists():
            place.rename(_old(draft))
        draft.rename(place)


@contextmanager
def _claimed(draft: Path, place: Path, owned: Owned) -> Iterator[None]:
    """Hold the draft's lock, which the system frees however a process ends, and leave nothing of it behind."""
    lock = FileLock(_lock(draft), timeout=0)
    lock.acquire()
    try:
        yield
    finally:
        try:
            shutil.rmtree(draft, ignore_errors=True)
            _settle(_old(draft), place, owned)
        finally:
            lock.release()
        _lock(draft).unlink(missing_ok=True)


def _settle(old: Path, place: Path, owned: Owned) -> None:
    """Put the old folder back if the new one never arrived, and otherwise move the user's files over."""
    if not old.exists():
        return
    if not place.exists():
        old.rename(place)
        return
    not_the_users = owned(old)
    for entry in old.iterdir():
        if entry.name not in not_the_users and (entry.name == CARD or not (place / entry.name).exists()):
            entry.replace(place / entry.name)
    shutil.rmtree(old)


def _sweep(place: Path, owned: Owned) -> None:
    """Clear up after killed runs. A draft for another place is known for ours by its lock file."""
    for found in filter(None, [_DRAFT.fullmatch(entry.name) for entry in place.parent.iterdir() if entry.is_dir()]):
        draft, its_place = place.with_name(found["draft"]), place.parent / found["place"]
        if its_place == place or _lock(draft).exists():
            with suppress(OSError), _claimed(draft, its_place, owned):  # a live run's lock times out, which is one
                pass


def _old(draft: Path) -> Path:
    return draft.with_name(f"{draft.name}.old")


def _lock(draft: Path) -> Path:
    return draft.with_name(f"{draft.name}.nextmove-lock")
