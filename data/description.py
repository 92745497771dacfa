"""Describes data: counts, kinds, missing rates, values and the first records."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.config import Config, DataConfig, schema_of
from widedeep.core.columns import quoted
from widedeep.data.inference.column_stats import ColumnStats
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.shards.folders import verify_checksum
from widedeep.data.sources import ExampleSource, ListSource, Source
from widedeep.data.sources.base import Chunk


@dataclass(frozen=True)
class ColumnDescription:
    """One column of a table, or one key of TFRecords."""

    name: str
    """The column's name."""
    kind: str | None
    """The type of its values. None if no row has a value."""
    list: bool
    """Whether a row may hold several values."""
    missing: float
    """The share of the rows that have no value."""
    summary: str
    """Its range or its commonest values. Ranges are exact; medians and shares are of a sample."""


@dataclass(frozen=True)
class DataDescription:
    """What `inspect` finds in a table or in TFRecords."""

    path: str
    """The path that was read."""
    format: str
    """`Example`, `SequenceExample`, `ExampleListWithContext` or `table`."""
    rows: int
    """The number of rows."""
    files: dict[str, int]
    """The number of records in each TFRecord file. It is empty for a table."""
    has_manifest: bool
    """Whether the folder has the `_manifest.json` that `convert` and Spark write."""
    columns: tuple[ColumnDescription, ...]
    """A description of each column."""
    first_rows: tuple[dict[str, Any], ...]
    """The first rows, as many as `records` asked for."""
    roles: dict[str, str] = field(default_factory=dict)
    """The columns that a manifest marks as a `label`, the `weight`, the `group` or `context`."""


def describe(source: Source, options: DataConfig, first_rows: int) -> DataDescription:
    """Reads all of `source`, so a fault anywhere in it is raised."""
    first: list[dict[str, Any]] = []

    def chunks() -> Iterator[Chunk]:
        for chunk in source.chunks_without(()):
            first.extend(chunk.table.slice(0, first_rows - len(first)).to_pylist())
            yield chunk

    rules = options if source.is_table else DataConfig(trim=False, missing=())
    table_stats = TableStats(chunks(), rules, typed=not source.is_table)
    layout, files = "table", {}
    if isinstance(source, ExampleSource):
        layout, files = "SequenceExample" if source.sequence_names else "Example", source.rows
        for entry in source.files:
            if entry.shard:
                verify_checksum(entry.file, entry.shard)
    rows = sum(files.values()) or table_stats.rows
    if isinstance(source, ListSource):
        layout, rows = "ExampleListWithContext", table_stats.rows
    return DataDescription(
        path=source.name,
        format=layout,
        rows=rows,
        files=files,
        has_manifest=source.manifest is not None,
        columns=tuple(_column(name, table_stats) for name in source.columns),
        first_rows=tuple({k: _shown(v) for k, v in row.items() if v is not None} for row in first),
        roles=_roles(source),
    )


def _roles(source: Source) -> dict[str, str]:
    if isinstance(source, ListSource):
        return dict.fromkeys(source.own_context, "context") | {source.own_group: "group"}
    if not (source.manifest and source.manifest.config):
        return {}
    schema = schema_of(Config.from_dict(source.manifest.config))
    roles = dict.fromkeys(schema.by_label(), "label") | dict.fromkeys(schema.context, "context")
    others = {"weight": schema.weight, "group": schema.group}
    return roles | {column.name: role for role, column in others.items() if column}


def _shown(value: Any) -> Any:
    if isinstance(value, list):
        return [_shown(item) for item in value]
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _column(name: str, table_stats: TableStats) -> ColumnDescription:
    stats = table_stats.column(name)
    if stats.unusable_type or not stats.filled_rows:
        kind = stats.stored_kind
        summary = f"of type {stats.unusable_type}" if stats.unusable_type else ""
    else:
        kind = stats.number_kind if _is_numeric(stats) else "bytes"
        summary = _summary(stats, table_stats.sample(name).drop_null())
    missing = 1 - stats.filled_rows / max(table_stats.rows, 1)
    return ColumnDescription(name, kind, stats.is_list, missing, summary)


def _is_numeric(stats: ColumnStats) -> bool:
    return stats.only_numbers and (stats.fractional or stats.category_kind != "bytes")


def _summary(stats: ColumnStats, sample: pa.Array) -> str:
    as_text = "{:.6g}".format if stats.fractional else lambda number: str(int(number))
    numbers = _is_numeric(stats) and stats.low <= stats.high
    span = f"{as_text(stats.low)} to {as_text(stats.high)}" if numbers else ""
    if stats.is_list:
        sizes = f"{stats.min_size} to {stats.max_size} items"
        return f"{sizes}, from {span}" if numbers else sizes
    counts = pc.value_counts(sample.view(pa.binary()))
    if not len(counts):
        return span
    if numbers and len(counts) > 2 and not stats.booleans and stats.rules.decimal != ",":
        return f"{span}, median {as_text(np.sort(sample.cast(pa.float64()))[len(sample) // 2])}"
    commonest = counts.take(np.argsort(-counts.field("counts").to_numpy(), kind="stable")[:3])
    shares = ", ".join(
        f"{quoted(entry['values'])} {entry['counts'] / len(sample):.0%}"
        for entry in commonest.to_pylist()
    )
    at_least = "at least " if len(sample) < stats.filled_rows else ""
    return f"{at_least}{len(counts):,} values: {shares}"
