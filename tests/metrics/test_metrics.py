"""The metrics against scikit-learn, and their influences against finite differences."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

from widedeep.core.tasks import TASKS, Binary, Multiclass, Regression
from widedeep.metrics.comparison import compare
from widedeep.metrics.metric_sets import (
    METRIC_SETS,
    BinaryMetrics,
    GroundTruth,
    MulticlassMetrics,
    RegressionMetrics,
)

BINARY = BinaryMetrics(Binary("ny"))


def condense(probabilities, labels):
    order = list(range(probabilities.shape[1]))
    return MulticlassMetrics(Multiclass()).scores(probabilities, order, labels)


def binary_rows(rng, n, offset=0.0, decimals=None):
    logits = rng.normal(offset, 1.2, n)
    scores = expit(logits + rng.normal(0, 0.5, n))
    scores = scores if decimals is None else scores.round(decimals)
    return (rng.random(n) < expit(logits)).astype(np.int8), scores.astype(np.float32)


def weights_for(rng, n, weighted):
    return rng.exponential(2, n) * (rng.random(n) > 0.1) if weighted else np.ones(n)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n", "offset", "decimals", "threshold"),
    [(2000, 0, None, 0.5), (2000, 0, 1, 0.35), (60_000, -7.6, 4, 0.004)],
    ids=["plain", "ties", "0.1% positives"],
)
def test_binary_metrics_agree_with_scikit_learn(n, offset, decimals, threshold, weighted):
    rng = np.random.default_rng(0)
    y, scores = binary_rows(rng, n, offset, decimals)
    w = weights_for(rng, n, weighted)
    found = compare(BinaryMetrics(Binary("ny"), threshold), GroundTruth(y, w), [scores]).metrics
    p, rate = scores.astype(float), np.average(y, weights=w)
    loss = sk.log_loss(y, p, sample_weight=w)
    del found["calibration_error"]
    assert found == pytest.approx(
        {
            "auc": sk.roc_auc_score(y, p, sample_weight=w),
            "pr_auc": sk.average_precision_score(y, p, sample_weight=w),
            "log_loss": loss,
            "normalized_entropy": loss / sk.log_loss(y, np.full(n, rate), sample_weight=w),
            "accuracy": sk.accuracy_score(y, p > threshold, sample_weight=w),
            "precision": sk.precision_score(y, p > threshold, sample_weight=w),
            "recall": sk.recall_score(y, p > threshold, sample_weight=w),
            "f1": sk.f1_score(y, p > threshold, sample_weight=w),
            "calibration": np.average(p, weights=w) / rate,
        },
        abs=1e-9,
    )


def test_calibration_error_by_hand():
    """Five rows at 0.2 of which 2 are positive, five at 0.8 of which 3: (1 + 1) / 10."""
    y = np.array([1, 1, 0, 0, 0, 1, 1, 1, 0, 0])
    found = compare(BINARY, GroundTruth(y, np.ones(10)), [np.repeat([0.2, 0.8], 5)]).metrics
    assert (found["calibration_error"], found["calibration"]) == pytest.approx((0.2, 1))


@pytest.mark.parametrize("weighted", [False, True])
def test_multiclass_metrics_agree_with_scikit_learn(weighted):
    rng = np.random.default_rng(1)
    y = rng.integers(0, 5, 1500)
    logits = rng.normal(size=(1500, 5)) + np.eye(5)[y] - [0, 0, 0, 0, 9]  # never predicts the last
    p = softmax(logits, axis=1).astype(np.float32)
    w = weights_for(rng, 1500, weighted)
    found = compare(
        MulticlassMetrics(Multiclass("abcde")), GroundTruth(y, w), [condense(p, y)]
    ).metrics
    macro = sk.precision_recall_fscore_support(
        y, p.argmax(1), average="macro", sample_weight=w, zero_division=0
    )
    loss = sk.log_loss(y, p, sample_weight=w)
    prior = np.tile(np.bincount(y, w) / w.sum(), (1500, 1))
    assert found == pytest.approx(
        {
            "accuracy": sk.accuracy_score(y, p.argmax(1), sample_weight=w),
            "top_3_accuracy": sk.top_k_accuracy_score(y, p, k=3, sample_weight=w),
            "log_loss": loss,
            "normalized_entropy": loss / sk.log_loss(y, prior, sample_weight=w),
            "auc": sk.roc_auc_score(y, p, multi_class="ovr", sample_weight=w),
            **dict(zip(["precision", "recall", "f1"], macro, strict=False)),
        },
        abs=1e-6,
    )


def test_regression_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(2)
    y = rng.normal(1e6, 50, 1000)
    p, w = (y + rng.normal(3, 20, 1000)).astype(np.float32), weights_for(rng, 1000, True)
    assert compare(
        RegressionMetrics(Regression()), GroundTruth(y, w), [p]
    ).metrics == pytest.approx(
        {
            "rmse": sk.root_mean_squared_error(y, p.astype(float), sample_weight=w),
            "mae": sk.mean_absolute_error(y, p.astype(float), sample_weight=w),
            "r2": sk.r2_score(y, p.astype(float), sample_weight=w),
        },
        abs=1e-9,
    )


def test_group_metrics_agree_with_scikit_learn_group_by_group():
    rng = np.random.default_rng(3)
    y, p = binary_rows(rng, 600, -1, decimals=1)
    groups = np.unique(rng.integers(0, 120, 600), return_inverse=True)[1]
    w = rng.exponential(1, 600)
    aucs, ndcgs = [], []
    for rows in (groups == group for group in range(groups.max() + 1)):
        if 0 < y[rows].sum() < rows.sum():
            aucs.append((sk.roc_auc_score(y[rows], p[rows], sample_weight=w[rows]), w[rows].sum()))
        if y[rows].any() and rows.sum() > 1:
            ndcgs.append((sk.ndcg_score([y[rows]], [p[rows]], k=3), w[rows].mean()))
    found = compare(
        BinaryMetrics(Binary("ny"), grouped=True, k=3), GroundTruth(y, w, groups), [p]
    ).metrics
    for name, pairs in (("gauc", aucs), ("ndcg@3", ndcgs)):
        values, weights = zip(*pairs, strict=True)
        assert found[name] == pytest.approx(np.average(values, weights=weights), abs=1e-9)


def test_a_score_that_rounds_to_one_loses_no_more_than_the_one_before_it():
    truth = GroundTruth(np.array([0, 1]), np.ones(2))
    for score in (1, 1 - 2**-24):
        found = compare(BINARY, truth, [np.full(2, score, np.float32)])
        assert found.metrics["log_loss"] == pytest.approx(12 * np.log(2))


def test_an_undefined_metric_says_why():
    found = compare(BINARY, GroundTruth(np.zeros(5, int), np.ones(5)), [np.full(5, 0.1)])
    assert found.metrics["auc"] is None
    assert found.undefined["auc"] == "the rows hold one class only"
    assert found.undefined["precision"] == "no score is above 0.5"
    assert found.metrics["log_loss"] == pytest.approx(-np.log(0.9))
    assert set(found.undefined) == {name for name, value in found.metrics.items() if value is None}

    constant = GroundTruth(np.full(3, 0.1), np.ones(3))
    assert compare(RegressionMetrics(Regression()), constant, [np.ones(3)]).undefined == {
        "r2": "all labels are equal"
    }


@pytest.mark.parametrize(
    ("scores", "weights", "reason"),
    [([0.1, np.nan], [1, 1], "not finite for 1 rows"), ([0.1, 0.2], [0, 0], "no row has any")],
)
def test_broken_scores_and_weightless_rows_leave_every_metric_undefined(scores, weights, reason):
    found = compare(
        BINARY, GroundTruth(np.array([0, 1]), np.array(weights, float)), [np.array(scores)]
    )
    assert set(found.metrics.values()) == {None}
    assert reason in found.undefined["accuracy"]


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_an_influence_is_the_derivative_by_the_logarithm_of_a_weight(task):
    rng = np.random.default_rng(4)
    y, scores = binary_rows(rng, 40, decimals=1)
    if task == "multiclass":
        y = rng.integers(0, 4, 40)
        scores = condense(softmax(rng.normal(size=(40, 4)) + np.eye(4)[y], axis=1), y)
    metric_set, w = METRIC_SETS[task](TASKS[task]("abcd")), rng.uniform(0.5, 2, 40)
    at = dict(metric_set.measure(GroundTruth(y, w), scores))
    at.pop("calibration_error", None)
    for row in range(40):
        nudged = dict(metric_set.measure(GroundTruth(y, w * (1 + 1e-6 * np.eye(40)[row])), scores))
        for name, estimate in at.items():
            slope = (nudged[name].value - estimate.value) / 1e-6
            assert estimate.influence[row] == pytest.approx(slope, abs=1e-6), name


def test_intervals_cover_the_truth_95_times_in_100():
    def draw(rng, n):
        y, scores = binary_rows(rng, n, -1)
        other = (0.8 * scores + 0.2 * rng.random(n)).astype(np.float32)
        return compare(BINARY, GroundTruth(y, rng.uniform(0.2, 3, n)), [scores, other])

    rng = np.random.default_rng(5)
    truth = draw(rng, 300_000)
    samples = [draw(rng, 500) for _ in range(300)]
    for name in truth.intervals:
        alone = [
            low <= truth.metrics[name] <= high for s in samples for low, high in [s.intervals[name]]
        ]
        change = truth.differences[name].value
        pairs = [
            low <= change <= high for s in samples for low, high in [s.differences[name].interval]
        ]
        assert 0.90 <= np.mean(alone) <= 0.99, name
        assert 0.90 <= np.mean(pairs) <= 0.99, name


def test_copies_of_a_row_in_one_group_do_not_narrow_an_interval():
    y, p = binary_rows(np.random.default_rng(6), 1000)
    once = compare(BINARY, GroundTruth(y, np.ones(1000)), [p])
    copies = GroundTruth(np.tile(y, 9), np.ones(9000), np.tile(np.arange(1000), 9))
    found = compare(BinaryMetrics(Binary("ny"), grouped=True), copies, [np.tile(p, 9)])
    assert found.intervals["auc"] == pytest.approx(once.intervals["auc"], abs=2e-4)


def test_a_group_that_holds_most_rows_does_not_narrow_an_interval():
    y, p = binary_rows(np.random.default_rng(6), 1000)
    low, high = compare(BINARY, GroundTruth(y, np.ones(1000)), [p]).intervals["auc"]
    lopsided = GroundTruth(y, np.ones(1000), np.maximum(np.arange(1000) - 950, 0))
    found = compare(BinaryMetrics(Binary("ny"), grouped=True), lopsided, [p]).intervals["auc"]
    assert found[0] <= low < high <= found[1]


def test_a_perfect_score_on_few_rows_has_wilsons_interval():
    """With t = 2.262 at 9 degrees of freedom, the lower end is 10 / (10 + t²)."""
    y = np.arange(10) % 2
    found = compare(BINARY, GroundTruth(y, np.ones(10)), [0.1 + 0.8 * y])
    assert found.intervals["accuracy"] == pytest.approx((0.6615, 1), abs=1e-4)


@pytest.mark.parametrize(("models", "most_bytes"), [(1, 95), (2, 140)])
def test_memory_stays_within_the_documented_bytes_a_row(models, most_bytes):
    y, scores = binary_rows(np.random.default_rng(7), 100_000)
    truth = GroundTruth(y, np.broadcast_to(1.0, len(y)))
    tracemalloc.start()
    try:
        compare(BINARY, truth, [scores] * models)
        assert tracemalloc.get_traced_memory()[1] < most_bytes * len(y)
    finally:
        tracemalloc.stop()
