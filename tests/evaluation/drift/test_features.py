"""The checks, on samples that NumPy draws and counts as the graph would."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from widedeep.evaluation.drift import chance
from widedeep.evaluation.drift.features import FeatureSamples, drift_of_features
from widedeep.model.feature_counts import FeatureCounts, RequestCounts
from widedeep.model.sketches import ValueSketch

LABELS = ["missing", "out of range", "a", "b"]


def histogram(before, after, **options):
    labels = [*LABELS, *"x" * (len(before) - 4)]
    trained = FeatureCounts(name="f", type="numeric", labels=labels, counts=before)
    rows = sum(before), sum(after)
    return FeatureSamples("f", trained, np.array(after), rows, rows, **options)


def ids(before, sketch=True, min_count=5):
    """A function from later ids to their drift. A `min_count` of 0 stands for hashing."""
    distinct, counts = np.unique(before, return_counts=True)
    known = distinct[np.argsort(-counts)][: (counts >= min_count).sum()]

    def cells(keys):
        unseen = (~np.isin(keys, known)).sum() if min_count else 0
        common = [(keys == key).sum() for key in known[:10]]
        return [0, unseen, *common, len(keys) - unseen - sum(common)]

    labels = ["missing", "unseen", *map(str, known[:10]), "other"]
    stored = ValueSketch.of(before, np.ones(len(before))) if sketch else None
    trained = FeatureCounts(
        name="f", type="categorical", labels=labels, counts=cells(before), sketch=stored
    )

    def drift(after):
        rows, values = (len(before), len(after)), (after, np.ones(len(after)))
        samples = FeatureSamples("f", trained, np.array(cells(after)), rows, rows, values)
        return drift_of_features([replace(samples, is_hashed=not min_count)])[0]

    return drift


def changed(drift):
    return {change.statistic: (change.before, change.after) for change in drift.changes}


def test_rates_and_the_stability_index_by_hand():
    (drift,) = drift_of_features([histogram([100, 100, 600, 200], [400, 200, 200, 200])])
    assert drift.shift == pytest.approx(0.3 * math.log(4) + 0.1 * math.log(2) + 0.4 * math.log(3))
    assert (drift.training_missing_rate, drift.missing_rate) == (0.1, 0.4)
    assert (drift.training_unseen_rate, drift.unseen_rate) == (0.1, 0.2)
    assert (drift.level, drift.largest_change) == ("large", ("a", 0.6, 0.2))
    assert changed(drift) == {"share of a": (600 / 900, 200 / 600), "missing": (0.1, 0.4)}


def test_the_chance_of_a_histogram_is_that_of_scipys_g_test():
    table = np.array([[30, 50, 20], [12, 9, 19]])
    expected = stats.chi2_contingency(table, lambda_="log-likelihood").pvalue
    assert chance.of_cells(*table, (100, 40)) == pytest.approx(expected)
    assert chance.of_cells(*table * 7, (100, 40)) == pytest.approx(expected)


def test_the_worst_feature_comes_first():
    afters = [[0, 0, 600, 400], [1000, 0, 0, 0], [0, 0, 420, 580]]
    found = drift_of_features([histogram([0, 0, 600, 400], after) for after in afters])
    assert [drift.level for drift in found] == ["large", "moderate", "stable"]
    assert math.isfinite(found[0].shift) and changed(found[0]) == {"missing": (0, 1)}


@pytest.mark.parametrize("rows", [1, 5, 50, 500])
@pytest.mark.slow
def test_small_samples_of_the_training_distribution_are_stable(rows):
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.ones(12) / 2)
    trained = random.multinomial(30_000, shares).tolist()
    samples = (histogram(trained, random.multinomial(rows, shares)) for _ in range(500))
    assert sum(bool(drift_of_features([each])[0].changes) for each in samples) <= 1


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([0, 0, 3960, 40], [0, 0, 2000, 0], {"share of b": (0.01, 0)}),
        ([0, 0, 39_600, 400], [0, 0, 19_995, 5], {"share of b": (0.01, 0.00025)}),
        ([3960, 0, 20, 20], [2000, 0, 0, 0], {"present": (0.01, 0)}),
        ([0, 0, 3960, *[8] * 5], [0, 0, 2000, *[0] * 5], {"other than a": (0.01, 0)}),
        ([0, 0, 2000, 40, 1960], [0, 0, 1000, 0, 1000], {"share of b": (0.01, 0)}),
        ([0, 0, 3960, 40], [0, 0, 1990, 10], "stable"),
        ([0, 0, 3960, 40], [0, 0, 200, 0], "too few rows"),
        ([0, 0, 3960, 40], [0, 0, 198, 2], "too few rows"),
        ([3960, 0, 20, 20], [200, 0, 0, 0], "too few rows"),
        ([40, 0, 3960, 0], [2, 0, 198, 0], "stable"),
    ],
)
def test_something_rare_that_has_gone(before, after, expected):
    (drift,) = drift_of_features([histogram(before, after)])
    assert (changed(drift) if drift.level == "moderate" else drift.level) == expected


@pytest.mark.parametrize(("held_by", "level"), [(40, "moderate"), (2, "too few rows")])
def test_a_flag_of_a_few_requests_may_be_absent_by_chance(held_by, level):
    samples = replace(histogram([0, 0, 3960, 40], [0, 0, 2000, 0]), draws=(200, 100))
    samples.trained.requests = RequestCounts(
        total=200, by_cell=[0, 0, 200, held_by], with_a_value=200, with_another_value=held_by
    )
    assert drift_of_features([samples])[0].level == level


def test_the_chance_of_a_fall_is_binomial():
    assert chance.of_fall(40, 0, 0.5) == pytest.approx((2 / 3) ** 40)
    assert chance.of_fall(40, 3, 0.5) == pytest.approx(stats.binom.cdf(3, 43, 1 / 3))


LAWS = {
    "about as rare as min_count": lambda random, n: random.integers(0, 2000, n),
    "nearly unique": lambda random, n: random.integers(0, 10**6, n),
    "long-tailed": lambda random, n: random.zipf(1.2, n),
}


@pytest.mark.parametrize("options", [{}, {"min_count": 0}, {"sketch": False}], ids=str)
@pytest.mark.parametrize("law", LAWS)
def test_fresh_ids_are_stable(law, options):
    random = np.random.default_rng(1)
    drift = ids(LAWS[law](random, 8000), **options)
    for rows in [3, 20, 200] * 20 + [5000] * 3:
        assert drift(LAWS[law](random, rows)).level == ("stable" if rows > 20 else "too few rows")


@pytest.mark.parametrize("sketch", [True, False])
def test_an_id_that_became_constant_is_named_though_its_cells_stay(sketch):
    before = np.random.default_rng(0).integers(0, 2000, 30_000)
    drift = ids(before, sketch)(np.full(500, 7))
    assert drift.level == "large" and drift.shift < 0.1
    assert changed(drift)["commonest value"] == pytest.approx(
        (np.bincount(before).max() / 30_000, 1)
    )
    if sketch:
        expected = 2000 * (1 - (1 - 1 / 2000) ** 500)
        assert changed(drift)["distinct values"] == pytest.approx((expected, 1), rel=0.01)


@pytest.mark.parametrize(("new", "level"), [(0.2, "stable"), (0.5, "moderate"), (1, "large")])
@pytest.mark.parametrize("options", [{}, {"min_count": 0}, {"sketch": False}], ids=str)
def test_some_new_ids_are_expected_but_not_most(options, new, level):
    random = np.random.default_rng(0)
    drift = ids(random.integers(0, 1000, 30_000), **options)
    found = drift(random.integers(0, 1000, 2000) + 1000 * (np.arange(2000) < 2000 * new))
    assert (found.level, found.unseen_rate) == (level, pytest.approx(new))
    assert level == "stable" or changed(found) == {"new values": pytest.approx((0, new))}


def test_one_new_value_among_a_few_is_drift():
    assert ids(np.arange(9000) % 3)(np.arange(1000) % 20 // 19 * 9 + np.arange(1000) % 3).changes


def test_a_lists_length_and_gaps_are_counted_by_the_row():
    trained = FeatureCounts(
        name="f", type="categorical", labels=["missing", "unseen", "other"], counts=[100, 0, 27_000]
    )
    rows = 1000, 200
    samples = FeatureSamples("f", trained, np.array([20, 0, 180]), rows, rows, is_list=True)
    (drift,) = drift_of_features([samples])
    assert (drift.training_missing_rate, drift.missing_rate) == (0.1, 0.1)
    assert changed(drift)["mean length"] == pytest.approx((30, 1))


@pytest.mark.parametrize(
    ("day", "level"), [(20_001, "stable"), (0, "large"), (19_990, "large"), (2_900_000, "large")]
)
def test_a_later_day_is_no_drift_but_one_that_is_stuck_is(day, level):
    values = np.full(100, day * 86_400), np.ones(100)
    samples = histogram([0, 0, 500, 500], [0, 0, 100, 0], values=values, is_date=True)
    samples.trained.recent = 20_000 * 86_400
    assert drift_of_features([samples])[0].level == level
