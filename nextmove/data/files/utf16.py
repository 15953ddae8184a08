"""UTF-16, in which Windows PowerShell saves a program's output, as a stream of UTF-8."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE, getincrementaldecoder
from io import SEEK_SET, BufferedReader, RawIOBase
from typing import Any


def as_utf8(stream: BufferedReader) -> BufferedReader:
    return BufferedReader(_Recoded(stream)) if stream.peek(2).startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else stream


class _Recoded(RawIOBase):
    """It can only be read on, or from the start again."""

    def __init__(self, stream: BufferedReader) -> None:
        self._stream, self._ready, self._position = stream, b"", 0
        self.seek(0)

    def readinto(self, buffer: Any) -> int:
        while not self._ready and (chunk := self._stream.read1(len(buffer))):
            self._ready = self._decoder.decode(chunk).encode()
        given, self._ready = self._ready[: len(buffer)], self._ready[len(buffer) :]
        buffer[: len(given)] = given
        self._position += len(given)
        return len(given)

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        if whence == SEEK_SET:
            self._stream.seek(0)
            self._decoder = getincrementaldecoder("utf-16")(errors="replace")
            self._ready, self._position = b"", 0
        return self._position

    def readable(self) -> bool:
        return True

    seekable = readable
