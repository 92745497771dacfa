"""The config's `[data]` section: how tables are read and converted."""

from typing import Literal

from widedeep.data.section import Section

MISSING_MARKERS = (
    *("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "\\N"),
    *("NaN", "nan", "NULL", "null", "None"),
)


class DataConfig(Section):
    """How tables are read and converted."""

    trim: bool = True
    missing: tuple[str, ...] = MISSING_MARKERS
    # Unset, numbers have a decimal point, and a file that seems to use commas is refused.
    decimal: Literal[".", ","] | None = None
    # Off, TFRecords are trained on where they lie, without a shuffled copy.
    reshuffle: bool = True
