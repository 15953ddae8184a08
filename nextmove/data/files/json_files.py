"""A stream of JSON as records: one a line, the items of arrays, or objects that span lines."""

import json
import re
from codecs import BOM_UTF8, getincrementaldecoder
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import Any

from nextmove.conversation.json_values import DECODER, MOST_LEVELS, check_nesting, mended, parse_json
from nextmove.data.files.records import MOST_BYTES, CutOffError, OnBad, Record, too_large
from nextmove.errors import NextmoveError

_CHUNK = 1 << 16
_PROBED_LINES = 5
_LONGEST_TOKEN = 16  # characters, such as a pair of escapes, that a parser may stop before at the end of its text
_GAP = re.compile(r"[\s\ufeff]*")
_CONSTANT = re.compile(r"[:,\[]\s*(NaN|-?Infinity)\s*(?=[,\]}])")
_BLANK = re.compile(rb"\s*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def json_records(stream: BufferedReader, path: Path, on_bad: OnBad) -> Iterator[Record]:
    """Choose by content, because arrays get saved as `.jsonl` and lines as `.json`."""
    by_line = _is_by_line(stream)
    stream.seek(0)
    return _lines(stream, path, on_bad) if by_line else _Document(stream, path).records(on_bad)


def _is_by_line(stream: BufferedReader) -> bool:
    """Whether one of the first lines is a whole object. The very first may be the broken one."""
    if stream.read(len(BOM_UTF8)) != BOM_UTF8:
        stream.seek(0)
    skip_blanks(stream)
    if stream.peek(1).startswith(b"["):
        return False
    for _ in range(_PROBED_LINES):
        if len(text := stream.readline(MOST_BYTES + 1)) > MOST_BYTES:
            return True
        if text.strip() == b"{":
            return False
        try:
            if text.startswith(b"{") and isinstance(parse_json(text), dict):
                return True
        except ValueError as error:  # only bad syntax suggests a record that spans lines
            if not isinstance(error, json.JSONDecodeError) and text.rstrip().endswith(b"}"):
                return True
    return False


def skip_blanks(stream: BufferedReader) -> int:
    """Gives the number of lines that were passed."""
    lines = 0
    while (blank := _BLANK.match(stream.peek(1))) and blank.end():
        lines += stream.read(blank.end()).count(b"\n")
    return lines


def _lines(stream: BufferedReader, path: Path, on_bad: OnBad) -> Iterator[Record]:
    line = 0
    while text := stream.readline(MOST_BYTES + 1):
        line += 1
        if len(text) > MOST_BYTES:
            on_bad(too_large(f"{path}, line {line}"))
            while text and not text.endswith(b"\n"):
                text = stream.readline(_CHUNK)
        elif text := text.removeprefix(BOM_UTF8).strip():  # files that were joined keep their marks
            try:
                check_nesting(value := parse_json(text))
            except (ValueError, RecursionError) as error:
                passed = skip_blanks(stream)
                if not stream.peek(1) and _is_unfinished(text, error):
                    raise CutOffError(f"{path}, line {line}") from None
                on_bad(_broken(path, line, error))
                line += passed
            else:
                yield Record(value, path, line, size=len(text))
        else:
            line += skip_blanks(stream)


class _Document:
    """Holds little more than the text of one record."""

    def __init__(self, stream: BufferedReader, path: Path) -> None:
        self._stream, self._path = stream, path
        self._decode = getincrementaldecoder("utf-8")().decode
        self._text, self._at, self._line = "", 0, 1
        self._indent: str | None = ""  # the spaces before this place, unless something else is on its line
        self._cut_off = False

    def records(self, on_bad: OnBad) -> Iterator[Record]:
        number = arrays = 0
        inside = needs_comma = False
        while mark := self._next_mark():
            if mark == ("]" if inside else "["):
                inside, needs_comma, arrays = not inside, False, arrays + (not inside)
                self._pass(self._at + 1)
            elif mark == "," and needs_comma:
                needs_comma = False
                self._pass(self._at + 1)
            else:
                number, indent = number + 1, self._indent
                try:
                    value, size = self._value(needs_comma)
                except CutOffError:
                    raise
                except NextmoveError as error:
                    on_bad(error)
                    inside, needs_comma = inside and indent is not None, False
                    if not self._resume(indent or "") and (inside or indent is None):
                        raise CutOffError(f"{self._path}, record {number}") from None
                else:
                    needs_comma = inside
                    yield Record(value, self._path, self._line, number, arrays if inside else 0, size)
        if inside or self._cut_off:
            raise CutOffError(f"{self._path}, line {self._line}")

    def _value(self, needs_comma: bool) -> tuple[Any, int]:
        if needs_comma:
            raise _broken(self._path, self._line, json.JSONDecodeError("Expecting ','", self._text, self._at))
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
                check_nesting(value)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or len(self._text) - error.pos < _LONGEST_TOKEN
                if may_go_on and self._read_more():
                    continue
                line = self._line + self._text.count("\n", self._at, error.pos)
                if may_go_on and _is_unfinished(self._text[self._at :].rstrip().encode(), error):
                    raise CutOffError(f"{self._path}, line {line}") from None
                raise _broken(self._path, line, error) from None
            except RecursionError as error:
                raise _broken(self._path, self._line, error) from None
            except ValueError as error:  # it has no position
                constant = _CONSTANT.search(self._text, self._at)
                line = self._line + self._text.count("\n", self._at, constant.end() if constant else self._at)
                raise _broken(self._path, line, error) from None
            if isinstance(value, dict | list | str) or len(self._text) - end > _LONGEST_TOKEN or not self._read_more():
                break
        start = self._at
        if _SURROGATE.search(self._text, start, end):
            value = parse_json(self._text[start:end])
        self._pass(end)
        return value, end - start

    def _next_mark(self) -> str:
        while True:
            if gap := _GAP.match(self._text, self._at):
                self._pass(gap.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _resume(self, indent: str) -> bool:
        """Go to the next line that starts as the broken record's did."""
        start = re.compile(rf"\n{re.escape(indent)}(?=[{{\[])")
        while not (found := start.search(self._text, self._at)):
            self._pass(max(self._at, len(self._text) - len(indent) - 1))
            if not self._read_more():
                self._pass(len(self._text))
                return False
        self._pass(found.end())
        return True

    def _pass(self, end: int) -> None:
        before, newline, after = self._text[self._at : end].rpartition("\n")
        self._line += before.count("\n") + len(newline)
        indent = "" if newline else self._indent
        self._indent = None if indent is None or after.strip(" \t") or len(indent) > _CHUNK else indent + after
        self._at = end

    def _read_more(self) -> bool:
        """Doubles the text that is held, so that parsing it again stays linear."""
        if (held := len(self._text) - self._at) > MOST_BYTES:
            raise too_large(f"{self._path}, line {self._line}")
        wanted, parts = max(1, min(held, MOST_BYTES + 1 - held)), [self._text[self._at :]]
        try:
            while wanted > 0 and not self._cut_off and (chunk := self._stream.read1(_CHUNK)):
                parts.append(self._decode(chunk))
                wanted -= len(chunk)
        except EOFError:  # the records that were unpacked before this are whole
            self._cut_off = True
        except UnicodeDecodeError as error:
            line = self._line + sum(part.count("\n") for part in parts) + error.object.count(b"\n", 0, error.start)
            self._cut_off = True
            raise _broken(self._path, line, error) from None
        if len(parts) > 1:
            self._text, self._at = "".join(parts), 0
        return len(parts) > 1


def _is_unfinished(text: bytes, error: Exception) -> bool:
    """Whether the text is the start of a JSON value, and no more."""
    if not isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
        return False
    import ijson  # not at the top, so that whole files are read where it is not installed

    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events)
    try:
        whole = mended(text)
        for start in range(0, len(whole), _CHUNK << 6):
            parser.send(whole[start : start + (_CHUNK << 6)])
            events.clear()
    except (ijson.JSONError, ValueError):
        return False
    try:
        parser.close()
    except ijson.JSONError:
        return True
    return False


def _broken(path: Path, line: int, error: Exception) -> NextmoveError:
    reason = str(error)
    if isinstance(error, json.JSONDecodeError):
        reason = f"{error.msg.removesuffix(' at')}, at {error.doc[error.pos : error.pos + 30]!r}"
    elif isinstance(error, RecursionError):
        reason = f"nested deeper than the limit of {MOST_LEVELS} levels"
    return NextmoveError(
        f"{path}, line {line}: not valid JSON in UTF-8 ({reason}). Repair or remove the record, or save it as UTF-8."
    )
