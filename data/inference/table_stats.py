"""One pass over a source: facts about every row, and a uniform sample for the heuristics."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.config import DataConfig
from widedeep.core import MISSING_INT64, CellRules
from widedeep.core.names import spelled_as
from widedeep.core.sampling import Reservoir, row_keys
from widedeep.core.schema import Field
from widedeep.data import arrays
from widedeep.data.cells import clean, decoded, is_text, split_lists, to_wire
from widedeep.data.inference.column_stats import ColumnStats, Locate, without_marked_numbers
from widedeep.data.locations import RowLocations
from widedeep.data.progress import with_progress
from widedeep.data.sources.base import Chunk

MAX_CLASSES = 1000
_SAMPLE_CELLS, _SAMPLE_BYTES = 1_000_000, 16 << 20
_SAMPLE_ROWS = (1000, 50_000)


class TableStats:
    """Reads `chunks` through. `separators` splits the text of columns known to be lists.

    With `of_sample`, the columns' facts are those of the sample alone, which is quicker.
    """

    def __init__(
        self,
        chunks: Iterable[Chunk],
        rules: CellRules,
        typed: bool,
        labels: Collection[str] = (),
        separators: Mapping[str, str] = {},
        of_sample: bool = False,
    ) -> None:
        self._rules, self._typed, self._separators = rules, typed, separators
        self.rows = 0
        self._stats: dict[str, ColumnStats] = {}
        # Each label's values as text, and where each first stands, up to just over MAX_CLASSES.
        self.label_counts = {name: Counter[str]() for name in labels}
        self.label_places = {name: dict[str, str]() for name in labels}
        # Rows that have entered the reservoir, with their keys. Some may have left it since.
        self._sampled: list[tuple[np.ndarray, pa.Table]] = []
        self._samples: dict[str, pa.Array] = {}
        for table, locations in with_progress(chunks, lambda chunk: len(chunk.table)):
            if not of_sample:
                self._count(table, locations)
            self._add_to_sample(table)
            self.rows += len(table)
        if not self.rows:  # TFRecords with no keys
            self._add_to_sample(pa.table({"": [None]}))
        self._prune()
        self._order = np.argsort(np.concatenate([keys for keys, _ in self._sampled]))
        for _, table in self._sampled if of_sample and self.rows else ():
            self._count(table, RowLocations(locations.origin, 0, "sampled row"))

    @property
    def names(self) -> list[str]:
        return list(
            dict.fromkeys(name for _, table in self._sampled for name in table.column_names)
        )

    def column(self, name: str) -> ColumnStats:
        if name not in self._stats:
            self._stats[name] = ColumnStats(self._rules, self._typed, self._separators.get(name))
        return self._stats[name]

    def sample(self, name: str) -> pa.Array:
        """A column's cells as text, or a list's as its size, in one random order for all."""
        if name not in self._samples:
            parts = [self._as_text(table, name) for _, table in self._sampled]
            self._samples[name] = pa.concat_arrays(parts).take(self._order)
        return self._samples[name]

    def holds_text(self, name: str, text: str) -> bool:
        """Whether a sampled cell is spelled so, even if that means missing."""
        columns = (decoded(table[name]) for _, table in self._sampled if name in table.column_names)
        cells = (
            clean(column, DataConfig(missing=())) for column in columns if is_text(column.type)
        )
        return any(pc.equal(each, text).true_count for each in cells)

    def wire_sample(self, field: Field) -> pa.Array:
        """`sample` in the field's kind. Raises `CellError`."""
        name = spelled_as(field.name, self.names)
        cells = [t[name] if name in t.column_names else pa.nulls(len(t)) for _, t in self._sampled]
        return pa.concat_arrays([to_wire(each, field, self._rules) for each in cells]).take(
            self._order
        )

    def sample_items(self, name: str, separator: str | None) -> tuple[np.ndarray, pa.Array]:
        """The items of the sample's lists as text, and the place in `sample` of each one's row."""
        sizes, items = [], []
        for _, table in self._sampled:
            lists = decoded(table[name]) if name in table.column_names else pa.nulls(len(table))
            if is_text(lists.type):
                lists = split_lists(clean(lists, self._rules), separator)
            listed = arrays.is_list(lists.type)
            sizes.append(arrays.list_sizes(lists) if listed else np.ones(len(lists), int))
            items.append(self._cleaned(lists.flatten() if listed else lists))
        return np.repeat(np.argsort(self._order), np.concatenate(sizes)), pa.concat_arrays(items)

    def _cleaned(self, values: pa.Array) -> pa.Array:
        values = without_marked_numbers(values, self._rules)
        if self._typed and values.type == pa.int64():
            values = pc.if_else(pc.equal(values, MISSING_INT64), None, values)
        elif pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values)
        return clean(values if is_text(values.type) else values.cast(pa.string()), self._rules)

    def _as_text(self, table: pa.Table, name: str) -> pa.Array:
        if name not in table.column_names:
            return pa.nulls(len(table), pa.string())
        column = decoded(table[name])
        if self.column(name).is_list:
            listed = arrays.is_list(column.type)
            sizes = arrays.list_sizes(column) if listed else arrays.present(column).astype(int)
            return pa.array(sizes).cast(pa.string())
        if arrays.is_list(column.type):
            sizes = arrays.list_sizes(column)
            column = decoded(column.flatten()).take(pa.array(np.cumsum(sizes) - 1, mask=sizes == 0))
        return self._cleaned(column)

    def _count(self, table: pa.Table, locations: RowLocations) -> None:
        for name, column in zip(table.column_names, table.columns, strict=True):
            with locations.locating_errors(name):
                values, locate = self.column(name).add(column, locations)
            if name in self.label_counts and not self.column(name).unusable_type:
                self._count_labels(name, values, locate)

    def _count_labels(self, name: str, values: pa.Array, locate: Locate) -> None:
        counts, places = self.label_counts[name], self.label_places[name]
        if len(counts) > MAX_CLASSES or not len(values):
            return
        if self._typed and pa.types.is_floating(values.type):
            values = values.cast(pa.float32())  # so that 0.1 reads as 0.1
        text = values.cast(pa.string()).view(pa.binary())
        for entry in pc.value_counts(text)[: MAX_CLASSES + 1].to_pylist():
            token = entry["values"].decode(errors="replace")
            if token not in counts:
                places[token] = locate(pc.index(text, entry["values"]).as_py())
            counts[token] += entry["counts"]

    def _add_to_sample(self, table: pa.Table) -> None:
        if not len(table):
            return
        if not self._sampled:
            columns = list(map(decoded, table.columns))
            cells = sum(len(c.flatten()) if arrays.is_list(c.type) else len(c) for c in columns)
            size = sum(column.nbytes for column in columns)
            rows = len(table) * min(_SAMPLE_CELLS / (cells or 1), _SAMPLE_BYTES / (size or 1))
            self._reservoir = Reservoir(int(np.clip(rows, *_SAMPLE_ROWS)))
        self._reservoir.add(keys := row_keys(self.rows, len(table), seed=1))
        wanted = keys <= self._reservoir.limit
        self._sampled.append((keys[wanted], table.filter(wanted)))
        if sum(len(keys) for keys, _ in self._sampled) > 2 * len(self._reservoir.keys):
            self._prune()

    def _prune(self) -> None:
        alike: dict[pa.Schema, list[tuple[np.ndarray, pa.Table]]] = {}
        for keys, table in self._sampled:
            alike.setdefault(table.schema.remove_metadata(), []).append((keys, table))
        self._sampled = []
        for parts in alike.values():
            keys = np.concatenate([keys for keys, _ in parts])
            table = pa.concat_tables([table for _, table in parts]).combine_chunks()
            wanted = keys <= self._reservoir.limit
            self._sampled.append((keys[wanted], table.filter(wanted)))
