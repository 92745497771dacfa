"""Reads a text file in blocks of whole lines."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

from widedeep.core import WideDeepError
from widedeep.data.storage import DataFile
from widedeep.data.storage.compression import decompressed

MAX_LINE = 16 << 20
_FIX = "Save it as UTF-8, or name its encoding, as in --set data.encoding=cp1252 or utf-16."


class Lines:
    """Text whose line ends all read as \\n."""

    def __init__(self, stream: io.TextIOBase, name: str, encoding: str) -> None:
        self._stream, self._name, self._encoding = stream, name, encoding
        self.count = 0

    def block(self, size: int, whole_lines: bool = True) -> str:
        """The next `size` characters and the rest of their line; empty at the end."""
        text = self._stream.read(size) + (rest := self._stream.readline(MAX_LINE * whole_lines))
        if not self.count:
            text = text.removeprefix("\ufeff")
        if len(rest) == MAX_LINE:
            raise WideDeepError(f"{self._name} has a line over the limit of {MAX_LINE >> 20} MB.")
        suspect = "\0" in text or not text.isascii()
        if suspect and (bad := re.search("[\0\udc80-\udcff]", text)):
            line = self.count + text.count("\n", 0, bad.start()) + 1
            byte = f"the byte 0x{ord(bad[0]) & 0xFF:02x} is not {self._encoding} text"
            raise WideDeepError(f"{self._name}, line {line}: {byte}. {_FIX}")
        self.count += text.count("\n")
        return text

    def __iter__(self) -> Iterator[str]:
        return iter(lambda: self.block(0), "")


@contextmanager
def open_lines(file: DataFile, encoding: str) -> Iterator[Lines]:
    with file.open() as raw, decompressed(raw, file.name) as content:
        try:
            with io.TextIOWrapper(content, encoding, errors="surrogateescape") as stream:
                yield Lines(stream, file.name, encoding)
        except UnicodeError:
            raise WideDeepError(f"{file.name} is not {encoding} text. {_FIX}") from None
