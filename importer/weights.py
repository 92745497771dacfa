"""Moves the Estimator's variables to where the network has them, one variable at a time."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from widedeep.importer.graph.columns import TableLookup
from widedeep.importer.graph.network import CannedNetwork
from widedeep.importer.graph.tensors import Unreadable, Variable
from widedeep.model.network import WideDeep
from widedeep.model.tables.layers import Table, WideTable
from widedeep.trainer.stored.weights import stored


class WeightMover:
    """The logits of a regression are in units of its head's scale, which is a power of two."""

    def __init__(self, canned: CannedNetwork, checkpoint: str, network: WideDeep) -> None:
        self._canned, self._network = canned, network
        self._checkpoint = tf.train.load_checkpoint(checkpoint)
        self._unit = np.float32(network.spec.head.scale)

    def move(self, folder: Path) -> dict[str, np.ndarray]:
        """Gives the network its dense weights. Returns all, the tables mapped from `folder`."""
        weights = self._network.dense_weights()
        for name, values in self._dense().items():
            if values.size != np.prod(weights[name].shape):
                raise Unreadable(f"the size of its variable for {name} does not fit its columns")
            weights[name].assign(values.reshape(weights[name].shape))
        folder.mkdir()
        for table in self._network.tables:
            self._write_table(table, folder / f"{table.name}.npy")
        tables = {table.name: stored(folder, table.name) for table in self._network.tables}
        return {name: weight.numpy() for name, weight in weights.items()} | tables

    def _read(self, variable: Variable) -> np.ndarray:
        values = self._checkpoint.get_tensor(variable.name).astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise Unreadable(f"its variable {variable.name} holds numbers that are not finite")
        return values

    def _dense(self) -> dict[str, np.ndarray]:
        canned, spec = self._canned, self._network.spec
        bias = sum(map(self._read, canned.wide_biases), np.zeros(spec.head.width, np.float32))
        weights = {"bias": bias / self._unit}
        for at, layer in enumerate(canned.layers):
            unit = self._unit if layer is canned.layers[-1] else 1
            kernel = self._read(layer.kernel) / unit
            parts = {"kernel": kernel} if at else self._by_part(kernel)
            parts["bias"] = self._read(layer.bias) / unit
            weights |= {f"dense{at}.{part}": values for part, values in parts.items()}
            for part, variable in layer.norm._asdict().items() if layer.norm else ():
                weights[f"norm{at - 1}.{part}"] = self._read(variable)
        return weights

    def _by_part(self, kernel: np.ndarray) -> dict[str, np.ndarray]:
        ends = np.cumsum([each.width for each in self._canned.deep.values()])
        rows = dict(zip(self._canned.deep, np.split(kernel, ends[:-1]), strict=True))
        return {
            part: np.concatenate([rows[name] for (_, name), _ in inputs])
            for part, inputs in self._network.spec.layout.deep_inputs().items()
        }

    def _write_table(self, table: Table, path: Path) -> None:
        # Columns that share their rows have the same offset.
        owners = {offset: sparse for sparse, offset in table.spec.offsets.items()}
        with open(path, "wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": table.shape}
            np.lib.format.write_array_header_1_0(file, header)
            for sparse in owners.values():
                rows = self._rows(sparse.name[0], isinstance(table, WideTable))
                if rows.shape != (sparse.rows, table.shape[1]):
                    raise Unreadable(f"the size of its variable for {sparse.name[0]} does not fit")
                rows.tofile(file)

    def _rows(self, name: str, is_wide: bool) -> np.ndarray:
        lookup, kernel = (
            self._canned.wide[name] if is_wide else (self._canned.deep[name].lookup, None)
        )
        factors = [self._looked_up(lookup)] if lookup else []
        factors += [self._read(kernel)] if kernel else []
        rows = factors[0] @ factors[1] if factors[1:] else factors[0]
        return rows / self._unit if is_wide else rows

    def _looked_up(self, lookup: TableLookup) -> np.ndarray:
        rows = self._read(lookup.table)
        if limit := lookup.max_norm:
            rows *= limit / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), limit)[:, None]
        return rows
