"""Tables that are split over parameter servers. Of `n` servers, number `r % n` has row `r`.

So the frequent values, which a vocabulary lists first, are spread evenly.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from widedeep.model.ensemble import offset_ids
from widedeep.model.features.transform import Encoded
from widedeep.model.layers import concat
from widedeep.model.network import GatheredRows
from widedeep.model.tables.layers import Table
from widedeep.trainer.step.rows import VariableRows
from widedeep.trainer.step.table_store import MakeOptimizer, TableStore


class ShardedRows(VariableRows):
    def __init__(self, *variables: tf.Variable) -> None:
        super().__init__(variables[0])
        self.variables, self._shards = variables, [VariableRows(each) for each in variables]
        self.shape = (sum(each.shape[0] for each in variables), *self.shape[1:])

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        values = np.empty(((stop or self.shape[0]) - start, *self.shape[1:]), self.dtype)
        for shard, first, part in self._parts(start, values):
            part[:] = shard.read(first, first + len(part))
        return values

    def write(self, start: int, values: tf.Tensor | np.ndarray) -> None:
        for shard, first, part in self._parts(start, np.asarray(values)):
            shard.write(first, part)

    def gather(self, rows: tf.Tensor) -> tf.Tensor:
        servers = len(self.variables)
        own_rows, places = (_by_server(t, rows, servers) for t in (rows // servers, _places(rows)))
        pairs = zip(self.variables, own_rows, strict=True)
        return tf.dynamic_stitch(places, [tf.gather(variable, own) for variable, own in pairs])

    def _parts(self, start: int, values: np.ndarray) -> list[tuple[VariableRows, int, np.ndarray]]:
        """Each shard that has some of the rows, where they start in it, and a view of them."""
        count, rows = len(self._shards), range(start, start + min(len(self._shards), len(values)))
        return [(self._shards[r % count], r // count, values[r - start :: count]) for r in rows]


class ShardedTableStore(TableStore):
    """Each server updates its own rows. An id that a batch repeats crosses the network once."""

    def __init__(
        self, tables: Sequence[Table], make_optimizer: MakeOptimizer, devices: Sequence[str]
    ) -> None:
        super().__init__(tables)
        self._optimizers = {
            table.name: [make_optimizer(table.values, shard) for shard in _shards(table, devices)]
            for table in tables
        }

    def gather(self, batch: Encoded, values: Mapping[str, VariableRows]) -> GatheredRows:
        gathered: GatheredRows = {}
        for table in self._tables:
            lookups = table.spec.lookups()
            ids = [lookup.flat_ids(batch) for lookup in lookups]
            with tf.device("CPU"):
                distinct, positions = tf.unique(concat(ids, 0))
                rows = values[table.name].gather(table.row_numbers(distinct))
                by_lookup = tf.split(
                    positions, tf.stack([tf.size(each) for each in ids]), num=len(ids)
                )
                gathered[table.name] = {
                    lookup.name: tf.gather(rows, offset_ids(own, table.blocks, tf.size(distinct)))
                    for lookup, own in zip(lookups, by_lookup, strict=True)
                }
        return gathered

    def state(self) -> dict[str, VariableRows]:
        state: dict[str, VariableRows] = {}
        for table, optimizers in self._optimizers.items():
            shards = [optimizer.state(table) for optimizer in optimizers]
            for name in shards[0]:
                state[name] = ShardedRows(*(shard[name].variables[0] for shard in shards))
        return state

    def reset_optimizers(self) -> None:
        for optimizers in self._optimizers.values():
            for optimizer in optimizers:
                optimizer.reset()

    def _update(self, table: Table, rows: tf.Tensor, gradient: tf.Tensor, step: tf.Tensor) -> None:
        optimizers = self._optimizers[table.name]
        servers = len(optimizers)
        own_rows, gradients = (_by_server(t, rows, servers) for t in (rows // servers, gradient))
        for optimizer, own, own_gradient in zip(optimizers, own_rows, gradients, strict=True):
            optimizer.update(own_gradient, step, own)


def _shards(table: Table, devices: Sequence[str]) -> list[tf.Variable]:
    (rows, width), shards = table.shape, []
    for number, device in enumerate(devices):
        with tf.device(device):
            shards.append(tf.Variable(tf.zeros([len(range(number, rows, len(devices))), width])))
    return shards


def _by_server(values: tf.Tensor, rows: tf.Tensor, servers: int) -> list[tf.Tensor]:
    return tf.dynamic_partition(values, rows % servers, servers)


def _places(rows: tf.Tensor) -> tf.Tensor:
    return tf.range(tf.size(rows))
