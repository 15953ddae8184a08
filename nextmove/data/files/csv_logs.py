"""A log that a platform exported as CSV: a span or an episode a row, with JSON in its cells."""

import csv
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import TextIO

from nextmove.data.files.records import MOST_BYTES, OnBad, Record
from nextmove.data.files.texts import CHUNK, bad_byte
from nextmove.errors import NextmoveError

LABEL_NAMES = ("label", "intent", "category", "class", "answer", "target")  # in order of preference
_DELIMITERS = ",;\t"


def delimiter_of(stream: TextIO) -> str | None:
    """None unless the first line heads the columns of a log, and not those of labelled rows."""
    heading = stream.readline(CHUNK)
    stream.seek(0)
    for delimiter in () if heading.lstrip().startswith(("{", "[")) else _DELIMITERS:
        names = {name.strip().strip('"') for name in heading.split(delimiter)}
        is_trace = names & {"trace_id", "traceId", "bookmarked"} and names & {"input", "inputs", "spans", "data_type"}
        is_labelled = any(name.lower() in LABEL_NAMES or name.endswith("?") for name in names)
        if (is_trace or "messages" in names) and len(names) > 1 and not is_labelled:
            return delimiter
    return None


def csv_records(stream: TextIO, delimiter: str, path: Path, on_bad: OnBad) -> Iterator[Record]:
    """An empty cell is an absent field."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_BYTES))
    lines = (line for text in stream for line in StringIO(text, newline=None))
    rows = csv.DictReader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            cells = {name.strip(): cell for name, cell in row.items() if name and cell not in (None, "", "null", "\\N")}
            if any(bad_byte(cell, 0, len(cell)) for cell in cells.values()):
                on_bad(NextmoveError(f"{path}, line {rows.line_num}: the row is not in UTF-8. Save it as CSV UTF-8."))
            elif cells:
                yield Record(cells, path, rows.line_num, size=sum(map(len, cells.values())))
    except csv.Error as error:
        raise NextmoveError(f"{path}, line {rows.line_num}: not valid CSV ({error}). Export it again.") from None
