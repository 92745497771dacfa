import math

import numpy as np
import pytest

from widedeep.metrics.comparison import compare
from widedeep.metrics.metric_sets import GroundTruth
from widedeep.metrics.retrieval import RetrievalMetrics


def test_metrics_by_hand():
    """The users have 1, 2, 5 and 1 targets. The third's best list would hit at all three ranks."""
    metrics, second = RetrievalMetrics(3), 1 / math.log2(3)
    scores = metrics.scores(np.array([[0, 1, 0], [1, 0, 1], [0, 0, 1], [0, 0, 0]], bool))
    found = compare(metrics, GroundTruth(np.array([1, 2, 5, 1]), np.ones(4)), [scores])
    ndcg = (second + 1.5 / (1 + second) + 0.5 / (1.5 + second)) / 4
    assert found.metrics == pytest.approx({"hit_rate@3": 0.75, "recall@3": 0.55, "ndcg@3": ndcg})
    assert metrics.hit_rates(scores).tolist() == [0.25, 0.5, 0.75]
