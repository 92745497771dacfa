"""Where the tables' rows and their optimizer state live during training."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import keras
import tensorflow as tf

from widedeep.model.ensemble import by_member, offset_ids
from widedeep.model.features.transform import Encoded
from widedeep.model.layers import concat, weighted_sums
from widedeep.model.network import GatheredRows
from widedeep.model.tables.layers import Table
from widedeep.trainer.step.optimizers import Optimizer
from widedeep.trainer.step.rows import VariableRows

# From a weight of the network, and the variable that holds some or all of its values.
MakeOptimizer = Callable[[keras.Variable, tf.Variable], Optimizer]
# At these widths, a product with a sparse matrix of ones is twice as fast as a segment sum.
_NARROW_ROWS = range(2, 32)


class TableStore(ABC):
    """All that a training step, a checkpoint and a warm start do with the tables."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables = tables

    @abstractmethod
    def state(self) -> dict[str, VariableRows]:
        """The rows of each table and of its optimizer's slots, to read or write."""

    @abstractmethod
    def reset_optimizers(self) -> None: ...

    @abstractmethod
    def gather(self, batch: Encoded, values: Mapping[str, VariableRows]) -> GatheredRows:
        """Each lookup's rows, [blocks * ids, width], from `state` or from averages of it."""

    @abstractmethod
    def _update(self, table: Table, rows: tf.Tensor, gradient: tf.Tensor, step: tf.Tensor) -> None:
        """Takes a step on distinct rows."""

    def apply_gradients(self, batch: Encoded, gradients: GatheredRows, step: tf.Tensor) -> None:
        """Updates the rows that `gather` gave for `batch`."""
        # The wide and the deep table of one spec have the same ids, so these are merged once.
        for spec in {table.spec.name: table.spec for table in self._tables}.values():
            tables, lookups = [t for t in self._tables if t.spec is spec], spec.lookups()
            with tf.device("CPU"):
                ids = concat([lookup.flat_ids(batch) for lookup in lookups], 0)
                joined = [
                    concat([by_member(gradients[t.name][k.name], t.blocks) for k in lookups], 1)
                    for t in tables
                ]
                ids, sums = self.sum_by_id(ids, joined)
                for table, total in zip(tables, sums, strict=True):
                    flat = tf.reshape(total, [-1, total.shape[2]])
                    self._update(table, table.row_numbers(ids), flat, step)

    def sum_by_id(
        self, ids: tf.Tensor, gradients: list[tf.Tensor]
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The distinct ids, and each [blocks, ids, width] gradient summed over an id's repeats."""
        distinct, positions = tf.unique(ids)
        count, sums = tf.size(distinct), []
        for gradient in gradients:
            blocks, _, width = gradient.shape
            flat, segments = tf.reshape(gradient, [-1, width]), offset_ids(positions, blocks, count)
            total = _segment_sum(flat, segments, blocks * count)
            sums.append(tf.reshape(total, [blocks, -1, width]))
        return distinct, sums


def _segment_sum(rows: tf.Tensor, segments: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    if rows.shape[1] not in _NARROW_ROWS:
        return tf.math.unsorted_segment_sum(rows, segments, count)
    return weighted_sums(rows, tf.ones([tf.size(segments)]), segments, count)


class LocalTableStore(TableStore):
    """The tables are the network's own variables, in this process."""

    def __init__(self, tables: Sequence[Table], make_optimizer: MakeOptimizer) -> None:
        super().__init__(tables)
        self._optimizers = {t.name: make_optimizer(t.values, t.values.value) for t in tables}

    def state(self) -> dict[str, VariableRows]:
        states = [optimizer.state(name) for name, optimizer in self._optimizers.items()]
        return {name: rows for state in states for name, rows in state.items()}

    def reset_optimizers(self) -> None:
        for optimizer in self._optimizers.values():
            optimizer.reset()

    def gather(self, batch: Encoded, values: Mapping[str, VariableRows]) -> GatheredRows:
        return {
            table.name: {
                lookup.name: values[table.name].gather(table.row_numbers(lookup.flat_ids(batch)))
                for lookup in table.spec.lookups()
            }
            for table in self._tables
        }

    def _update(self, table: Table, rows: tf.Tensor, gradient: tf.Tensor, step: tf.Tensor) -> None:
        self._optimizers[table.name].update_alone(gradient, step, rows)
