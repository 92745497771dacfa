"""Writes a stream of tables as CSV, Parquet or JSON Lines."""

import json
import math
import os
from collections.abc import Callable, Iterable
from datetime import date, time
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from widedeep.core import StrPath, WideDeepError
from widedeep.core.columns import quoted
from widedeep.data.cells import decoded, is_text

Writer = Callable[[Iterable[pa.Table], Path], None]

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
# A signed number starts like a formula, but is none.
_NUMBER = r"^ *[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)? *$"
_ROW_GROUP_BYTES = 2**26


def writer_for(output: StrPath, raw: bool) -> Writer:
    """The writer for a file name's ending."""
    name = os.fspath(output).lower()
    compression = "gzip" if name.endswith(".gz") else None
    if name.endswith(".parquet"):
        return _write_parquet
    if name.removesuffix(".gz").endswith(".csv"):
        return partial(_write_csv, compression=compression, raw=raw)
    if name.removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        return partial(_write_json_lines, compression=compression)
    raise WideDeepError(
        f"Cannot tell which format {output} should have. "
        "End its name in .csv, .jsonl (either perhaps with .gz) or .parquet."
    )


def _write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    rest = iter(tables)
    waiting = [next(rest)]
    with pyarrow.parquet.ParquetWriter(path, waiting[0].schema) as writer:
        for table in rest:
            if sum(part.nbytes for part in waiting) > _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting = []
            waiting.append(table)
        writer.write_table(pa.concat_tables(waiting))


def _write_csv(tables: Iterable[pa.Table], path: Path, compression: str | None, raw: bool) -> None:
    with pa.output_stream(path, compression=compression) as file:
        for index, table in enumerate(tables):
            names = pa.array(table.column_names)
            columns = [_csv_column(name, table[name], raw) for name in table.column_names]
            cells = pa.table(columns, (names if raw else _escape_formulas(names)).tolist())
            pyarrow.csv.write_csv(cells, file, pyarrow.csv.WriteOptions(include_header=index == 0))


def _csv_column(name: str, column: pa.ChunkedArray, raw: bool) -> pa.Array:
    column = decoded(column)
    if pa.types.is_nested(column.type):
        cells = [None if cell is None else _to_json(cell) for cell in _json_cells(name, column)]
        return pa.array(cells, pa.string())
    if not is_text(column.type):
        return column
    try:
        text = column.cast(pa.string())
    except pa.ArrowInvalid:
        text = pa.array(_json_cells(name, column), pa.string())  # names the value at fault
    return text if raw else _escape_formulas(text)


def _escape_formulas(text: pa.Array) -> pa.Array:
    """Puts an apostrophe before what a spreadsheet would run as a formula."""
    is_number = pc.match_substring_regex(text, _NUMBER)
    risky = pc.and_not(pc.match_substring_regex(text, _FORMULA), is_number)
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def _write_json_lines(tables: Iterable[pa.Table], path: Path, compression: str | None) -> None:
    with pa.output_stream(path, compression=compression) as file:
        for table in tables:
            names = table.column_names
            rows = zip(*(_json_cells(name, table[name]) for name in names), strict=True)
            lines = (_to_json(dict(zip(names, row, strict=True))) + "\n" for row in rows)
            file.write("".join(lines).encode())


_to_json = json.JSONEncoder(ensure_ascii=False).encode


def _json_cells(name: str, column: pa.Array | pa.ChunkedArray) -> list[Any]:
    try:
        return [_json_value(value) for value in column.to_pylist()]
    except UnicodeDecodeError as error:
        raise WideDeepError(
            f"Column {name!r} holds {quoted(error.object)}, which is not UTF-8 text. "
            "Write Parquet, which keeps any bytes."
        ) from None


def _json_value(value: Any) -> Any:
    """What JSON has no exact type for becomes text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    return value.isoformat() if isinstance(value, date | time) else str(value)
