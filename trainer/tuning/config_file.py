"""Writes the best config."""

import tomlkit

from widedeep.config import Config
from widedeep.core import StrPath
from widedeep.data.inference.written_config import check_replaceable, with_checksum
from widedeep.data.storage import staged

_HEADING = "# The best config that `widedeep tune` found. Train with --config.\n"


def write_config(config: Config, output: StrPath) -> None:
    values = config.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    given = {key: value for key, value in values.items() if value}
    text = with_checksum(f"{_HEADING}{tomlkit.dumps(given)}\n", "tune")
    check_replaceable(output, "tune")
    with staged(output) as scratch:
        scratch.write_text(text, encoding="utf-8")
