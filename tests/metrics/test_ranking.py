"""The ranking metrics against brute force."""

from itertools import permutations

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as sk

from widedeep.core.tasks import Binary
from widedeep.metrics.comparison import compare
from widedeep.metrics.metric_sets import BinaryMetrics, GroundTruth
from widedeep.metrics.ranking import Ranking

GROUPED = BinaryMetrics(Binary("ny"), grouped=True, k=4)


def over_all_orders(y, scores):
    """A group's metrics, averaged over every order in which its scores fall."""
    orders = np.array(list(permutations(range(len(y)))))
    ranked = y[orders[(np.diff(scores[orders]) <= 0).all(axis=1)]]
    found = {f"recall@{k}": ranked[:, :k].sum(axis=1).mean() / y.sum() for k in (1, 3, 4)}
    found |= {f"ndcg@{k}": sk.ndcg_score([y], [scores], k=k) for k in (1, 3, 4)}
    return found | {"mrr": (1 / (ranked.argmax(axis=1) + 1)).mean()}


def test_ties_count_as_the_mean_over_their_orders():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(80), rng.integers(1, 7, 80)))
    y = (rng.random(len(groups)) < 0.35).astype(np.uint8)
    scores, w = rng.integers(1, 4, len(y)) / 4, rng.exponential(1, len(y))
    used = [rows for g in range(80) if (rows := groups == g).sum() > 1 and y[rows].any()]
    expected = [over_all_orders(y[rows], scores[rows]) for rows in used]
    found = compare(GROUPED, GroundTruth(y, w, groups), [scores]).metrics
    assert GROUPED.group_names == [
        *("gauc", "ndcg@1", "ndcg@3", "ndcg@4", "recall@1", "recall@3", "recall@4", "mrr")
    ]
    for name in expected[0]:
        values, weights = [of[name] for of in expected], [w[rows].mean() for rows in used]
        assert found[name] == pytest.approx(np.average(values, weights=weights), abs=1e-12), name


def test_one_positive_among_many_tied_rows_is_anywhere():
    n = 100_000
    truth = GroundTruth((np.arange(n) == 7).astype(np.uint8), np.ones(n), np.zeros(n, int))
    found = compare(GROUPED, truth, [np.full(n, 0.5)]).metrics
    assert found["mrr"] == pytest.approx((1 / np.arange(1, n + 1)).mean())
    assert found["recall@4"] == pytest.approx(4 / n)


def test_groups_without_a_positive_leave_the_metrics_undefined():
    truth = GroundTruth(np.zeros(4, np.uint8), np.ones(4), np.array([0, 0, 1, 1]))
    found = compare(GROUPED, truth, [np.full(4, 0.5)])
    assert set(GROUPED.group_names) <= set(found.undefined)


def test_intervals_cover_the_truth_95_times_in_100():
    def draw(rng, count):
        logits = rng.normal(-1.5, 1.2, 8 * count)
        y = (rng.random(len(logits)) < expit(logits)).astype(np.uint8)
        groups = np.arange(count).repeat(8)
        truth = GroundTruth(y, rng.uniform(0.5, 2, count)[groups], groups)
        return compare(GROUPED, truth, [expit(logits).round(1)])

    rng = np.random.default_rng(1)
    truth, samples = draw(rng, 30_000).metrics, [draw(rng, 100).intervals for _ in range(200)]
    for name in GROUPED.group_names:
        assert 0.9 <= np.mean([s[name][0] <= truth[name] <= s[name][1] for s in samples]) <= 0.99


def test_tenths_share_tied_rows_in_proportion():
    """Weights 15 at 0.9 (12 positive), 5 at 0.5 (none) and 80 at 0.1 (8 positive)."""
    scores, weights = np.array([0.9, 0.9, 0.5, 0.1, 0.1]), np.array([12, 3, 5, 8, 72.0])
    means, rates = Ranking(scores, np.array([1, 0, 0, 1, 0], bool), weights).tenths()
    assert means == pytest.approx([0.9, 0.7, *[0.1] * 8])
    assert rates == pytest.approx([0.8, 0.4, *[0.1] * 8])
