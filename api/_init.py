"""`widedeep init`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from widedeep.config import Config, Overrides
from widedeep.core import StrPath
from widedeep.data.inference.config_text import check_replaceable, config_text
from widedeep.data.inference.infer import infer_config
from widedeep.data.inference.partial_config import Labels, with_flags
from widedeep.data.storage import staged


@dataclass(frozen=True)
class InitResult:
    """The inferred config, as an object and as commented TOML."""

    config: Config
    text: str


def init(
    *,
    data: Any,
    label: Labels,
    group: str | None = None,
    output: StrPath | None = None,
    positive: str | int | None = None,
    categorical: Iterable[str] = (),
    ignore: Iterable[str] = (),
    include: Iterable[str] = (),
    set: Overrides = (),
) -> InitResult:
    """Infers a config from all rows of `data`, and writes it to `output`, if given."""
    if output is not None:
        check_replaceable(output, "init")
    overrides = with_flags(set, positive, group=group)
    inferred = infer_config(data, None, label, categorical, ignore, overrides, include)
    text = config_text(inferred)
    if output is not None:
        with staged(output) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return InitResult(inferred.config, text)
