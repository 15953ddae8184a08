"""A file as text, compressed or not, and that text as lines."""

import gzip
import re
import sys
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from io import SEEK_SET, BufferedIOBase, BufferedReader, RawIOBase, TextIOWrapper
from pathlib import Path
from typing import Any, TextIO

from nextmove.data.files.records import check_expansion

CHUNK = 1 << 16
_GZIP, _ZSTANDARD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_BAD_BYTE = re.compile("[\udc80-\udcff]")  # as `surrogateescape` leaves one


@contextmanager
def unpacked_bytes(raw: BufferedReader, path: Path) -> Iterator[BufferedReader]:
    """A compressed stream that is cut off gives all that it has, and raises EOFError when the block ends."""
    if not raw.peek(4).startswith((_GZIP, _ZSTANDARD)):
        yield raw
        return
    stream = _Unpacked(raw, path)
    yield BufferedReader(stream, 2 * CHUNK)
    if stream.is_cut_off:
        raise EOFError("the compressed stream is cut off")


@contextmanager
def decoded_text(raw: BufferedReader, path: Path) -> Iterator[TextIO]:
    """UTF-8, or the UTF-16 that PowerShell writes. A bad byte is kept, so that it spoils only its own record."""
    with unpacked_bytes(raw, path) as stream:
        is_wide = stream.peek(2).startswith((BOM_UTF16_LE, BOM_UTF16_BE))
        encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8-sig", "surrogateescape")
        with TextIOWrapper(stream, encoding, errors, newline="\n") as text:
            yield text


def bad_byte(text: str, start: int, end: int) -> re.Match[str] | None:
    return None if text.isascii() else _BAD_BYTE.search(text, start, end)


def numbered_lines(stream: TextIO, longest: int) -> Iterator[tuple[int, str]]:
    """Those that are not blank. One over the limit is cut a little past it."""
    number = 0
    while chunk := stream.read(CHUNK):
        rest = stream.readline(longest + 1)
        if (chunk := chunk + rest).isspace():
            number += chunk.count("\n")
            continue
        for text in chunk.removesuffix("\n").split("\n"):
            number += 1
            if text := text.removeprefix("\ufeff").rstrip():  # files that were joined keep their marks
                yield number, text
        while rest and not rest.endswith("\n"):
            rest = stream.readline(CHUNK)


class _Unpacked(RawIOBase):
    """A compressed stream that stops at a compression bomb."""

    def __init__(self, raw: BufferedReader, path: Path) -> None:
        self._raw, self._path = raw, path
        self._stream: BufferedIOBase
        self._damage: tuple[type[Exception], ...]
        self._stream, self._damage = (gzip.GzipFile(fileobj=raw), ()) if raw.peek(2).startswith(_GZIP) else _zstd(raw)
        self.is_cut_off = False

    def readinto(self, buffer: Any) -> int:
        check_expansion(self._raw.tell(), self._stream.tell(), self._path)
        try:
            return self._stream.readinto1(buffer)
        except EOFError:  # raised here, it would lose what the readers above have buffered
            self.is_cut_off = True
            return 0
        except self._damage as error:
            raise OSError(f"the Zstandard stream is damaged ({error})") from None

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readable(self) -> bool:
        return True

    seekable = readable


def _zstd(raw: BufferedReader) -> tuple[BufferedIOBase, tuple[type[Exception], ...]]:
    """The stream, and what it raises. Imported here, as the model must import with only torch and its like."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdFile(raw), (zstd.ZstdError,)
