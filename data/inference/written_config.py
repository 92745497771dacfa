"""Configs that a command writes. It replaces one only while it is unedited."""

import zlib

from widedeep.core import StrPath, WideDeepError
from widedeep.core.errors import escape, printable
from widedeep.data.storage import require_local

_CHECKSUM_LINE = "# `widedeep {}` replaces this file only while it is unedited ({:08x}).\n"
_LARGEST_BYTES = 16 << 20


def with_checksum(text: str, command: str) -> str:
    # TOML reads these escapes back, and a terminal is not steered by them.
    text = printable(text, "\n", escape)
    return text + _CHECKSUM_LINE.format(command, zlib.crc32(text.encode()))


def check_replaceable(output: StrPath, command: str) -> None:
    path = require_local(output, "A config")
    if not path.exists():
        return
    if path.is_file() and path.stat().st_size < _LARGEST_BYTES:
        text = path.read_text(encoding="utf-8", errors="replace")
        body = "".join(text.splitlines(keepends=True)[:-1])
        if not text or text == with_checksum(body, command):
            return
    raise WideDeepError(
        f"{output} exists, and is not as {command} wrote it. Remove it, or give another --output "
        "(in Python, output=)."
    )
