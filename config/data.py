"""The config's `[data]` section: how tables are read and converted."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, field_validator

from widedeep.config.section import Section, Token

MISSING_MARKERS = (
    *("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "\\N"),
    *("NaN", "nan", "NULL", "null", "None"),
)
_SEPARATOR = r"[\x01\t -!#-~]|[!#-&(-/:-@^|~]+"


def _as_texts(value: Any) -> Any:
    # `--set data.columns=a,b` and `--set data.missing=-999` arrive as one value.
    values = value if isinstance(value, list | tuple) else str(value).split(",")
    return [str(item) if isinstance(item, int | float) else item for item in values]


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


class DataConfig(Section):
    """How tables are read and converted."""

    trim: bool = True
    missing: Texts = MISSING_MARKERS
    # Whether `missing` and date formats apply to numbers, such as -999 and 20240131, as to text.
    interpret_numbers: bool = True
    # Unset, numbers have a decimal point, and a file that seems to use commas is refused.
    decimal: Literal[".", ","] | None = None

    # Unset, the separator and the header's line are found in each file.
    separator: str | None = None
    skip_lines: NonNegativeInt | None = None
    quote: Literal['"', "'", ""] = '"'
    encoding: str = "utf-8"
    # The names of the columns of a file that has no header.
    columns: Texts | None = None
    # The sheet of a workbook. Unset, only one may hold a table.
    sheet: Token | None = None

    # The column that names a row's request, and its kind on the wire.
    group: str | None = None
    group_kind: Literal["int64", "bytes"] | None = None

    # Whether to leave out the rows that have no label at all, or else to refuse them.
    skip_unlabelled: bool = False
    # False trains on local TFRecords in their own order. Otherwise they get a shuffled copy.
    reshuffle: bool | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    shard_rows: PositiveInt = 100_000
    memory_mb: Annotated[int, Field(ge=512)] = 1024

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator == r"\t":
            return "\t"
        if separator is not None and not re.fullmatch(_SEPARATOR, separator):
            raise ValueError(
                f"must be one ASCII character but a quote, \\t for a tab, or marks such as ::, "
                f"got {separator!r}"
            )
        return separator

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is no text encoding; try cp1252 or utf-16") from None
        return encoding
