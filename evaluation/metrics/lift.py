"""How much likelier a positive is in each tenth of the rows, by score, than among all."""

import numpy as np

from widedeep.evaluation.metrics.metric_sets import GroundTruth, Scores, count_not_finite
from widedeep.evaluation.metrics.ranking import Ranking
from widedeep.evaluation.results import Decile


def lift_by_decile(truth: GroundTruth, scores: Scores) -> list[Decile]:
    """From the highest scores down. Nothing if there is no positive, or a score is not finite."""
    positive = truth.labels == 1
    if not truth.weights[positive].any() or count_not_finite(scores[0]):
        return []
    finite = [of_model for of_model in scores if not count_not_finite(of_model)]
    tenths = [Ranking(of_model, positive, truth.weights).tenths() for of_model in finite]
    means, rates = tenths[0]
    lifts = [(of_model / of_model.mean()).tolist() for _, of_model in tenths]
    return [
        Decile(
            decile=at + 1,
            mean_score=float(means[at]),
            label_mean=float(rates[at]),
            lift=lifts[0][at],
            cumulative_recall=min(float(np.sum(lifts[0][: at + 1])) / 10, 1.0),
            baseline_lift=lifts[1][at] if lifts[1:] else None,
        )
        for at in range(10)
    ]
