"""The network as it is served: trained weights, with all that is constant folded into them."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from widedeep.export.precision import PackedTable, pack_table
from widedeep.model.features.transform import Encoded
from widedeep.model.layers import (
    ACTIVATIONS,
    NORM_EPSILON,
    curve_points,
    curve_tables,
    for_each_member,
)
from widedeep.model.network import flat_ids, for_members, join_embeddings, sum_wide
from widedeep.model.spec import NetworkSpec


def fold_weights(
    spec: NetworkSpec, trained: Mapping[str, np.ndarray], table_bits: int
) -> dict[str, np.ndarray]:
    """The variables of the export.

    The members' wide weights and biases become their mean, each norm goes into the next layer,
    and a curve's rises become its points.
    """
    layout, members = spec.layout, spec.members
    folded = {"bias": trained["bias"].mean(0)[0]}
    for name, table in layout.tables.items():
        if table.wide:
            folded[f"{name}.wide"] = (
                trained[f"{name}.wide"].reshape(table.rows, members, -1).mean(1)
            )
        if table.dim:
            packed = pack_table(trained[f"{name}.deep"], table_bits)
            folded[f"{name}.deep"] = packed.values
            if packed.scales is not None:
                folded[f"{name}.scales"] = packed.scales
    for dim in layout.embedded:
        rises = tf.constant(trained[f"curves{dim}.rises"])
        points, slopes = curve_tables(rises, spec.curve_shares(dim))
        folded |= {f"curves{dim}.points": points.numpy(), f"curves{dim}.slopes": slopes.numpy()}

    parts = layout.deep_inputs()
    depth = len(spec.config.model.hidden_units or ())
    for index in range(depth + 1 if parts else 0):
        inputs = ["kernel"] if index else parts
        kernel = np.concatenate(
            [trained[f"dense{index}.{part}"] for part in inputs], 1, dtype=float
        )
        bias = trained[f"dense{index}.bias"].astype(float)
        if index and spec.config.model.batch_norm:
            scale, shift, mean, variance = (
                trained[f"norm{index - 1}.{name}"].astype(float)
                for name in ("scale", "shift", "mean", "variance")
            )
            scale = scale / np.sqrt(variance + NORM_EPSILON)
            bias = bias + (shift - mean * scale) @ kernel
            kernel = kernel * scale.transpose(0, 2, 1)
        if index == depth:
            kernel, folded["bias"] = kernel / members, folded["bias"] + bias.mean(0)[0]
        else:
            folded[f"dense{index}.bias"] = bias[0, 0] if members == 1 else bias
        folded[f"dense{index}.kernel"] = kernel[0] if members == 1 else kernel
    return {
        name: values.astype(np.float32) if values.dtype == float else values
        for name, values in folded.items()
    }


def as_served(trained: Mapping[str, np.ndarray], table_bits: int) -> dict[str, np.ndarray]:
    """The trained weights after the rounding that `table_bits` brings."""
    return {
        name: (pack_table(w, table_bits) if name.endswith(".deep") else PackedTable(w)).unpacked()
        for name, w in trained.items()
    }


def frozen_logits(
    spec: NetworkSpec, weights: Mapping[str, tf.Variable], batch: Encoded
) -> tf.Tensor:
    """[N, width], from the variables that `fold_weights` gave."""
    layout, members = spec.layout, spec.members
    terms, inputs = [], []
    for lookup in layout.lookups:
        table, ids = layout.tables[lookup.table], flat_ids(batch, lookup)
        if table.wide:
            terms.append(sum_wide(tf.gather(weights[f"{lookup.table}.wide"], ids), batch, lookup))
        if table.dim:
            ids = for_members(ids, members, table.rows)
            rows = tf.cast(tf.gather(weights[f"{lookup.table}.deep"], ids), tf.float32)
            if (scales := weights.get(f"{lookup.table}.scales")) is not None:
                rows *= tf.cast(tf.gather(scales, ids), tf.float32)
            inputs.append(join_embeddings(rows, batch, lookup, members))
    for dim in layout.embedded:
        name = f"curves{dim}"
        tables = weights[f"{name}.points"], weights[f"{name}.slopes"]
        inputs.append(
            curve_points(*tables, batch[f"{name}_cells"], batch[f"{name}_fractions"], members)
        )
    if layout.scaled:
        inputs.append(for_each_member(batch["scaled"], members))
    if inputs:
        terms.append(_deep_logits(spec, weights, tf.concat(inputs, 2)))
    return tf.nn.bias_add(tf.add_n(terms) if len(terms) > 1 else terms[0], weights["bias"])


def _deep_logits(
    spec: NetworkSpec, weights: Mapping[str, tf.Variable], hidden: tf.Tensor
) -> tf.Tensor:
    model, single = spec.config.model, spec.members == 1
    depth = len(model.hidden_units or ())
    if single:  # in two dimensions, the runtime fuses product, bias and activation
        hidden = tf.squeeze(hidden, 0)
    for index in range(depth):
        hidden, bias = (
            tf.matmul(hidden, weights[f"dense{index}.kernel"]),
            weights[f"dense{index}.bias"],
        )
        hidden = ACTIVATIONS[model.activation](
            tf.nn.bias_add(hidden, bias) if single else hidden + bias
        )
    logits = tf.matmul(hidden, weights[f"dense{depth}.kernel"])
    return logits if single else tf.reduce_sum(logits, 0)
