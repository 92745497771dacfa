"""Writes the best config, and replaces no file but one that it wrote."""

import zlib

import tomlkit

from widedeep.config import Config
from widedeep.core import StrPath, WideDeepError
from widedeep.core.errors import escape, printable
from widedeep.data.storage import require_local, staged

_HEADING = "# The best config that `widedeep tune` found. Train with --config.\n"
_CHECKSUM_LINE = "# `widedeep tune` replaces this file only while it is unedited ({:08x}).\n"


def check_replaceable(output: StrPath) -> None:
    path = require_local(output, "A config")
    if not path.exists():
        return
    if path.is_file() and path.stat().st_size < 16 << 20:
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines(keepends=True)
        if not lines or lines[-1] == _checksum_line("".join(lines[:-1])):
            return
    raise WideDeepError(
        f"{output} exists, and is not as tune wrote it. Remove it, or give another --output."
    )


def write_config(config: Config, output: StrPath) -> None:
    values = config.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    given = {key: value for key, value in values.items() if value}
    # TOML reads these escapes back, and a terminal is not steered by them.
    text = printable(f"{_HEADING}{tomlkit.dumps(given)}\n", "\n", escape)
    check_replaceable(output)
    with staged(output) as scratch:
        scratch.write_text(text + _checksum_line(text), encoding="utf-8")


def _checksum_line(text: str) -> str:
    return _CHECKSUM_LINE.format(zlib.crc32(text.encode()))
