"""Reads a text file in blocks of whole lines."""

import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, cast

from widedeep.core import WideDeepError
from widedeep.data.storage import DataFile
from widedeep.data.storage.compression import decompressed

MAX_LINE = 16 << 20
_FIX = "Save it as UTF-8, or name its encoding, as in --set data.encoding=cp1252 or utf-16."


class Lines:
    """Text whose line ends all read as \\n."""

    def __init__(self, content: IO[bytes], name: str, encoding: str) -> None:
        self._name, self._encoding = name, encoding
        buffered = io.BufferedReader(cast(io.RawIOBase, content), 1 << 16)
        # Python's csv module ends lines so on Windows. Universal newlines would make two of each.
        self._doubled = b"\r\r\n" in buffered.peek().replace(b"\0", b"")
        newline = "\n" if self._doubled else None
        self._stream = io.TextIOWrapper(buffered, encoding, "surrogateescape", newline)
        self.count = 0

    def block(self, size: int, whole_lines: bool = True) -> str:
        """The next `size` characters and the rest of their line; empty at the end."""
        text = self._stream.read(size) + (rest := self._stream.readline(MAX_LINE * whole_lines))
        if self._doubled:
            text = re.sub(r"\r{0,2}\n|\r", "\n", text)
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

    def filled_block(self, size: int) -> str:
        """As `block`, up to a line that is not blank. So those that end the file are left out."""
        parts = [self.block(size)]
        while _ends_blank(parts[-1]) and (line := self.block(0)):
            parts.append(line)
        text = "".join(parts)
        if not _ends_blank(parts[-1]):
            return text
        filled = len(text.rstrip(" \n"))
        return text[: text.find("\n", filled) + 1] if filled else ""

    def __iter__(self) -> Iterator[str]:
        return iter(lambda: self.block(0), "")

    def close(self) -> None:
        self._stream.close()


def _ends_blank(text: str) -> bool:
    return not text[text.rfind("\n", 0, -1) + 1 :].strip(" \n")


@contextmanager
def open_lines(file: DataFile, encoding: str) -> Iterator[Lines]:
    with file.open() as raw, decompressed(raw, file.name) as content:
        try:
            with closing(Lines(content, file.name, encoding)) as lines:
                yield lines
        except UnicodeError:
            raise WideDeepError(f"{file.name} is not {encoding} text. {_FIX}") from None
