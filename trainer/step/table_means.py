"""Computes the means that stand in for absent values, from a sample of the training rows."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from widedeep.model.features import FeatureValues
from widedeep.model.features.transform import Encoded
from widedeep.model.layers import item_rows
from widedeep.model.network import WideDeep
from widedeep.model.spec import NetworkSpec
from widedeep.model.tables.layers import Table, takes_mean
from widedeep.model.tables.layout import Lookup
from widedeep.trainer.step.rows import VariableRows

# A cross's mean for one value of its other features is pulled towards its overall mean, as if
# by this many examples.
_PRIOR_EXAMPLES = 2.0


class _Terms(NamedTuple):
    """Each mean is a weighted sum of rows, over a total weight."""

    # For each term: its mean's place, its row and its weight.
    places: np.ndarray
    ids: np.ndarray
    weights: np.ndarray
    # For each mean: its total, and the first mean of its cross, or else its own place.
    totals: np.ndarray
    groups: np.ndarray


class TableMeans:
    """The sample is counted once. An update then reads only the rows that the sample uses."""

    def __init__(self, network: WideDeep, sample: FeatureValues, weights: np.ndarray) -> None:
        spec = network.spec
        batch, weights = spec.transform(sample), weights / (weights.mean() or 1)
        self._tables: list[tuple[Table, _Terms]] = []
        for table in (table for table in network.tables if table.spec.means):
            terms: dict[int, _Terms] = {}
            for lookup in filter(table.spec.has_means, table.spec.lookups()):
                present = weights[:, None] * ~takes_mean(table.spec.means, lookup, batch).numpy()
                if lookup.is_list:
                    found = _list_terms(table, lookup, batch, present[:, 0])
                else:
                    found = _single_terms(spec, lookup, sample, batch, present)
                terms |= {each.groups[0]: each for each in found}
            fields = zip(*(terms[start] for start in sorted(terms)), strict=True)
            self._tables.append((table, _Terms(*map(np.concatenate, fields))))

    def update(self, weights: Mapping[str, VariableRows]) -> None:
        """Sets the network's means to those of the tables in `weights`."""
        for table, (places, ids, factors, totals, groups) in self._tables:
            rows = weights[table.name].gather(table.row_numbers(ids)).numpy()
            rows = rows.reshape(table.blocks, len(ids), table.shape[1]) * factors[:, None]
            sums = tf.math.unsorted_segment_sum(rows.swapaxes(0, 1), places, len(totals)).numpy()
            overall = tf.math.divide_no_nan(
                tf.math.unsorted_segment_sum(sums, groups, len(totals)),
                np.bincount(groups, totals, len(totals))[:, None, None],
            ).numpy()
            examples = (totals + _PRIOR_EXAMPLES)[:, None, None]
            means = (sums + _PRIOR_EXAMPLES * overall[groups]) / examples
            table.means.assign(means.swapaxes(0, 1).reshape(table.means.shape))


def _single_terms(
    spec: NetworkSpec, lookup: Lookup, sample: FeatureValues, batch: Encoded, present: np.ndarray
) -> Iterator[_Terms]:
    table = spec.layout.tables[lookup.table]
    columns = zip(lookup.features, batch[lookup.name].numpy().T, present.T, strict=True)
    for sparse, ids, weights in columns:
        if not (means := table.means.get(sparse)):
            continue
        places = np.zeros_like(ids)
        if sparse.kind == "cross":
            # An example counts towards the buckets that it would have without each part, or all.
            parts = spec.layout.rarely_missing_parts(sparse)
            cases = dict.fromkeys([*((name,) for name in parts), parts])
            buckets = [spec.transform.cross_without(sparse, sample, names) for names in cases]
            places = (np.concatenate(buckets) + table.offsets[sparse]) % means.size
            ids, weights = np.tile(ids, len(cases)), np.tile(weights, len(cases))
        yield _merged(means.start, places, ids, weights, np.bincount(places, weights, means.size))


def _list_terms(
    table: Table, lookup: Lookup, batch: Encoded, present: np.ndarray
) -> Iterator[_Terms]:
    means, items = table.spec.means[lookup.features[0]], batch[f"{lookup.name}_weights"]
    ids, owners = lookup.flat_ids(batch).numpy(), item_rows(items).numpy()
    # The list's own mean, and then that of one item, which only a history has.
    shares = table.item_weights(batch, lookup), items.values.numpy() / np.bincount(owners)[owners]
    for start, each in enumerate(shares[: means.size], means.start):
        weights = np.asarray(each) * present[owners]
        yield _merged(start, np.zeros_like(ids), ids, weights, present.sum(keepdims=True))


def _merged(
    start: int, places: np.ndarray, ids: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> _Terms:
    """Gives each mean one term for a row. `places` count from `start`."""
    pairs = places.astype(np.int64) << 32 | ids
    _, firsts, repeats = np.unique(pairs, return_index=True, return_inverse=True)
    summed = np.bincount(repeats, weights).astype(np.float32)
    return _Terms(start + places[firsts], ids[firsts], summed, totals, np.full(len(totals), start))
