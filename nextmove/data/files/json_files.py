"""A stream of JSON as records: one a line, the items of arrays, or objects that span lines."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from nextmove.conversation.json_values import DECODER, MOST_LEVELS, check_nesting, mended, parse_json
from nextmove.data.files.records import MOST_BYTES, CutOffError, OnBad, Record, too_large
from nextmove.data.files.texts import CHUNK, bad_byte, numbered_lines
from nextmove.errors import NextmoveError

_PROBED_LINES = 5
_LONGEST_TOKEN = 16  # characters, such as a pair of escapes, that a parser may stop before at the end of its text
_GAP = re.compile(r"[\s\ufeff]*")
_CONSTANT = re.compile(r"[:,\[]\s*(NaN|-?Infinity)\s*(?=[,\]}])")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def json_records(stream: TextIO, path: Path, on_bad: OnBad) -> Iterator[Record]:
    """Choose by content, because arrays get saved as `.jsonl` and lines as `.json`."""
    by_line = _is_by_line(stream)
    stream.seek(0)
    return _lines(stream, path, on_bad) if by_line else _Document(stream, path).records(on_bad)


def _is_by_line(stream: TextIO) -> bool:
    """Whether one of the first lines is a whole object. The very first may be the broken one."""
    while (opening := stream.read(CHUNK)).isspace():
        pass
    if opening.lstrip().startswith("["):
        return False
    stream.seek(0)
    for _, text in islice(numbered_lines(stream, MOST_BYTES), _PROBED_LINES):
        if len(text) > MOST_BYTES:
            return True
        if text.strip() == "{":
            return False
        try:
            if text.startswith("{") and isinstance(parse_json(text), dict):
                return True
        except ValueError as error:  # only bad syntax suggests a record that spans lines
            if not isinstance(error, json.JSONDecodeError) and text.endswith("}"):
                return True
    return False


def _lines(stream: TextIO, path: Path, on_bad: OnBad) -> Iterator[Record]:
    last = ""
    torn: tuple[int, Exception] | None = None  # a line that is broken if another follows, and else cut off
    for line, text in numbered_lines(stream, MOST_BYTES):
        if torn:
            on_bad(_broken(path, *torn))
            torn = None
        if len(text) > MOST_BYTES:
            on_bad(too_large(f"{path}, line {line}"))
            continue
        try:
            check_nesting(value := parse_json(text))
            if found := bad_byte(text, 0, len(text)):
                raise _misread(found)
        except (ValueError, RecursionError) as error:
            torn, last = (line, error), text
        else:
            yield Record(value, path, line, size=len(text))
    if torn and _is_unfinished(last, torn[1]):
        raise CutOffError(f"{path}, line {torn[0]}")
    if torn:
        on_bad(_broken(path, *torn))


def _misread(found: re.Match[str]) -> ValueError:
    return ValueError(f"the byte {found[0].encode(errors='surrogateescape')[0]:#x} is no part of a character")


class _Document:
    """Holds little more than the text of one record.

    ijson streams arrays too, but cannot go on after a broken item, as `--skip-bad` must.
    """

    def __init__(self, stream: TextIO, path: Path) -> None:
        self._stream, self._path = stream, path
        self._text, self._at, self._line = "", 0, 1
        self._indent: str | None = ""  # the spaces before this place, unless something else is on its line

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
                    if isinstance(value, NextmoveError):
                        on_bad(value)
                    else:
                        yield Record(value, self._path, self._line, number, arrays if inside else 0, size)
        if inside:
            raise CutOffError(f"{self._path}, line {self._line}")

    def _value(self, needs_comma: bool) -> tuple[Any, int]:
        """The value and its size. In place of a whole value with a bad byte, it gives the error."""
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
                if may_go_on and _is_unfinished(self._text[self._at :].rstrip(), error):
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
        if found := bad_byte(self._text, start, end):
            value = _broken(self._path, self._line + self._text.count("\n", start, found.start()), _misread(found))
        elif _SURROGATE.search(self._text, start, end):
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
        self._indent = None if indent is None or after.strip(" \t") or len(indent) > CHUNK else indent + after
        self._at = end

    def _read_more(self) -> bool:
        """Doubles the text that is held, so that parsing it again stays linear."""
        if (held := len(self._text) - self._at) > MOST_BYTES:
            raise too_large(f"{self._path}, line {self._line}")
        if more := self._stream.read(max(CHUNK, min(held, MOST_BYTES + 1 - held))):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def _is_unfinished(text: str, error: Exception) -> bool:
    """Whether the text is the start of a JSON value, and no more."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    import ijson  # not at the top, so that whole files are read where it is not installed

    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events)
    try:
        whole = mended(text.encode(errors="replace"))
        for start in range(0, len(whole), CHUNK << 6):
            parser.send(whole[start : start + (CHUNK << 6)])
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
