"""A CSV with two columns that matter, such as a text and a label, as a program or a spreadsheet saves it."""

import csv
import io
import logging
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from nextmove.data.files.csv_logs import LABEL_NAMES
from nextmove.data.files.texts import unpacked_bytes
from nextmove.errors import NextmoveError

logger = logging.getLogger("nextmove")

SUFFIXES = (".csv", ".tsv")

# In order of preference.
_TEXT_NAMES = ("text", "utterance", "sentence", "message", "query", "body", "content", "input", "state")
_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_TITLE_ROWS = 30
_LONGEST_CELL = 1 << 30
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Chooser = Callable[[list[str]], tuple[list[str], list[str]]]  # from a line's names, those that each column may have


class Cells(NamedTuple):
    text: str
    label: str
    line: int


class Sheet(NamedTuple):
    question: str  # the label column's heading, where that is a question
    rows: list[Cells]


class _Header(NamedTuple):
    delimiter: str
    line: int
    names: list[str]
    text: int
    label: int


def read_table(path: Path) -> Sheet:
    heading, cells = read_columns(path, _text_and_label, ("text", "label"))
    rows, incomplete = [row for row in cells if all(row)], [row.line for row in cells if not all(row)]
    if not rows:
        raise NextmoveError(f"{path}: no row under the headings has both a text and a label. Add some.")
    if incomplete:
        logger.warning("%s: rows without a text or a label: %d (first: line %d)", path, len(incomplete), incomplete[0])
    return Sheet(heading.capitalize() if heading.endswith("?") else "", rows)


def _text_and_label(names: list[str]) -> tuple[list[str], list[str]]:
    texts, labels = ([name for name in known if name in names][:1] for known in (_TEXT_NAMES, LABEL_NAMES))
    return texts, labels or [name for name in names if name.endswith("?")]


def read_columns(path: Path, choose: Chooser, titles: tuple[str, str]) -> tuple[str, list[Cells]]:
    """The second column's heading, and the cells of both."""
    csv.field_size_limit(_LONGEST_CELL)
    content = _decoded(path)
    header = _header(content, path, choose, titles)
    rows = []
    for line, cells in _records(content, header, path):
        if line <= header.line or not any(cells) or _names(cells) == header.names:
            continue
        if any(cells[len(header.names) :]):
            raise NextmoveError(
                f"{path}, line {line}: {len(cells)} cells under {len(header.names)} headings. Put quotes around a "
                f"text that holds {header.delimiter!r}."
            )
        text, label = (cells[column] if column < len(cells) else "" for column in (header.text, header.label))
        rows.append(Cells(text, label, line))
    return header.names[header.label], rows


def _decoded(path: Path) -> str:
    try:
        with path.open("rb") as file, unpacked_bytes(file, path) as stream:
            raw = stream.read()
    except (OSError, EOFError, zlib.error) as error:
        raise NextmoveError(f"{path}: cannot be read ({error}). Copy the file again.") from None
    if raw.startswith(_WORKBOOKS):
        raise NextmoveError(f"{path}: this is a workbook, not a CSV. Save its sheet as CSV UTF-8.")
    if (decoded := from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1).best()) is None:
        raise NextmoveError(f"{path}: its encoding is not Unicode or Windows-1252. Save it as CSV UTF-8.")
    if decoded.encoding == "cp1252" and not raw.isascii():
        logger.warning("%s: not UTF-8, so read as Windows-1252. If that is wrong, save it as CSV UTF-8.", path)
    return unicodedata.normalize("NFC", str(decoded).replace("\N{ZERO WIDTH NO-BREAK SPACE}", ""))


def _header(content: str, path: Path, choose: Chooser, titles: tuple[str, str]) -> _Header:
    """The first line that names both columns. It also tells the delimiter, which the texts' own commas would hide."""
    lines = list(islice(io.StringIO(content, newline=None), _TITLE_ROWS))
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            names = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
            texts, labels = choose(names)
            if texts and labels:
                if sum(map(names.count, texts + labels)) > 2:
                    raise NextmoveError(
                        f"{path}, line {number}: more than one {' or '.join(titles)} column "
                        f"({', '.join(texts + labels)}). Keep one of each."
                    )
                return _Header(delimiter, number, names, names.index(texts[0]), names.index(labels[0]))
    first = next((line.strip() for line in lines if line.strip()), "")
    raise NextmoveError(
        f"{path}: no line of headings names the {titles[0]} and the {titles[1]} column (the file starts with "
        f"{first[:60]!r}). Head them `{titles[0]}` and `{titles[1]}`."
    )


def _records(content: str, header: _Header, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line, and its cells."""
    # Strict, because a quote that is never closed would swallow the rows after it.
    lines = io.StringIO(content, newline=None)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise NextmoveError(
            f"{path}, line {line}: a quote is out of place ({error}). Put quotes around the whole cell, and double "
            "those within it."
        ) from None


def _names(cells: list[str]) -> list[str]:
    return [" ".join(cell.lower().split()) for cell in cells]
