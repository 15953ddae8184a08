"""Reading a test set's file, with errors that name the record at fault."""

import gzip
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from nextmove.conversation.json_values import parse_json
from nextmove.errors import NextmoveError, first_line

T = TypeVar("T")

REMEDY = "docs/reference/base-model.md says what the folder holds, and --only runs the rows that you have data for."


def read_each(file: Path, read: Callable[[Any], T]) -> list[T]:
    """A record is a line. The logs' reader would take a line that is an array, as CLINC150's are, for several."""
    try:
        lines = gzip.decompress(file.read_bytes()).rstrip().splitlines()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise NextmoveError(f"{file}: not a whole gzip file ({first_line(error)}). {REMEDY}") from None
    found = []
    for number, line in enumerate(lines, 1):
        try:
            found.append(read(parse_json(line)))
        except (LookupError, TypeError, ValueError, NextmoveError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else first_line(error)
            raise NextmoveError(f"{file}, line {number}: not a record of this set ({cause}). {REMEDY}") from None
    return found
