"""Infer a config from every row of the data, and write it, commented, for editing.

widedeep init --data clicks.csv --label clicked --output clicks.toml

Give the file to `train` or `convert` as --config. Give either --data or --events.
"""

from typing import Any

from widedeep import api
from widedeep.cli.flags import DATA, EVENTS, INFERENCE, LABEL, Flag

FLAGS = {
    "data": DATA._replace(required=False),
    **EVENTS,
    "label": LABEL,
    "output": Flag(
        "The TOML file to write, which replaces only an unedited one from init. Without it, the "
        "config is printed."
    ),
    **INFERENCE,
}


def run(*, output: str | None, **flags: Any) -> None:
    result = api.init(output=output, **flags)
    if output is None:
        print(result.text, end="")
    else:
        print(f"Wrote {len(result.config.features)} features to {output}")
