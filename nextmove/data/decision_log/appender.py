"""A file of lines that several processes append to, and that any of them may leave torn."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from io import FileIO
from pathlib import Path

_LOCK_SECONDS = 2  # a process that is stuck with the lock must not stop the agent
_MARK_BYTES = 200


class Appender:
    """The file is opened anew for each write, so it may be rotated or removed at any time. One thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last: tuple[int, bytes] | None = None  # where the latest line began, and with what

    def append(self, lines: Callable[[bool], bytes]) -> None:
        """`lines` is told whether the write before this one succeeded and is still in the file."""
        last, self._last = self._last, None
        self._open().close()  # a wrong path fails here, before the lock would make its folders
        with lock_of(self.path, _LOCK_SECONDS), self._open() as file:  # `forget` replaces the file under that lock
            text = lines(last is not None and _holds(file, *last))
            end = file.seek(0, os.SEEK_END)
            if text and end and not _holds(file, end - 1, b"\n"):
                text = b"\n" + text
            if file.write(text) != len(text):
                raise OSError("only a part of the line was written")
        start = text.rfind(b"\n", 0, -1) + 1
        self._last = (end + start, text[start : start + _MARK_BYTES])

    def _open(self) -> FileIO:
        return FileIO(self.path, "a+", opener=lambda path, flags: os.open(path, flags, 0o600))


def lock_of(path: Path, seconds: float) -> AbstractContextManager[object]:
    """It is held once this returns."""
    from filelock import FileLock

    return FileLock(f"{path}.lock", seconds, mode=0o600).acquire(poll_interval=0.002)


def _holds(file: FileIO, place: int, text: bytes) -> bool:
    file.seek(place)
    return file.read(len(text)) == text
