"""Writes an export's variables from the stored weights, without holding a table whole."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from widedeep.export.bundle import PiecewiseTensor, write_bundle
from widedeep.model.network import WideDeep
from widedeep.model.tables.layers import Table
from widedeep.model.tables.precision import rounded
from widedeep.trainer.run.trained import TrainedModel
from widedeep.trainer.run.weights import copy_rows, in_pieces


class MappedTable:
    """What `convert` makes of each row of a table's file."""

    def __init__(
        self, mapped: np.ndarray, convert: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> None:
        self._mapped, self._convert = mapped, convert
        first = convert(mapped[:1])
        self.shape, self.dtype = (len(mapped), *first.shape[1:]), first.dtype

    def sparse_read(self, rows: tf.Tensor) -> tf.Tensor:
        """As a variable's, but only outside of graphs."""
        return tf.constant(self._convert(copy_rows(self._mapped, rows.numpy())))

    def pieces(self) -> Iterator[np.ndarray]:
        return map(self._convert, in_pieces(self._mapped))


Weights = Mapping[str, np.ndarray | MappedTable]


def exported_weights(network: WideDeep, model: TrainedModel, table_bits: int) -> Weights:
    """What an export stores, named as `network.using` takes it."""

    def folded(table: Table, key: str, rows: np.ndarray) -> np.ndarray:
        return table.fold_rows(rows, table_bits)[key]

    weights: dict[str, np.ndarray | MappedTable] = {
        name: np.asarray(values) for name, values in network.fold().items()
    }
    for table in network.tables:
        mapped = model.weight(table.name)
        for key in table.fold_rows(mapped[:1], table_bits):
            weights[f"{table.name}/{key}"] = MappedTable(mapped, partial(folded, table, key))
    return weights


def trained_tables(network: WideDeep, model: TrainedModel, table_bits: int = 32) -> Weights:
    """The tables as they were trained, but for the embeddings' rounding to `table_bits`."""
    tables = {table.name: MappedTable(model.weight(table.name)) for table in network.tables}
    for table in network.embedding_tables if table_bits < 32 else ():
        rounding = partial(rounded, bits=table_bits)
        tables[table.name] = MappedTable(model.weight(table.name), rounding)
    return {f"{name}/values": table for name, table in tables.items()}


def write_variables(prefix: Path, weights: Weights) -> None:
    tensors = {}
    for name, values in weights.items():
        pieces = values.pieces() if isinstance(values, MappedTable) else [values]
        tensors[name] = PiecewiseTensor(values.shape, values.dtype, pieces)
    write_bundle(prefix, tensors)
