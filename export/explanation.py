"""The part of an export's graph that explanations call.

Each wide weight and each deep input depends on a few columns: one, those of a cross or a target
encoding, or a history and what it attends to. It takes its baseline value unless all of them are in
a coalition.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.export.metadata import ExplanationTensors
from widedeep.export.pieces import PiecewiseScorer
from widedeep.model.ensemble import by_member, mean_of_members
from widedeep.model.features.transform import Encoded
from widedeep.model.network import PaddedLists, WideDeep
from widedeep.model.spec import NetworkSpec

Dependencies = Sequence[Sequence[str]]


class Baseline(NamedTuple):
    """Means over a sample of rows."""

    wide: np.ndarray  # [terms, logits]
    deep: list[np.ndarray]  # for each part of the deep side's input, [members, width]


def baseline_of(network: WideDeep, sample: Sequence[bytes]) -> Baseline:
    spec = network.spec
    batch = spec.transform(spec.reader.from_examples(tf.constant(sample)))
    wide = np.zeros((0, spec.head.width), np.float32)
    if network.wide_features():
        wide = network.wide_terms(batch).numpy().mean(0)
    parts, _ = network.deep_parts(batch)
    return Baseline(wide, [by_member(part, spec.members).numpy().mean(1) for part in parts])


def add_explanation(
    network: WideDeep, scorer: PiecewiseScorer, baseline: Baseline
) -> ExplanationTensors:
    """Adds the ops to the graph under construction."""
    spec = network.spec
    columns, needs = list(spec.config.served_features), _deep_dependencies(spec)
    used = {name for names in needs for name in names}
    deep_columns = [name for name in columns if name in used]
    with tf.name_scope("explanation"):
        examples = tf.compat.v1.placeholder(tf.string, [None], "examples")
        coalitions = tf.compat.v1.placeholder(tf.bool, [None, len(deep_columns)], "coalitions")
        batch = scorer.transform(scorer.reader.from_examples(examples, to_score=True))
        rows, sets, width = tf.size(examples), tf.shape(coalitions)[0], spec.head.width

        if network.wide_features():
            changes = network.wide_terms(batch) - baseline.wide
            wide = _shared_out(changes, network.wide_features(), columns)
        else:
            wide = tf.zeros([rows, len(columns), width])
        wide_baseline = tf.tile(baseline.wide.sum(0)[None], [rows * sets, 1])
        inputs = _mixed_inputs(network, batch, baseline, coalitions, deep_columns)
        logits = mean_of_members(network.logits_from([wide_baseline], *inputs), spec.members)

        scale = spec.head.logit_units()[0].astype(np.float32)
        return ExplanationTensors(
            examples=examples.name,
            coalitions=coalitions.name,
            wide=tf.identity(wide * scale, "wide").name,
            deep=tf.reshape(spec.head.in_units(logits), [rows, sets, width], "deep").name,
            columns=columns,
            deep_columns=deep_columns,
            row_bytes=scorer.row_bytes,
        )


def _deep_dependencies(spec: NetworkSpec) -> Dependencies:
    layout = spec.layout
    return [layout.features_of(key) for part in layout.deep_inputs().values() for key, _ in part]


def _pairs(needs: Dependencies, columns: Sequence[str]) -> np.ndarray:
    """[2, pairs]: the number of each entry of `needs`, and that of one of its columns."""
    numbers = {name: number for number, name in enumerate(columns)}
    pairs = [(at, numbers[name]) for at, names in enumerate(needs) for name in names]
    return np.array(pairs, np.int32).T


def _shared_out(terms: tf.Tensor, needs: Dependencies, columns: Sequence[str]) -> tf.Tensor:
    """[N, terms, logits] -> [N, columns, logits]. A cross's columns get equal shares."""
    entries, owners = _pairs(needs, columns)
    sizes = np.array([[len(names)] for names in needs], np.float32)
    shares = tf.gather(tf.transpose(terms / sizes, [1, 0, 2]), entries)
    return tf.transpose(tf.math.unsorted_segment_sum(shares, owners, len(columns)), [1, 0, 2])


def _mixed_inputs(
    network: WideDeep,
    batch: Encoded,
    baseline: Baseline,
    coalitions: tf.Tensor,
    columns: Sequence[str],
) -> tuple[list[tf.Tensor], PaddedLists]:
    """The deep side's inputs for each member, row and coalition, in that order."""
    spec, needs = network.spec, _deep_dependencies(network.spec)
    if not needs:
        return [], {}
    entries, owners = _pairs(needs, columns)
    present = tf.transpose(tf.cast(coalitions, tf.float32))
    kept = tf.math.unsorted_segment_min(tf.gather(present, owners), entries, len(needs))

    parts, lists = network.deep_parts(batch)
    mixed, first = [], 0
    for part, mean, inputs in zip(
        parts, baseline.deep, spec.layout.deep_inputs().values(), strict=True
    ):
        numbers = np.repeat(first + np.arange(len(inputs)), [width for _, width in inputs])
        mask, mean = tf.transpose(tf.gather(kept, numbers)), mean[:, None, None]
        values = (by_member(part, spec.members)[:, :, None] - mean) * mask + mean
        mixed.append(tf.reshape(values, [-1, part.shape[1]]))
        first += len(inputs)

    def emptied(name: str, items: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """A block that reads the items themselves gets an empty list for the baseline."""
        mask, length = present[columns.index(name)][:, None], tf.shape(items)[1]
        return (
            tf.reshape(items[:, None] * mask[:, None], [-1, length, items.shape[2]]),
            tf.reshape(weights[:, None] * mask, [-1, length]),
        )

    return mixed, {name: emptied(name, *pair) for name, pair in lists.items()}
