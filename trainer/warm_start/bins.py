"""Gives a parent's numbers more bins where the new rows have left its range, or crowd one bin.

A new bin starts from what its values scored as so far, so the parent's weights keep their meaning.

The deep side still reads an absent number as the centre of its first range.
"""

from typing import NamedTuple, Self

import numpy as np

from widedeep.model.features.binning import cross_ids_of, find_knots, heights_of, soft_scores
from widedeep.model.statistics import CROSS_BINS, Statistics

# Fewer rows than either of these add no bin.
_LEAST_ROWS, _LEAST_SHARE = 20, 0.02
# A bin is crowded if it holds the rows of this many.
_CROWDED = 4
# Of `recent_shares`, what a warm start keeps.
_DECAY = 0.7
# A curve has a cell for each share above 0. This one leaves the curve's centre where it is.
_NO_SHARE = 1e-12


class Bins(NamedTuple):
    """One number's entries in the fields of `Statistics` that have these names."""

    knots: np.ndarray
    shares: np.ndarray
    moments: np.ndarray
    heights: np.ndarray
    recent_shares: np.ndarray
    cross_knots: np.ndarray
    cross_ids: np.ndarray

    @classmethod
    def of(cls, statistics: Statistics, column: int) -> Self:
        return cls(
            statistics.knots[column],
            statistics.shares[column],
            statistics.moments[column],
            heights_of(statistics, column),
            (statistics.recent_shares or statistics.shares)[column],
            statistics.cross_knots[column],
            cross_ids_of(statistics, column),
        )


def grown(old: Bins, values: np.ndarray, bins: int, is_time: bool = False) -> Bins:
    """`old`, carried over the new rows' `values`, for which a fresh run would make `bins` bins.

    Past twice as many, the neighbours with the fewest recent rows are joined.
    """
    if not len(values := np.sort(values[~np.isnan(values)])):
        return old
    usual = values[len(values) // 200 : len(values) - len(values) // 200]  # without the wild ones
    wanted = find_knots(usual, bins)
    if is_time:
        # Rows to score are later still, and read the last bin. A bin of a few hours would teach
        # it noise, so time gets a new one only when a usual bin's length has passed.
        step = max(np.median(np.diff(old.knots)) if len(old.knots) > 1 else 0, 1)
        wanted = (wanted // step * step).astype(np.float32)
    knots = np.union1d(old.knots, _where_needed(old.knots, wanted, values, _CROWDED / bins))
    today = np.bincount(bins_of(values, knots), minlength=len(knots)) / len(values)
    recent = _DECAY * _moved(old.recent_shares, old.knots, knots) + (1 - _DECAY) * today
    kept = _thinned(knots, recent, max(len(old.knots), 2 * bins + 2))
    new = old._replace(knots=kept, recent_shares=_moved(recent, knots, kept))
    if not np.array_equal(kept, old.knots):
        fresh = usual.mean(dtype=float), usual.std(dtype=float)
        moments = old.moments if old.moments[1] else np.array(fresh)
        heights = np.interp(kept, old.knots, old.heights)
        if not is_time and moments[1]:  # beyond the old range they go on rising, to a limit
            inside = kept.clip(old.knots[0], old.knots[-1])
            heights += (soft_scores(kept, *moments) - soft_scores(inside, *moments)) / 2
        new = new._replace(shares=_centred_alike(old, kept), moments=moments, heights=heights)
    # A cross's new bin starts from nothing, which for time would happen again and again.
    return new if is_time else _with_cross_bins(new, values, find_knots(usual, CROSS_BINS))


def bins_of(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.searchsorted(knots[1:], values, "right")


def _with_cross_bins(old: Bins, values: np.ndarray, wanted: np.ndarray) -> Bins:
    """No bin is split, as its parts could not share its buckets."""
    knots = np.union1d(old.cross_knots, _where_needed(old.cross_knots, wanted, values, np.inf))
    ids = old.cross_ids.max() + np.cumsum(~np.isin(knots, old.cross_knots))
    ids[np.isin(knots, old.cross_knots)] = old.cross_ids[:-1]
    kept = _thinned(knots, _moved(old.recent_shares, old.knots, knots), 2 * CROSS_BINS + 2)
    ids = np.append(ids[np.isin(knots, kept)], old.cross_ids[-1])
    return old._replace(cross_knots=kept, cross_ids=ids)


def _where_needed(
    knots: np.ndarray, wanted: np.ndarray, values: np.ndarray, crowded: float
) -> np.ndarray:
    """Those of `wanted` that lie with enough `values` outside `knots`, or between two of them."""
    gaps = np.searchsorted(knots, values[~np.isin(values, knots)])
    shares = np.pad(np.full(len(knots) - 1, crowded), 1, constant_values=_LEAST_SHARE)
    is_needed = np.bincount(gaps, minlength=len(shares)) >= np.maximum(
        shares * len(values), _LEAST_ROWS
    )
    return wanted[is_needed[np.searchsorted(knots, wanted)]]


def _thinned(knots: np.ndarray, shares: np.ndarray, most: int) -> np.ndarray:
    """The first and the last always stay."""
    shares = shares.copy()
    while len(knots) > most:
        at = 1 + (shares[:-2] + shares[1:-1]).argmin()
        shares[at - 1] += shares[at]
        knots, shares = np.delete(knots, at), np.delete(shares, at)
    return knots


def _moved(shares: np.ndarray, knots: np.ndarray, to: np.ndarray) -> np.ndarray:
    return np.bincount(bins_of(knots, to), shares, len(to))


def _centred_alike(old: Bins, knots: np.ndarray) -> np.ndarray:
    """Shares that keep a curve's centre. A lost knot's goes to its neighbours, by nearness."""
    places = np.interp(old.knots, knots, np.arange(len(knots)))
    nearness = (1 - np.abs(places - np.arange(len(knots))[:, None])).clip(0)
    return np.maximum(nearness @ old.shares, _NO_SHARE)
