"""The Keras wide & deep model."""

import zlib
from dataclasses import dataclass
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from widedeep.model.features.transform import Encoded
from widedeep.model.layers import (
    ACTIVATIONS,
    Curves,
    Dropout,
    MemberDense,
    MemberNorm,
    for_each_member,
)
from widedeep.model.spec import NetworkSpec
from widedeep.model.tables.layout import Layout, Lookup
from widedeep.model.tables.rows import fill_rows, fill_with

_EMBEDDING_SPREAD = 0.02


@dataclass(frozen=True)
class TableShape:
    """A table's variable. Members lie side by side in a wide one, and in blocks in a deep one."""

    table: str
    side: str
    shape: tuple[int, int]

    @property
    def name(self) -> str:
        return f"{self.table}.{self.side}"


def table_shapes(layout: Layout, members: int, width: int) -> list[TableShape]:
    shapes = []
    for name, table in layout.tables.items():
        if table.wide:
            shapes.append(TableShape(name, "wide", (table.rows, members * width)))
        if table.dim:
            shapes.append(TableShape(name, "deep", (members * table.rows, table.dim)))
    return shapes


class WideDeep(keras.Model):
    """Logits [members, N, width] = the wide weights' sum + the deep network's output + a bias.

    `gather` is apart from `call`, so that a training step differentiates only the rows touched.
    """

    def __init__(self, spec: NetworkSpec, tables: dict[str, tf.Variable] | None = None) -> None:
        """`tables` are taken over from another model instead of being allocated."""
        super().__init__(name="wide_deep", autocast=False)
        config, members, width = spec.config, spec.members, spec.head.width
        self._spec = spec
        self._tables = _Untracked(dict(tables or {}))
        with tf.device("CPU"):  # where the keys come from, and where large tables fit
            for table in table_shapes(spec.layout, members, width):
                if table.name not in self.tables:
                    variable = self.add_weight(
                        shape=table.shape, initializer="zeros", name=table.name
                    )
                    self.tables[table.name] = variable.value
        self.bias = self.add_weight(shape=(members, 1, width), initializer="zeros", name="bias")
        self.curves = [
            Curves(members, spec.curve_shares(dim), dim, f"curves{dim}")
            for dim in spec.layout.embedded
        ]
        parts = spec.layout.deep_inputs()
        widths = {part: sum(size for _, size in inputs) for part, inputs in parts.items()}
        hidden_units = tuple(config.model.hidden_units or ()) if parts else ()
        self.stack, self.norms = [], []
        for index, units in enumerate([*hidden_units, width] if parts else []):
            self.stack.append(MemberDense(members, widths, units, f"dense{index}"))
            widths = {"kernel": units}
        if config.model.batch_norm:
            self.norms = [MemberNorm(members, n, f"norm{i}") for i, n in enumerate(hidden_units)]
        self._dropout = None
        if config.model.dropout and hidden_units:
            largest = members * (config.train.batch_size or 1) * max(hidden_units)
            self._dropout = Dropout(config.model.dropout, largest, config.train.seed)
        self.built = True

    @property
    def tables(self) -> dict[str, tf.Variable]:
        return self._tables.value

    def dense_variables(self) -> dict[str, tf.Variable]:
        """Every variable but the tables, under the name that it is stored by."""
        variables = {"bias": self.bias.value}
        layers: list[keras.layers.Layer] = [*self.curves, *self.stack, *self.norms]
        for layer in layers:
            variables |= {f"{layer.name}.{weight.name}": weight.value for weight in layer.weights}
        return variables

    def initialise(self) -> None:
        """Sets every weight from the seed, so that the model answers with the label's prior."""
        seed = self._spec.config.train.seed

        def uniform(name: str, limit: float, start: int, shape: list[int]) -> tf.Tensor:
            key = np.array([seed, zlib.crc32(name.encode()) << 31 | start], np.int64)
            return tf.random.stateless_uniform(shape, key, -limit, limit)

        for name, table in self.tables.items():
            if name.endswith(".deep"):
                fill_rows(table, partial(uniform, name, _EMBEDDING_SPREAD))
            else:
                fill_with(table, 0.0)
        for name, variable in self.dense_variables().items():
            fill_with(variable, float(name.endswith((".scale", ".variance"))))
        self.bias.value.assign_add(tf.zeros(self.bias.shape) + self._spec.head.initial_logits())
        for layer in self.stack:
            fan_in = sum(kernel.shape[1] for kernel in layer.kernels.values())
            gain = 0.1 if layer is self.stack[-1] else 1.0
            for part, kernel in layer.kernels.items():
                limit = gain * (6 / fan_in) ** 0.5
                kernel.assign(uniform(f"{layer.name}.{part}", limit, 0, kernel.shape))

    def gather(self, batch: Encoded) -> dict[str, tf.Tensor]:
        """The table rows of each lookup, under "<lookup>.wide" and "<lookup>.deep"."""
        rows = {}
        for lookup in self._spec.layout.lookups:
            table, ids = self._spec.layout.tables[lookup.table], flat_ids(batch, lookup)
            if table.wide:
                rows[f"{lookup.name}.wide"] = tf.gather(self.tables[f"{lookup.table}.wide"], ids)
            if table.dim:
                ids = for_members(ids, self._spec.members, table.rows)
                rows[f"{lookup.name}.deep"] = tf.gather(self.tables[f"{lookup.table}.deep"], ids)
        return rows

    def mean_logits(self, batch: Encoded) -> tf.Tensor:
        """The model's answer, [N, width]."""
        return tf.reduce_mean(self.call(batch, self.gather(batch))[0], 0)

    def call(
        self, batch: Encoded, rows: dict[str, tf.Tensor], seed: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The logits, and the moments that each norm used. A dropout `seed` means training."""
        members, width = self._spec.members, self._spec.head.width
        wide, inputs = [], {}
        for lookup in self._spec.layout.lookups:
            if (weights := rows.get(f"{lookup.name}.wide")) is not None:
                wide.append(sum_wide(weights, batch, lookup))
            if (embedded := rows.get(f"{lookup.name}.deep")) is not None:
                inputs[lookup.name] = join_embeddings(embedded, batch, lookup, members)
        for curves in self.curves:
            inputs[curves.name] = curves.call(
                batch[f"{curves.name}_cells"], batch[f"{curves.name}_fractions"]
            )
        if "scaled" in batch:
            inputs["scaled"] = for_each_member(batch["scaled"], members)

        logits, moments = self.bias.value, []
        if wide:
            by_member = tf.reshape(tf.add_n(wide), [-1, members, width])
            logits = logits + tf.transpose(by_member, [1, 0, 2])
        for index, layer in enumerate(self.stack[:-1]):
            hidden = ACTIVATIONS[self._spec.config.model.activation](layer.call(inputs))
            if self._dropout and seed is not None:
                hidden = self._dropout(hidden, seed + np.array([index, 0]))
            if self.norms:
                hidden, used = self.norms[index].call(hidden, seed is not None)
                moments.append(used)
            inputs = {"kernel": hidden}
        return (logits + self.stack[-1].call(inputs) if self.stack else logits), moments


@dataclass
class _Untracked:
    """Keeps Keras from wrapping a dict of variables that it may not own."""

    value: dict[str, tf.Variable]


def flat_ids(batch: Encoded, lookup: Lookup) -> tf.Tensor:
    ids = batch[lookup.name]
    return ids.values if lookup.is_list else tf.reshape(ids, [-1])


def for_members(ids: tf.Tensor, members: int, rows: tf.Tensor | int) -> tf.Tensor:
    """Flat ids in each member's block of `rows`, one member after another."""
    if members == 1:
        return ids
    return tf.reshape(ids + tf.range(members)[:, None] * rows, [-1])


def sum_wide(weights: tf.Tensor, batch: Encoded, lookup: Lookup) -> tf.Tensor:
    """The gathered wide weights [ids, width], summed for each example."""
    if lookup.is_list:
        items = batch[f"{lookup.name}_weights"]
        weighted = weights * items.values[:, None]
        return tf.math.unsorted_segment_sum(weighted, items.value_rowids(), items.nrows())
    return tf.reduce_sum(tf.reshape(weights, [-1, len(lookup.features), weights.shape[1]]), 1)


def join_embeddings(rows: tf.Tensor, batch: Encoded, lookup: Lookup, members: int) -> tf.Tensor:
    """The gathered embeddings [members * ids, dim] as [members, N, width]."""
    dim = rows.shape[1]
    if not lookup.is_list:
        return tf.reshape(rows, [members, -1, len(lookup.features) * dim])
    items = batch[f"{lookup.name}_weights"]
    weights, owners = items.values, tf.cast(items.value_rowids(), tf.int32)
    examples = tf.cast(items.nrows(), tf.int32)
    if (combiner := lookup.features[0].combiner) != "sum":
        sizes = tf.abs(weights) if combiner == "mean" else tf.square(weights)
        totals = tf.math.unsorted_segment_sum(sizes, owners, examples)
        totals = totals if combiner == "mean" else tf.sqrt(totals)
        weights = tf.math.divide_no_nan(weights, tf.gather(totals, owners))
    combined = tf.math.unsorted_segment_sum(
        rows * tf.tile(weights, [members])[:, None],
        for_members(owners, members, examples),
        members * examples,
    )
    return tf.reshape(combined, [members, -1, dim])
