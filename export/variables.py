"""Writes an export's variables from the stored weights, without holding a table whole."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from widedeep.export.bundle import PiecewiseTensor, write_bundle
from widedeep.model.network import WideDeep
from widedeep.model.tables.layers import EmbeddingTable, Table
from widedeep.model.tables.precision import rounded
from widedeep.trainer.stored.trained import TrainedModel
from widedeep.trainer.stored.weights import copy_rows, in_pieces


class MappedTable:
    """What `convert` makes of each row of a table's file. `replaced` has other values for some."""

    def __init__(
        self,
        mapped: np.ndarray,
        convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
        replaced: Mapping[int, np.ndarray] | None = None,
    ) -> None:
        self._mapped, self._convert, self._replaced = mapped, convert, replaced or {}
        first = convert(mapped[:1])
        self.shape, self.dtype = (len(mapped), *first.shape[1:]), first.dtype

    def sparse_read(self, rows: tf.Tensor) -> tf.Tensor:
        """As a variable's, but only outside of graphs."""
        return tf.constant(self._converted(rows.numpy(), copy_rows(self._mapped, rows.numpy())))

    def pieces(self) -> Iterator[np.ndarray]:
        start = 0
        for piece in in_pieces(self._mapped):
            yield self._converted(np.arange(start, start + len(piece)), piece)
            start += len(piece)

    def _converted(self, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        for at in np.flatnonzero(np.isin(numbers, list(self._replaced))):
            rows[at] = self._replaced[numbers[at]]
        return self._convert(rows)


Weights = Mapping[str, np.ndarray | MappedTable]


def exported_weights(network: WideDeep, model: TrainedModel, table_bits: int) -> Weights:
    """What an export stores, named as `network.using` takes it."""

    def exported(table: Table, key: str, rows: np.ndarray) -> np.ndarray:
        return table.exported_rows(rows, table_bits)[key]

    weights: dict[str, np.ndarray | MappedTable] = {
        name: np.asarray(values) for name, values in network.precompute().items()
    }
    for table in network.tables:
        mapped, replaced = model.weight(table.name), table.rows_of_means()
        for key in table.exported_rows(mapped[:1], table_bits):
            weights[f"{table.name}/{key}"] = MappedTable(
                mapped, partial(exported, table, key), replaced
            )
        if table.means is not None:
            means = _means(table, table_bits)
            weights[f"{table.name}/means"] = table.exported_rows(means, 32)["values"]
    return weights


def trained_tables(network: WideDeep, model: TrainedModel, table_bits: int = 32) -> Weights:
    """The tables as they were trained, but for the embeddings' rounding to `table_bits`."""
    tables = {table.name: MappedTable(model.weight(table.name)) for table in network.tables}
    for table in network.embedding_tables if table_bits < 32 else ():
        rounding = partial(rounded, bits=table_bits)
        tables[table.name] = MappedTable(model.weight(table.name), rounding)
    means = {t.means.name: _means(t, table_bits) for t in network.tables if t.means is not None}
    return {f"{name}/values": table for name, table in tables.items()} | means


def _means(table: Table, table_bits: int) -> np.ndarray:
    """Rounded as the table's rows are, among which an export stores some of them."""
    is_rounded = table_bits < 32 and isinstance(table, EmbeddingTable)
    return rounded(table.means.numpy(), table_bits) if is_rounded else table.means.numpy()


def write_variables(prefix: Path, weights: Weights) -> None:
    tensors = {}
    for name, values in weights.items():
        pieces = values.pieces() if isinstance(values, MappedTable) else [values]
        tensors[name] = PiecewiseTensor(values.shape, values.dtype, pieces)
    write_bundle(prefix, tensors)
