import math

import numpy as np
import pytest

from widedeep.evaluation.metrics.drift import drift_of

LABELS = ["(missing)", "(unseen)", "a", "b"]


def test_rates_and_the_stability_index_by_hand():
    drift = drift_of("f", LABELS, np.array([100, 100, 600, 200]), np.array([400, 200, 200, 200]))
    assert drift.shift == pytest.approx(0.3 * math.log(4) + 0.1 * math.log(2) + 0.4 * math.log(3))
    assert (drift.training_missing_rate, drift.missing_rate) == (0.1, 0.4)
    assert (drift.training_unseen_rate, drift.unseen_rate) == (0.1, 0.2)
    assert (drift.level, drift.largest_change) == ("large", ("a", 0.6, 0.2))


def test_a_feature_that_has_gone_missing_has_a_large_finite_shift():
    drift = drift_of("f", LABELS, np.array([0, 0, 600, 400]), np.array([50, 0, 0, 0]))
    assert drift.level == "large"
    assert math.isfinite(drift.shift)


@pytest.mark.parametrize("rows", [5, 50, 500])
def test_a_small_sample_of_the_training_distribution_is_stable(rows):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(30))
    trained = rng.multinomial(100_000, shares)
    levels = [
        drift_of("f", ["x"] * 30, trained, rng.multinomial(rows, shares)).level for _ in range(200)
    ]
    assert levels.count("stable") >= 194
