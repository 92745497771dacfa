"""The gate's statistics, on scores made to order."""

import numpy as np
import pytest
from scipy.special import expit

from widedeep.core import WideDeepError
from widedeep.core.tasks import Binary
from widedeep.evaluation.gate.checks import GateOptions, parse_gate
from widedeep.evaluation.report.notebook import Evaluation
from widedeep.evaluation.results import Slice
from widedeep.metrics.comparison import compare
from widedeep.metrics.metric_sets import BinaryMetrics, GroundTruth

BINARY = BinaryMetrics(Binary("ny"))


def failures(y, logits, parts=(), **flags):
    truth, scores = GroundTruth(y, np.ones(len(y))), [expit(of_model) for of_model in logits]
    slices = [
        Slice(column="c", value=str(value), **vars(compare(BINARY, truth, scores, rows)))
        for value in np.unique(parts)
        for rows in [np.flatnonzero(parts == value)]
    ]
    about = {"model": "m", "task": "binary", "classes": "01", "label": "y", "headline": ()}
    result = Evaluation(**vars(compare(BINARY, truth, scores)), **about, slices=slices)
    checks = parse_gate(BINARY, GateOptions(**flags)).checks(result)
    return {check.name: check.detail for check in checks if not check.passed}


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 1.5, n)
    return (rng.random(n) < expit(logits)).astype(int), logits, rng.normal(size=(2, n))


def test_a_loss_must_be_beyond_the_tolerance_and_significant():
    y, logits, (noise, _) = rows(40_000)
    slightly, clearly = [logits + 0.2 * noise, logits], [logits + 0.7 * noise, logits]
    assert failures(y, slightly) == {}
    assert list(failures(y, slightly, tolerances={"auc": 0, "log_loss": "0%"})) == [
        "auc",
        "log_loss",
    ]
    assert list(failures(y, clearly)) == ["auc", "log_loss"]
    assert list(failures(y, clearly, tolerances=["auc=0.1"])) == ["log_loss"]
    assert failures(y, clearly[::-1], tolerances={"auc": 0, "log_loss": 0}) == {}


def test_a_loss_that_is_not_significant_for_want_of_rows_does_not_pass():
    y, logits, (noise, _) = rows(40)
    found = failures(y, [logits + 0.7 * noise, logits])
    assert found and all(name.startswith("enough rows for") for name in found)
    for seed in range(20):
        y, logits, (noise, _) = rows(150, seed)
        assert failures(y, [logits + 0.7 * noise, logits]), seed


def test_a_loss_on_one_slice_alone_is_refused_if_the_slice_is_large_enough():
    y, logits, (noise, _) = rows(40_000)
    parts = np.arange(40_000) % 100
    models = [np.where(parts == 7, logits + 2 * noise, logits), logits]
    assert failures(y, models) == {}
    assert list(failures(y, models, parts)) == ["auc where c is 7", "log_loss where c is 7"]
    assert failures(y, models, parts, slice_tolerances={"auc": 0.5, "log_loss": "200%"}) == {}
    assert failures(y, models, np.where(parts == 7, 7, 0), min_slice_rows=401) == {}


@pytest.mark.slow
def test_many_slices_raise_no_more_false_alarms_than_one():
    """Two equally good models, no tolerance, 40 tests: uncorrected, 4 runs in 5 would fail."""
    alarms = 0
    for seed in range(30):
        y, logits, noises = rows(4000, seed)
        zero = {"auc": 0, "log_loss": 0}
        found = failures(y, logits + 0.5 * noises, np.arange(4000) % 20, slice_tolerances=zero)
        alarms += any("where" in name for name in found)
    assert alarms <= 4


def test_a_slice_of_one_class_is_still_compared_by_log_loss():
    y, logits, _ = rows(60_000)
    parts = (y == 0) & (np.arange(60_000) < 600)
    assert list(failures(y, [logits + parts, logits], parts)) == ["log_loss where c is True"]


def test_bounds_apply_to_a_first_version():
    y, logits, _ = rows(2000)
    assert failures(y, [logits], minimums="auc=0.7", maximums={"log_loss": 0.6}) == {}
    found = failures(y, [logits], minimums="auc=0.9", maximums={"calibration": 0.5})
    assert list(found) == ["auc at least 0.9", "calibration at most 0.5"]


def test_what_cannot_be_measured_fails():
    y, logits, _ = rows(2000)
    broken = np.where(np.arange(2000) == 5, np.nan, logits)
    assert "not finite" in failures(y, [broken])["auc is defined"]
    assert "candidate" in failures(y, [broken, logits])["log_loss"]
    assert "live version" in failures(y, [logits, broken])["log_loss"]
    assert "one class" in failures(0 * y, [logits, logits])["auc"]
    assert "undefined" in failures(y, [logits - 99], maximums="precision=1")["precision at most 1"]
    assert "no interval" in failures(np.array([0, 1]), np.array([[1, -1], [-1, 1]]))["auc"]
    assert "none could be" in failures(y, [logits, logits], np.arange(2000) % 11)["slices of c"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"minimums": "acu=0.9"}, "Did you mean 'auc'"),
        ({"minimums": "auc>0.9"}, "takes metric=number"),
        ({"minimums": "auc=90%"}, "takes metric=number"),
        ({"maximums": {"log_loss": float("nan")}}, "takes metric=number"),
        ({"tolerances": "auc=-0.1"}, "takes metric=number"),
        ({"tolerances": "gauc=0.1"}, "cannot take 'gauc'"),
        ({"min_slice_rows": 0}, "at least 1"),
    ],
)
def test_a_mistyped_limit_is_an_error_and_no_open_gate(flags, message):
    with pytest.raises(WideDeepError, match=message):
        parse_gate(BINARY, GateOptions(**flags))
