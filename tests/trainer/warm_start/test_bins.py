"""Bins over a chain of warm starts, without the training in between."""

import numpy as np
import pytest

from widedeep.model.statistics import CROSS_BINS, Statistics
from widedeep.trainer.plan.statistics import describe_numbers
from widedeep.trainer.warm_start.bins import Bins, bins_of, grown

BINS = 20


def spread(low, high, rows=1000):
    return np.linspace(low, high, rows, dtype=np.float32)


def first_bins(values):
    described = describe_numbers(values[:, None], [BINS], CROSS_BINS)
    return Bins.of(Statistics(*described, {}, np.zeros(2), 1.0), 0)


def largest_share(values, knots):
    return np.bincount(bins_of(values, knots)).max() / len(values)


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).uniform(-1, 101, 500),
        [*spread(0, 100), 1e9],
        [50, 1e9],
        [np.nan] * 100,
    ],
)
def test_the_same_range_and_a_wild_value_add_no_bin(values):
    old = first_bins(spread(0, 100))
    new = grown(old, np.float32(values), BINS)
    for key in set(Bins._fields) - {"recent_shares"}:
        np.testing.assert_array_equal(getattr(new, key), getattr(old, key))


@pytest.mark.parametrize("shift", [-200, 200])
def test_a_moved_range_gets_bins_and_the_old_range_keeps_its_own(shift):
    old, values = first_bins(spread(0, 100)), spread(0, 100) + shift
    new = grown(old, np.float32([*values, 1e9 * shift]), BINS)
    assert largest_share(values, new.knots) < 0.06 and np.abs(new.knots).max() <= 300
    assert largest_share(values, new.cross_knots) < 0.11
    kept = np.isin(new.knots, old.knots)
    np.testing.assert_array_equal(new.heights[kept], old.heights)
    np.testing.assert_array_equal(new.shares[kept], old.shares)
    assert (np.diff(new.heights) > 0).all()
    kept = [*np.isin(new.cross_knots, old.cross_knots), True]
    assert new.cross_ids[kept].tolist() == old.cross_ids.tolist()
    assert len(set(new.cross_ids)) == len(new.cross_ids)


def test_a_range_that_moved_towards_a_wild_maximum_gets_bins():
    old, values = first_bins(np.float32([*spread(0, 100), 1e9])), spread(200, 300)
    assert largest_share(values, grown(old, values, BINS).knots) < 0.06


def test_a_flag_that_was_never_set_gets_a_bin():
    new = grown(first_bins(spread(0, 0)), np.float32(np.arange(100) % 2), BINS)
    assert new.knots.tolist() == [0, 1] and new.heights[1] > new.heights[0] + 0.5


def test_a_counter_keeps_a_bounded_number_of_bins_where_its_rows_are():
    bins = first_bins(spread(0, 100))
    for day in range(1, 300):
        bins = grown(bins, today := spread(0, 100, 400) + 100 * day, BINS)
    assert len(bins.knots) == 2 * BINS + 2 and len(bins.cross_knots) == 2 * CROSS_BINS + 2
    assert largest_share(today, bins.knots) < 0.2 and np.abs(bins.heights).max() < 5
    assert bins.shares.sum() == pytest.approx(1) == bins.recent_shares.sum()


def test_time_gets_a_bin_only_when_a_usual_one_has_passed():
    old = bins = first_bins(spread(20_000, 20_200, 2001))
    for day in range(20_200, 20_235):
        bins = grown(bins, spread(day, day + 0.99), BINS, is_time=True)
    np.testing.assert_allclose(bins.knots[len(old.knots) :], [20_210, 20_220, 20_230], atol=6)
    assert (bins.heights[len(old.knots) :] == old.heights[-1]).all()
    assert bins.cross_knots.tolist() == old.cross_knots.tolist()
