import numpy as np
import pytest
from sklearn import metrics as sk

from widedeep.core import WideDeepError
from widedeep.core.tasks import Binary, Multiclass, Regression
from widedeep.evaluation.metrics.single import SingleMetric

BINARY = Binary("ny")
# The last row has no weight. The first group's positive is second of three, the other's first.
LABELS = np.array([0, 1, 1, 0, 0, np.nan], np.float32)
SCORES = np.array([0.9, 0.8, 0.7, 0.2, 0.1, 0.95], np.float32)
WEIGHTS = np.array([1, 1, 1, 1, 1, 0], np.float32)
GROUPS = np.array([-(2**62), 5, -(2**62), 5, -(2**62), 5])


@pytest.mark.parametrize(
    ("name", "value", "loss"),
    [
        ("auc", 4 / 6, -4 / 6),
        ("gauc", 0.7, -0.7),
        ("mrr", 0.75, -0.75),
        ("recall@1", 0.5, -0.5),
        ("ndcg@7", 0.81546, -0.81546),
        ("calibration", 1.35, 0.35),
        ("log_loss", 0.64218, 0.64218),
    ],
)
def test_a_binary_metric_by_hand(name, value, loss):
    metric = SingleMetric(name, BINARY, grouped=True)
    output = np.stack([1 - SCORES, SCORES], 1)
    found = metric.measure(LABELS, output, WEIGHTS, GROUPS if metric.needs_groups else None)
    assert (found, metric.as_loss(found)) == pytest.approx((value, loss), abs=1e-5)
    assert metric.measure(LABELS, output * np.nan, WEIGHTS, GROUPS) is None
    assert metric.measure(LABELS, output, 0 * WEIGHTS, GROUPS) is None


def test_the_other_tasks():
    rng = np.random.default_rng(0)
    y, p, w = rng.integers(0, 3, 50), rng.dirichlet(np.ones(3), 50), rng.random(50)
    found = SingleMetric("accuracy", Multiclass("abc"), False).measure(y, p, w, None)
    assert found == pytest.approx(sk.accuracy_score(y, p.argmax(1), sample_weight=w))
    deviance = SingleMetric("poisson_deviance", Regression(loss="poisson"), False)
    expected = sk.mean_poisson_deviance(y, p[:, 0], sample_weight=w)
    assert deviance.measure(y, p[:, :1], w, None) == pytest.approx(expected)
    assert deviance.measure(y, p[:, :1] - 0.5, w, None) is None


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("acu", BINARY, "Did you mean 'auc'"),
        ("ndcg", BINARY, "Did you mean 'ndcg@"),
        ("ndcg@0", BINARY, "no metric 'ndcg@0'"),
        ("auc@3", BINARY, "no metric 'auc@3'"),
        ("gauc", BINARY, "Give --group"),
        ("gauc", Regression(), "A regression label has no metric 'gauc'"),
        ("top_3_accuracy", Multiclass("abc"), "no metric"),
    ],
)
def test_a_name_that_evaluate_would_not_print_is_refused(name, task, message):
    with pytest.raises(WideDeepError, match=message):
        SingleMetric(name, task, grouped=False)
