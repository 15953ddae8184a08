"""A JSON value with its place in a file, and the limits that every container keeps to."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from nextmove.errors import NextmoveError

MOST_BYTES = 128 << 20
# Real logs shrink some twenty times, and one short record that is repeated some 300 times.
MOST_EXPANSION, FREE_EXPANSION = 500, 32 << 20


OnBad = Callable[[NextmoveError], None]  # raises the error of a broken record, or lets reading go on after it


class Record(NamedTuple):
    value: Any
    path: Path
    line: int  # where the record ends, or 0 in a table
    number: int | None = None  # its place in a file that is not one record a line
    array: int = 0  # which of the file's arrays it is an item of, if any
    size: int = 0  # roughly, in bytes

    @property
    def where(self) -> str:
        if not self.line:
            return f"{self.path}, row {self.number}"
        return f"{self.path}, line {self.line}" + (f" (end of record {self.number})" if self.number else "")


class CutOffError(NextmoveError):
    """The file ends in the middle of a record. Every record before that one has been yielded."""

    def __init__(self, where: str) -> None:
        super().__init__(f"{where}: the file is cut off. Copy it again, or complete its last record.")
        self.where = where


def too_large(where: object) -> NextmoveError:
    return NextmoveError(
        f"{where}: the record is larger than the limit of {MOST_BYTES >> 20} MB. Split it, or write one episode a line."
    )


def check_expansion(packed: int, unpacked: int, path: Path) -> None:
    if unpacked > max(FREE_EXPANSION, MOST_EXPANSION * packed):
        raise NextmoveError(
            f"{path}: the file unpacks to more than the limit of {MOST_EXPANSION} times its size, as no real log "
            "does. If you trust it, give it without compression."
        )
