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
    """How tables are read and converted.

    A model remembers these keys, and reads later tables by them. For a file that differs, override
    one on the command line, as in `--set data.separator=';'`.
    """

    trim: bool = True
    """Whether to strip ASCII white space from both ends of text.

    For TFRecords that widedeep did not convert, it is `false` unless you set it.
    """
    missing: Texts = MISSING_MARKERS
    """The texts that mean that a value is missing. Your list replaces the default one.

    A marker such as `-999` is missing as a number too, in every column. Null, NaN, empty text and
    an empty list are always missing. For TFRecords that widedeep did not convert, there are no
    markers unless you set them.
    """
    interpret_numbers: bool = True
    """Whether `missing` and a date's format apply to numbers as they do to text.

    If so, the number -999 is missing where `missing` lists `-999`, and the integer 20240131 is a
    date in the format `%Y%m%d`.
    """
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers that are written as text.

    Default: A point. A file that seems to use commas is refused until you set this key.
    """

    separator: str | None = None
    r"""What separates the cells of a text file.

    It is one ASCII character, `\t` for a tab, or several marks such as `::`.

    Default: Found in each file.
    """
    skip_lines: NonNegativeInt | None = None
    """The number of lines above the header of a text file.

    Default: Found in each file. The header is the first mostly filled row that is as wide as the
    rest.
    """
    quote: Literal['"', "'", ""] = '"'
    """The character that encloses a cell with a separator in it. `""` means none."""
    encoding: str = "utf-8"
    """The encoding of text files, by any name that Python knows, such as `cp1252`."""
    columns: Texts | None = None
    """The names of the columns of a file that has no header, as in `--set data.columns=a,b,y`.

    Default: The names in the header.
    """
    sheet: Token | None = None
    """The sheet to read from a workbook.

    Default: The only visible sheet that holds a table. If several do, you must choose one.
    """

    group: str | None = None
    """For ranking, the column that names the request that each row is a candidate of.

    `--group` sets it. The column is written to the shards, but is no feature. A row without a value
    is a group of its own.
    """
    group_kind: Literal["int64", "bytes"] | None = None
    """The type that holds the group in a `tf.Example`.

    Default: `int64` if all its values are whole numbers, so that `7`, `"7"` and `7.0` are one
    group; otherwise `bytes`.
    """

    skip_unlabelled: bool = False
    """Whether to leave out the rows that have no label. Otherwise such a row is an error."""
    reshuffle: bool | None = None
    """Whether `train` makes a shuffled copy of local TFRecords that another tool wrote.

    `false` makes no copy, and trains on the files in their own order. Use it only for rows that are
    in random order already, as a model forgets the early rows of a sorted file. SequenceExamples,
    lists of candidates, records with rows to skip, and any compression but gzip are copied even so.

    Default: `true`.
    """
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """The seed by which rows are shuffled into shards, held out, and divided by `--split`."""
    shard_rows: PositiveInt = 100_000
    """The most rows in a shard. If rows are large, a shard ends sooner, at about 256 MB."""
    memory_mb: Annotated[int, Field(ge=512)] = 1024
    """The most memory that converting may use, in MB. What does not fit is spilled to disk.

    It also limits the sorting of events. It holds for rows of up to about 1 MB, and does not cover
    a workbook or data that you hold in memory.
    """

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
